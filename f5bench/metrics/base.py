"""The whole interface of a metric, and a user's own metric behind that interface."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from f5bench.core import Case, InputError, Json, Metric
from f5bench.core.settings.evaluation import JudgeOptions
from f5bench.core.types import MetricSpec


class BaseMetric:
    """A judge and the scores that follow from its observations. No network is loaded until it observes a clip."""

    spec: MetricSpec
    judge: str  # its name for readers
    note: str | None = None  # a caveat about the judge, which the leaderboard prints
    needs_prompt = False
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
        """Everything but the clip that decides an observation."""
        raise NotImplementedError

    def observe(self, clips: Sequence[Path]) -> Sequence[Json]:
        """One observation for each audio file. These are stored."""
        raise NotImplementedError

    def score(self, case: Case, clip: Json, prompt: Json | None) -> Mapping[str, object]:
        """A case's scores, with a number under `name`, from the observations of its clip and its prompt."""
        return clip

    def score_missing(self, case: Case) -> Mapping[str, object]:
        """The scores of a case that failed."""
        raise InputError(f"the case {case.id} failed, and the metric {self.name} has no score_missing(case)")

    def release(self) -> None:
        """Free its memory. It loads again if it has to observe again."""


class PythonMetric(BaseMetric):
    """Gives a user's `Metric` the whole interface."""

    is_built_in = False

    def __init__(self, metric: Metric) -> None:
        self._metric, self.judge, self.needs_prompt = metric, metric.judge, metric.needs_prompt
        self.spec = MetricSpec(metric.name, metric.higher_is_better, is_error_rate=metric.name == "wer")

    @property
    def identity(self) -> Json:
        return self._metric.identity

    def observe(self, clips: Sequence[Path]) -> Sequence[Json]:
        return self._metric.observe(clips)

    def score(self, case: Case, clip: Json, prompt: Json | None) -> Mapping[str, object]:
        return self._metric.score(case, clip, prompt)

    def score_missing(self, case: Case) -> Mapping[str, object]:
        return getattr(self._metric, "score_missing", super().score_missing)(case)
