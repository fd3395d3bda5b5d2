"""The analyses. None imports another."""
