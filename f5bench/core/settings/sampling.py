"""The sampler's settings. To add one, add its field to `_Axes` and use it in `model/`."""

import math
from dataclasses import fields
from itertools import product
from typing import Any, Generic, TypeVar

from f5bench.core.errors import InputError
from f5bench.core.settings.base import Many, Settings, as_list, setting

SOLVER_STAGES = {"euler": 1, "midpoint": 2, "heun3": 3, "rk4": 4}  # network evaluations in one step
MAX_SWAY = 2 / (math.pi - 2)  # beyond it, as below -1, the time grid stops increasing
MAX_SETTINGS = 2000
_ALWAYS_STORED = ("nfe", "sway", "cfg", "solver", "schedule", "speed", "seed")

# Empirically pruned step sampling (arXiv 2505.19931): grid points in 32nds, by number of steps.
EPSS_POINTS = {
    5: (0, 2, 4, 8, 16, 32),
    6: (0, 2, 4, 6, 8, 16, 32),
    7: (0, 2, 4, 6, 8, 16, 24, 32),
    10: (*range(0, 8, 2), *range(8, 33, 4)),
    12: (*range(0, 16, 2), *range(16, 33, 4)),
    16: (*range(8), *range(8, 16, 2), *range(16, 33, 4)),
}

# Each setting is declared once. `Sampling` gives it one value, and `Sweep` several.
Int = TypeVar("Int")
Float = TypeVar("Float")
Str = TypeVar("Str")


class _Axes(Settings, Generic[Int, Float, Str], heading="Sampler"):
    nfe: Int = setting(32, "The number of solver steps, as the paper's tables count them.", limits=(1, 1024))
    sway: Float = setting(-1.0, "Sway sampling. Below 0, more steps go to the noisy start.", limits=(-1, MAX_SWAY))
    cfg: Float = setting(2.0, "The strength of classifier-free guidance. 0 turns it off.", limits=(0, 100))
    solver: Str = setting("euler", "The ODE solver.", choices=SOLVER_STAGES)
    schedule: Str = setting("uniform", "The time grid before sway is applied.", choices=("uniform", "epss"))
    speed: Float = setting(1.0, "The speaking rate. Above 1 is faster.", limits=(0.25, 4))
    seed: Int = setting(0, "The seed of the noise.")


class Sampling(_Axes[int, float, str]):
    """One value of each of the sampler's settings.

    Example:
        >>> Sampling(nfe=2, sway=0).grid
        [0.0, 0.5, 1.0]
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.schedule == "epss" and self.nfe not in EPSS_POINTS:
            raise InputError(f"the epss schedule exists for nfe {', '.join(map(str, EPSS_POINTS))}, not {self.nfe}")
        for name in (name for name, kind in self.types().items() if kind is float):
            object.__setattr__(self, name, getattr(self, name) + 0.0)  # so that 0, 0.0 and -0.0 share a key

    @property
    def evaluations(self) -> int:
        """How often the solver asks for the velocity."""
        return self.nfe * SOLVER_STAGES[self.solver]

    @property
    def grid(self) -> list[float]:
        """The times that the solver steps between, from 0 to 1."""
        points = EPSS_POINTS[self.nfe] if self.schedule == "epss" else range(self.nfe + 1)
        inner = [point / points[-1] for point in points[1:-1]]
        return [0.0, *(t + self.sway * (math.cos(math.pi * t / 2) - 1 + t) for t in inner), 1.0]

    def stored(self) -> dict[str, Any]:
        """The values for keys and files. A newer setting is left out at its default, so stored clips stay valid."""
        values = {item: getattr(self, item.name) for item in fields(Sampling)}
        return {item.name: v for item, v in values.items() if item.name in _ALWAYS_STORED or v != item.default}


class Sweep(_Axes[Many[int], Many[float], Many[str]]):
    """Several values of each of the sampler's settings. Every combination is run."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.settings()

    def settings(self) -> list[Sampling]:
        axes = {name: as_list(getattr(self, name)) for name in Sampling.types()}
        if not 0 < (count := math.prod(map(len, axes.values()))) <= MAX_SETTINGS:
            raise InputError(f"the sweep has {count} settings; it may have from 1 to {MAX_SETTINGS}")
        return list(dict.fromkeys(Sampling(**dict(zip(axes, row, strict=True))) for row in product(*axes.values())))
