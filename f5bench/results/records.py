"""What a result holds."""

from dataclasses import dataclass, field

from f5bench.core import Json, Sampling
from f5bench.core.types import SystemFacts

Row = Json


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
    facts: SystemFacts = field(default_factory=SystemFacts)
