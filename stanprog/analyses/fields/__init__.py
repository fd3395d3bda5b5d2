"""Pointwise visual fields: where an eye is getting worse."""
