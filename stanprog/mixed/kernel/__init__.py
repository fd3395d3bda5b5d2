"""An eye's posterior given the population parameters: a small mixture, in closed form.

It serves the eye table, model comparison, forecasts and new eyes, and needs no CmdStan. It
overlaps with the density in `stan/` on purpose; tests tie the two together. docs/likelihood.md
has the equations. Arrays are (draws, clusters), with a leading axis of nodes where there is one.
"""
