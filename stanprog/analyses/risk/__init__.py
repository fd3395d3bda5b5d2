"""Risk trees for new atrophy and vision loss (Lad and others, 2022)."""
