"""The base class of metrics, and the adapter for a user's own metric."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from f5bench.core import Case, InputError, Json, Metric, devices
from f5bench.core.settings.judges import JudgeOptions
from f5bench.core.types import MetricSpec


class BaseMetric:
    """`observe` runs a judge on clips, and `score` turns its stored output into scores. Models are loaded lazily."""

    spec: MetricSpec
    judge: str  # the name of the model, as reports show it
    note: str | None = None  # a caveat about the judge, which the leaderboard prints
    needs_prompt = False
    failure_score: float | None = None  # the score of a case whose clip is missing
    batch_size = 8  # clips in one call of `observe`
    protocol: str | None = None  # the text protocol, for a metric that has one
    is_built_in = True  # if true, its scores change only when f5bench's code does

    def __init__(self, options: JudgeOptions, language: str, device: str) -> None:
        pass

    @classmethod
    def downloads(cls, options: JudgeOptions, language: str) -> list[str]:
        """The names of the published files that it needs. Options that cannot work are refused here."""
        return []

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def title(self) -> str:
        """The heading of its column."""
        return f"{self.name.upper()} %" if self.spec.is_error_rate else self.name.upper()

    @property
    def identity(self) -> Json:
        """Everything that can change an observation, apart from the clip. It is part of the cache key."""
        raise NotImplementedError

    def observe(self, clips: Sequence[Path]) -> Sequence[Json]:
        """One observation for each audio file. These are stored."""
        raise NotImplementedError

    def score(self, case: Case, clip: Json, prompt: Json | None) -> Mapping[str, object]:
        """A case's scores, with a number under `name`, from the observations of its clip and its prompt."""
        return clip

    def baseline(self, references: Iterable[tuple[str, Json]]) -> Callable[[Case, Json], Json]:
        """A function that gives a clip's further scores, from each reference's speaker and observation."""
        return lambda case, clip: {}

    def score_missing(self, case: Case) -> Mapping[str, object]:
        """The scores of a case that failed."""
        if self.failure_score is None:
            raise InputError(f"the case {case.id} failed, and the metric {self.name} has no score_missing(case)")
        return {self.name: self.failure_score}

    def release(self) -> None:
        """Free the model in the cached property `_model`, if there is one. The next `observe` loads it again."""
        if vars(self).pop("_model", None) is not None:
            devices.free_memory()


def _plain(values: Any) -> Any:
    """With NumPy's and PyTorch's numbers and arrays as Python's own, so that they can be stored as JSON."""
    return json.loads(json.dumps(values, default=lambda value: value.tolist()))


class PythonMetric(BaseMetric):
    """Adapts a user's `Metric` to `BaseMetric`."""

    is_built_in = False

    def __init__(self, metric: Metric) -> None:
        self._metric, self.judge, self.needs_prompt = metric, metric.judge, metric.needs_prompt
        self.spec = MetricSpec(metric.name, metric.higher_is_better, is_error_rate=metric.name == "wer")

    @property
    def identity(self) -> Json:
        return self._metric.identity

    def observe(self, clips: Sequence[Path]) -> Sequence[Json]:
        return _plain(list(self._metric.observe(clips)))

    def score(self, case: Case, clip: Json, prompt: Json | None) -> Mapping[str, object]:
        return _plain(dict(self._metric.score(case, clip, prompt)))

    def score_missing(self, case: Case) -> Mapping[str, object]:
        return getattr(self._metric, "score_missing", super().score_missing)(case)
