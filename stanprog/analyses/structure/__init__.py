"""Visual-field trends with the imaging trend as a prior (Russell et al. 2012)."""
