"""Options, results, errors and stored formats: what every other layer shares."""
