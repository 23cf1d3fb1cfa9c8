"""DNSMOS: predicted opinion scores of sound quality. It always runs on the CPU."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from f5bench.core import Json
from f5bench.core.types import MetricSpec
from f5bench.metrics.base import BaseMetric
from f5bench.metrics.runner import RATE_HZ, read_16k


class Dnsmos(BaseMetric):
    spec = MetricSpec("dnsmos", True, digits=2, margin=0.05, failure_loss=2.0, limits=(1, 5))
    judge = "P.835 overall"
    failure_score = 1.0

    @property
    def identity(self) -> Json:
        return {"speechmos": version("speechmos"), "revision": 1}  # raise it when a change here can change a score

    def observe(self, clips: Sequence[Path]) -> list[Json]:
        from speechmos import dnsmos

        keys = {"dnsmos": "ovrl", "dnsmos_signal": "sig", "dnsmos_background": "bak", "dnsmos_p808": "p808"}
        found = [dnsmos.run(read_16k(clip).clip(-1, 1), RATE_HZ) for clip in clips]
        return [{ours: float(scores[f"{theirs}_mos"]) for ours, theirs in keys.items()} for scores in found]
