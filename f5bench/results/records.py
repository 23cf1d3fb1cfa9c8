"""What a result holds, and what `f5bench rtf` measures."""

from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

from f5bench.core import Json, Sampling, store
from f5bench.core.settings.evaluation import Timing
from f5bench.core.types import MetricSpec, SystemFacts

Columns = dict[str, Any]  # one line of a flat table, as `--json`, a CSV file or a data frame shows it
_FIELD = "list."  # starts the name of a column that holds an extra field of the list


@dataclass(frozen=True)
class TestSetFacts:
    __test__ = False  # for pytest

    name: str
    language: str
    digest: str
    complete: bool
    synthetic: bool


@dataclass(frozen=True)
class Judge:
    """A metric, and the model that measured it. The fields are those of its `BaseMetric`."""

    spec: MetricSpec
    name: str
    identity: Json
    title: str
    protocol: str | None = None
    note: str | None = None

    @property
    def sign(self) -> int:
        """Multiplied by this, a lower score is always the better one."""
        return -1 if self.spec.higher_is_better else 1


class Row(NamedTuple):
    """One utterance. It is a tuple because a report reads very many rows, and a tuple is quick to make."""

    id: str
    speaker: str
    text: str
    published: bool  # its text was scored exactly as the papers' scripts score it
    audio: str | None = None  # the clip's file; None if the case failed
    digest: str | None = None
    seconds: float = 0.0
    rate: int | None = None
    silent: bool = False
    failure: str | None = None  # why the case failed
    scores: Columns = {}  # noqa: RUF012  # all that its metrics gave, such as "wer", "transcript" and "sim"
    prompt_seconds: float | None = None
    reference_digest: str | None = None  # of the recording that SIM compares the clip with
    fields: dict[str, str] = {}  # noqa: RUF012  # the extra fields of its row in the list

    def columns(self) -> Columns:
        columns = {name: getattr(self, name) for name in ROW_COLUMNS}
        if self.failure is None:
            del columns["failure"]
        return columns | self.scores | {_FIELD + name: value for name, value in self.fields.items()}

    @classmethod
    def from_columns(cls, columns: Columns) -> Self:
        scores = dict(columns)
        own = {name: scores.pop(name, None) for name in ROW_COLUMNS}
        extra = {name.removeprefix(_FIELD): scores.pop(name) for name in columns if name.startswith(_FIELD)}
        return cls(**own, scores=scores, fields=extra)


ROW_COLUMNS = tuple(name for name in Row._fields if name not in ("scores", "fields"))


class Interval(NamedTuple):
    """A mean and its 95% interval. The ends are None if the data give no interval."""

    mean: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Summary:
    expected: int  # cases
    scored: int
    silent: int
    resampled: str  # what the intervals treat as a random sample: "speakers" or "utterances"
    intervals: dict[str, Interval]  # for each metric, and for each detail of the WER
    rtf: float | None

    def columns(self) -> Columns:
        columns: Columns = {name: getattr(self, name) for name in ("expected", "scored", "silent", "resampled")}
        for name, (mean, low, high) in self.intervals.items():
            columns |= {name: mean, f"{name}_low": low, f"{name}_high": high}
        return columns | {"rtf": self.rtf}


@dataclass(frozen=True)
class Environment:
    hardware: list[str]
    python: str
    packages: dict[str, str]
    folder: str
    published: str | None
    replaced_table: bool  # the user replaced the table of published files
    basis: str = ""  # a fingerprint of the code and the observations that the rows were derived from


@dataclass(frozen=True)
class Result:
    """One system at one setting, scored on one test set."""

    system: str
    identity: Json
    sampling: Sampling | None  # None for a system that has no sampler
    testset: TestSetFacts
    judges: dict[str, Judge]  # by the metric's name
    rows: list[Row]
    summary: Summary
    environment: Environment
    fixed_voices: bool = False  # intervals and tests are about these speakers only, and not about new ones
    facts: SystemFacts = field(default_factory=SystemFacts)
    first_audio_seconds: float | None = None  # the median wait for the first audio of a streaming engine

    @property
    def judge_keys(self) -> dict[str, Columns]:
        """The part of each judge that must be equal for scores to be comparable."""
        return {
            metric: judge.identity | {"judge": judge.name, "higher_is_better": judge.spec.higher_is_better}
            for metric, judge in self.judges.items()
        }

    def has_same_targets(self, other: "Result") -> bool:
        """Do its ids, texts and SIM references agree with those of `other`, whatever the prompts are?"""
        ours, theirs = ([(row.id, row.text, row.reference_digest) for row in one.rows] for one in (self, other))
        return ours == theirs and all(row.reference_digest for row in self.rows)

    @cached_property
    def board_key(self) -> str:
        """Results can be compared if this is equal. It covers the cases and the judges."""
        return store.fingerprint(self.testset.digest, self.judge_keys)


@dataclass(frozen=True, kw_only=True)
class Latency:
    """A row of `f5bench rtf`: the time of one model at one setting."""

    system: str
    sampling: Sampling
    precision: str
    compiled: bool = False
    rtf: float
    rtf_least: float
    rtf_most: float
    stage_seconds: dict[str, float]
    latency_seconds: dict[str, float | None] = field(default_factory=dict)  # by percentile
    first_audio_seconds: float | None = None
    peak_memory_mb: float
    timing: Timing
    hardware: str
    route: str | None = None

    def columns(self) -> Columns:
        columns: Columns = {}
        for name, value in asdict(self).items():
            columns |= value if name in ("sampling", "timing") else {name: value}
        return columns

    @classmethod
    def from_columns(cls, columns: Columns) -> Self:
        def part(kind: Any) -> Columns:
            return {item.name: columns[item.name] for item in fields(kind) if item.name in columns}

        return cls(**part(cls), sampling=Sampling(**part(Sampling)), timing=Timing(**part(Timing)))
