"""The sech family's slopes as Anderson's B, C and t, and back.

B is the steepness of the right tail, C that of the left tail, and t the mode, whichever
direction is the worse one. The model's `shape` is C / (B + C) when lower is worse
(`direction` 1), and B / (B + C) when higher is worse (-1).
"""

from typing import Any

import numpy as np

from stanprog.core.arrays import Floats
from stanprog.mixed.skew import Sech


def published_form(
    slope: Any, scale: Any, shape: Any, direction: int = 1
) -> tuple[Floats, Floats, Floats]:
    """B, C and t of slopes whose mean is `slope` and whose SD is `scale`."""
    a = shape if direction > 0 else 1 - shape
    mean, sd = Sech(a).moments()
    k = sd / scale
    return k * (1 - a), k * a, slope - (mean + np.log((1 - a) / a)) / k


def model_form(B: Any, C: Any, t: Any) -> tuple[Floats, Floats, Floats]:
    """The slopes' mean and SD, and the shape when lower is worse."""
    k = B + C
    mean, sd = Sech(C / k).moments()
    return t + (mean + np.log(B / C)) / k, sd / k, C / k
