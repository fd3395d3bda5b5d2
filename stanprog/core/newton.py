"""Many small minimisations at once, by Newton's method with step halving inside a box."""

from collections.abc import Callable

import numpy as np

from stanprog.core.arrays import Flags, Floats, Ints

# For the given rows at their points: values, gradients and positive definite curvatures.
Objective = Callable[[Floats, Ints], tuple[Floats, Floats, Floats]]
MOST_STEPS = 300
LONGEST_STEP = 1.0


def minimise(
    objective: Objective,
    start: Floats,
    lower: Floats,
    upper: Floats,
    tolerance: float,
    least_gain: float = 0.0,
) -> tuple[Floats, Flags]:
    """Each row's minimum, and whether its last step was shorter than `tolerance`.

    A step that promises less than `least_gain` is not taken, which ends a search along a plateau.
    """
    points, left = np.clip(start, lower, upper), np.arange(len(start))
    converged = np.zeros(len(start), bool)
    values, gradient, curvature = objective(points, left)
    steps = _step(points, gradient, curvature, lower, upper, least_gain)
    for _ in range(MOST_STEPS):
        length = np.abs(steps[left]).max(axis=1)
        converged[left[length < tolerance]] = True
        left = left[length >= tolerance]
        if not len(left):
            break
        trial = np.clip(points[left] + steps[left], lower, upper)
        value, gradient, curvature = objective(trial, left)
        better = value < values[left]
        moved = left[better]
        points[moved], values[moved] = trial[better], value[better]
        steps[moved] = _step(
            trial[better], gradient[better], curvature[better], lower, upper, least_gain
        )
        steps[left[~better]] /= 3
    return points, converged & np.isfinite(values)


def _step(
    points: Floats,
    gradient: Floats,
    curvature: Floats,
    lower: Floats,
    upper: Floats,
    least_gain: float,
) -> Floats:
    """A coordinate that presses on its bound stays there."""
    free = ~(((points <= lower) & (gradient > 0)) | ((points >= upper) & (gradient < 0)))
    ridge = 1e-12 * np.trace(curvature, axis1=1, axis2=2)[:, None] + 1e-200 + ~free
    matrix = curvature * free[:, :, None] * free[:, None, :] + ridge[:, None] * np.eye(len(lower))
    step = -np.linalg.solve(matrix, (gradient * free)[:, :, None])[:, :, 0]
    step[np.abs(np.vecdot(step, gradient)) / 2 < least_gain] = 0
    return step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / LONGEST_STEP, 1)
