"""Behning's own model and fit: `--model paper`."""
