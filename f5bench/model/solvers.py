"""Fixed-step Runge-Kutta solvers. Times are Python floats, so a solve never waits for a GPU to compare them."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from f5bench.core import Sampling

# Butcher tableaus. Each row weights the slopes so far. The last row gives the step, and the others the next stage.
_TABLEAUS: dict[str, list[list[float]]] = {
    "euler": [[1]],
    "midpoint": [[1 / 2], [0, 1]],
    "heun3": [[1 / 3], [0, 2 / 3], [1 / 4, 0, 3 / 4]],
    "rk4": [[1 / 3], [-1 / 3, 1], [1, -1, 1], [1 / 8, 3 / 8, 3 / 8, 1 / 8]],  # the 3/8 rule, which upstream uses
}


def _advance(x: Tensor, dt: float, weights: Sequence[float], slopes: Sequence[Tensor]) -> Tensor:
    return sum((dt * weight * slope for weight, slope in zip(weights, slopes, strict=True) if weight), x)


def integrate(velocity: Callable[[Tensor, float], Tensor], x: Tensor, sampling: Sampling) -> Tensor:
    """Solve dx/dt = `velocity(x, t)` from t = 0 to t = 1, on the time grid of `sampling` rounded to fp32."""
    *stages, last = _TABLEAUS[sampling.solver]
    for start, end in pairwise(torch.tensor(sampling.grid, dtype=torch.float32).tolist()):
        dt, slopes = end - start, [velocity(x, start)]
        for weights in stages:
            slopes.append(velocity(_advance(x, dt, weights, slopes), start + dt * sum(weights)))
        x = _advance(x, dt, last, slopes)
    return x


def evaluation_times(sampling: Sampling) -> list[float]:
    """The times at which the solver will ask for the velocity, in order."""
    times = []

    def record(x: Tensor, t: float) -> Tensor:
        times.append(t)
        return x

    integrate(record, torch.zeros(()), sampling)
    return times
