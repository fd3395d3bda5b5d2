"""Numbers and intervals as they are shown in sentences and tables."""

import math


def number(value: float, digits: int = 3) -> str:
    """At least `digits` significant figures, and every figure before the decimal point."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else f"{value}".replace("inf", "∞")
    if value and not _plain(value):
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{_places(value, digits)}f}"


def _plain(value: float) -> bool:
    return 1e-4 <= abs(value) < 1e9


def _places(value: float, digits: int) -> int:
    rounded = abs(float(f"{value:.{digits - 1}e}"))  # 0.9996 is 1.00, not 1.000.
    return max(digits - 1 - math.floor(math.log10(rounded)), 0) if value else 0


def interval(estimate: float, lower: float, upper: float) -> str:
    shown, low, high = told_apart(estimate, lower, upper)
    return f"{shown} ({low} to {high})" if (low or high) and lower != upper else shown


def told_apart(estimate: float, lower: float, upper: float, *, digits: int = 3) -> list[str]:
    """The three to the same decimal place, as journals print them.

    Narrow limits get the figures that part them, and a limit near zero keeps one of its own.
    """
    values = (estimate, lower, upper)
    digits = next((d for d in range(digits, 7) if number(lower, d) != number(upper, d)), digits)
    _, middle, largest = sorted(map(abs, values))
    usual = min(largest, 5 * middle)  # One far limit does not round the others away.
    if not (all(map(math.isfinite, values)) and _plain(usual) and _plain(largest)):
        return [number(value, digits) for value in values]
    shared = [_places(max(abs(value), usual), digits) for value in values]
    return [
        f"{value:,.{places if round(value, places) else max(places, min(_places(value, 1), 8))}f}"
        for value, places in zip(values, shared, strict=True)
    ]


def p_statement(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {number(p, 2)}"


def percent_interval(share: float, lower: float, upper: float) -> str:
    limits = f" ({lower:.1%} to {upper:.1%})" * math.isfinite(lower + upper)
    return f"{share:.1%}{limits}"
