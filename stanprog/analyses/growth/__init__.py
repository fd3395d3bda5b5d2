"""Atrophy growth on a Box-Cox scale: risk factors, age of onset and forecasts."""
