"""Power and sample size for a trial that slows the rate, simulated from a fitted model."""
