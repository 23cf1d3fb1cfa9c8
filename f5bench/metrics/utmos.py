"""UTMOS: a predicted mean opinion score (MOS) of naturalness."""

from collections.abc import Sequence
from pathlib import Path

from f5bench.core import Json, download
from f5bench.core.settings.judges import JudgeOptions
from f5bench.core.types import MetricSpec
from f5bench.metrics.runner import Network, NetworkMetric


class Utmos(NetworkMetric):
    spec = MetricSpec("utmos", True, digits=2, margin=0.05, failure_loss=2.0, limits=(1, 5))
    judge = "utmos22_strong"
    failure_score = 1.0

    @classmethod
    def downloads(cls, options: JudgeOptions, language: str) -> list[str]:
        return [cls.judge]

    def __init__(self, options: JudgeOptions, language: str, device: str) -> None:
        super().__init__(download.fetch_file(self.judge), device)

    def load(self) -> Network:
        from f5bench.metrics.mos import utmos

        return utmos.load(self.path)

    def observe(self, clips: Sequence[Path]) -> list[Json]:
        return [{"utmos": values[0]} for values in self.run(clips)]
