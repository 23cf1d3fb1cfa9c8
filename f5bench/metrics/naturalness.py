"""Predicted opinion scores, on the scale from 1 to 5."""

from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from f5bench.core import Case, Json, download, store
from f5bench.core.settings.evaluation import JudgeOptions
from f5bench.core.types import MetricSpec
from f5bench.metrics.base import BaseMetric
from f5bench.metrics.runner import RATE_HZ, NetworkRunner, clips_per_call, read_16k

OPINION_REVISION = 1  # raise it when a change here or to `utmos.py` can change a score


def _spec(name: str) -> MetricSpec:
    return MetricSpec(name, True, digits=2, margin=0.05, failure_loss=2.0, limits=(1, 5))


class _Opinion(BaseMetric):
    def score_missing(self, case: Case) -> Json:
        return {self.name: 1.0}


class Utmos(_Opinion):
    spec = _spec("utmos")
    judge = "utmos22_strong"

    @classmethod
    def downloads(cls, options: JudgeOptions, language: str) -> list[str]:
        return [cls.judge]

    def __init__(self, options: JudgeOptions, language: str, device: str) -> None:
        self._rate = NetworkRunner("mos.utmos", download.fetch_file(self.judge), device)
        self.batch_size = clips_per_call(self._rate.device)

    @cached_property
    def identity(self) -> Json:
        return {"model": store.digest(self._rate.path), "revision": OPINION_REVISION}

    def observe(self, clips: Sequence[Path]) -> list[Json]:
        return [{"utmos": values[0]} for values in self._rate(clips)]

    def release(self) -> None:
        self._rate.release()


class Dnsmos(_Opinion):
    """P.835's overall score, with its other scores beside it. Always on the CPU."""

    spec = _spec("dnsmos")
    judge = "P.835 overall"

    @cached_property
    def identity(self) -> Json:
        return {"speechmos": version("speechmos"), "revision": OPINION_REVISION}

    def observe(self, clips: Sequence[Path]) -> list[Json]:
        from speechmos import dnsmos

        keys = {"dnsmos": "ovrl", "dnsmos_signal": "sig", "dnsmos_background": "bak", "dnsmos_p808": "p808"}
        found = [dnsmos.run(read_16k(clip).clip(-1, 1), RATE_HZ) for clip in clips]
        return [{ours: float(scores[f"{theirs}_mos"]) for ours, theirs in keys.items()} for scores in found]
