"""Predicted opinion scores, on the scale from 1 to 5."""

from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

from f5bench import download, store
from f5bench.core import Case, Json
from f5bench.metrics.listener import RATE_HZ, Listener, clips_per_call, heard

OPINION_REVISION = 1  # raise it when a change here or to `utmos.py` can change a score


class _Opinion:
    name: str
    higher_is_better = True
    needs_prompt = False

    def score(self, case: Case, clip: Json, prompt: Json | None) -> Json:
        return clip

    def score_missing(self, case: Case) -> Json:
        return {self.name: 1.0}


class Utmos(_Opinion):
    name = "utmos"
    judge = "utmos22_strong"

    def __init__(self, device: str) -> None:
        self._rate = Listener("utmos", download.fetch_file(self.judge), device)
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

    name = "dnsmos"
    judge = "P.835 overall"

    @cached_property
    def identity(self) -> Json:
        return {"speechmos": version("speechmos"), "revision": OPINION_REVISION}

    def observe(self, clips: Sequence[Path]) -> list[Json]:
        from speechmos import dnsmos

        keys = {"dnsmos": "ovrl", "dnsmos_signal": "sig", "dnsmos_background": "bak", "dnsmos_p808": "p808"}
        found = [dnsmos.run(heard(clip).clip(-1, 1), RATE_HZ) for clip in clips]
        return [{ours: float(scores[f"{theirs}_mos"]) for ours, theirs in keys.items()} for scores in found]

    def release(self) -> None:
        """It holds nothing on a GPU."""
