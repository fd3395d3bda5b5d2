"""Numbers and intervals as they are shown in sentences and tables."""

import math


def number(value: float, digits: int = 3) -> str:
    """At least `digits` significant figures, and every figure before the decimal point."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else f"{value}".replace("inf", "∞")
    if value and not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits - 1}e}"
    rounded = abs(float(f"{value:.{digits - 1}e}"))  # 0.9996 is 1.00, not 1.000.
    places = digits - 1 - math.floor(math.log10(rounded)) if value else 0
    return f"{value:,.{max(places, 0)}f}"


def interval(estimate: float, lower: float, upper: float) -> str:
    shown, low, high = told_apart(estimate, lower, upper)
    return f"{shown} ({low} to {high})" if low or high else shown


def told_apart(estimate: float, lower: float, upper: float) -> list[str]:
    """With more figures where a large cohort's narrow limits would otherwise look the same."""
    enough = (d for d in range(3, 7) if number(lower, d) != number(upper, d))
    digits = next(enough, 3)
    return [number(value, digits) for value in (estimate, lower, upper)]
