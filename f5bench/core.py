"""The types that every other module shares. Imports no torch."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Json = dict[str, Any]
_T = TypeVar("_T")

SOLVER_STAGES = {"euler": 1, "midpoint": 2, "heun3": 3, "rk4": 4}  # network evaluations in one step
LANGUAGES = ("en", "zh")
PROTOCOLS = ("f5", "seedtts")
SCHEDULES = ("uniform", "epss")
PRECISIONS = ("auto", "fp32", "fp16", "bf16", "int8")
COMPILING = ("auto", "always", "never")
MAX_STEPS = 1024
MAX_SWAY = 2 / (math.pi - 2)  # beyond it, as below -1, the time grid stops increasing

# Empirically pruned step sampling (arXiv 2505.19931): grid points in 32nds, by number of steps.
EPSS_POINTS = {
    5: (0, 2, 4, 8, 16, 32),
    6: (0, 2, 4, 6, 8, 16, 32),
    7: (0, 2, 4, 6, 8, 16, 24, 32),
    10: (*range(0, 8, 2), *range(8, 33, 4)),
    12: (*range(0, 16, 2), *range(16, 33, 4)),
    16: (*range(8), *range(8, 16, 2), *range(16, 33, 4)),
}


class InputError(Exception):
    """Something that the user can put right. The command line prints the message and exits with 2."""


def check_name(kind: str, name: object, valid: Iterable[object]) -> None:
    names = list(valid)
    if name not in names:
        raise InputError(f"unknown {kind} {name!r}; choose from {', '.join(map(str, names))}")


def check_device(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"unknown device {name!r}; choose from auto, cpu, cuda, cuda:N")


def look_up(kind: str, name: str, table: Mapping[str, _T]) -> _T:
    check_name(kind, name, table)
    return table[name]


def refuse(summary: str, problems: Sequence[str], shown: int = 10) -> None:
    """Raise one error for all of `problems`, if there are any."""
    if problems:
        rest = [f"and {len(problems) - shown} more"] if len(problems) > shown else []
        raise InputError("\n  ".join([f"{summary}:", *problems[:shown], *rest]))


@dataclass(frozen=True)
class Case:
    """Say `text` in the voice of `prompt_audio`."""

    id: str
    text: str
    prompt_audio: Path | None  # None in a list that has no prompts, which is enough for a WER
    prompt_text: str | None
    speaker: str
    recording: Path | None = None
    most_seconds: int = 40  # of prompt and synthesised target together, as upstream's evaluation allows
    published: bool = False  # the text of a published list is scored exactly as the papers' scripts score it

    @property
    def prompt(self) -> Path:
        """`prompt_audio`, for work that cannot be done without it."""
        if self.prompt_audio is None:
            raise InputError(f"the case {self.id} has no prompt audio, which synthesis and SIM need")
        return self.prompt_audio


@dataclass(frozen=True)
class TestSet:
    __test__ = False  # for pytest

    name: str
    language: str
    cases: tuple[Case, ...]
    prompts: Mapping[Path, str]  # the digest of each prompt's file
    digest: str  # of the cases' ids, texts and prompt audio
    complete: bool  # is it the whole of a published or bundled list?
    synthetic: bool = False


@dataclass(frozen=True)
class Sampling:
    """How the flow is solved. `nfe` counts steps, as the paper's tables do."""

    nfe: int = 32
    sway: float = -1.0
    cfg: float = 2.0
    solver: str = "euler"
    schedule: str = "uniform"
    speed: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        check_name("solver", self.solver, SOLVER_STAGES)
        check_name("schedule", self.schedule, SCHEDULES)
        limits = {"nfe": (1, MAX_STEPS), "sway": (-1, MAX_SWAY), "cfg": (0, 100), "speed": (0.25, 4)}
        for name, (low, high) in limits.items():
            if not low <= getattr(self, name) <= high:
                raise InputError(f"{name} must be from {low:.4g} to {high:.4g}, not {getattr(self, name)}")
        if self.schedule == "epss" and self.nfe not in EPSS_POINTS:
            raise InputError(f"the epss schedule exists for nfe {', '.join(map(str, EPSS_POINTS))}, not {self.nfe}")
        for name in ("sway", "cfg", "speed"):  # so that 0, 0.0 and -0.0 share a fingerprint
            object.__setattr__(self, name, getattr(self, name) + 0.0)

    @property
    def evaluations(self) -> int:
        return self.nfe * SOLVER_STAGES[self.solver]

    @property
    def grid(self) -> list[float]:
        """The times that the solver steps between, from 0 to 1."""
        points = EPSS_POINTS[self.nfe] if self.schedule == "epss" else range(self.nfe + 1)
        inner = [point / points[-1] for point in points[1:-1]]
        return [0.0, *(t + self.sway * (math.cos(math.pi * t / 2) - 1 + t) for t in inner), 1.0]


@dataclass(frozen=True)
class Audio:
    """Mono float32 samples, full scale being 1."""

    samples: NDArray[np.float32]
    rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate


class System(Protocol):
    """Anything that speaks the cases of a test set."""

    @property
    def name(self) -> str: ...

    @property
    def identity(self) -> Json:
        """Everything but the case and the sampling that decides the audio. Stored clips are reused while it holds."""

    @property
    def has_sampler(self) -> bool:
        """If false, the system is run once whatever the sweep."""

    def speak(self, cases: Sequence[Case], sampling: Sampling) -> Sequence[Audio | Path]:
        """One waveform, or the path of an existing audio file, for each case."""


class Metric(Protocol):
    """A judge. What it observes in a clip is stored, and scores are derived from that."""

    @property
    def name(self) -> str:
        """The column that it fills."""

    @property
    def judge(self) -> str:
        """Its name for readers."""

    @property
    def higher_is_better(self) -> bool: ...

    @property
    def identity(self) -> Json:
        """Everything but the clip that decides an observation."""

    @property
    def needs_prompt(self) -> bool: ...

    def observe(self, clips: Sequence[Path]) -> Sequence[Json]: ...

    def score(self, case: Case, clip: Json, prompt: Json | None) -> Json:
        """A case's row, with a value under `name`, from the observations of its clip and its prompt."""


@dataclass(frozen=True)
class Result:
    """One system at one setting, scored on one test set."""

    system: str
    identity: Json
    sampling: Sampling | None  # None for a system that has no sampler
    testset: Json
    judges: dict[str, Json]
    rows: list[Json]
    summary: Json
    environment: Json = field(default_factory=dict)
    fixed_voices: bool = False  # intervals and tests are about these speakers only, and not about new ones
