"""Rates of progression from mixed models (Swaminathan and others, 2024)."""
