"""The SIM metric: the cosine between a speaker model's embeddings of a clip and of its prompt."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from f5bench.core import Case, Json, download, look_up, store
from f5bench.core.settings.evaluation import JudgeOptions
from f5bench.core.types import MetricSpec
from f5bench.metrics.base import BaseMetric
from f5bench.metrics.runner import NetworkRunner, clips_per_call

SPEAKER_JUDGES = {"wavlm_ecapa": "wavlm_ecapa", "speechbrain_ecapa": "speechbrain_ecapa", "ecapa_nano": "ecapa"}
EMBEDDING_REVISION = 1  # raise it when a change to those modules can change an embedding
_BUNDLED = store.ASSETS / "ecapa_nano.safetensors"


def network_of(judge: str) -> str:
    """A file is taken to hold `ecapa_nano`, trained again."""
    if judge not in SPEAKER_JUDGES and judge.endswith(".safetensors"):
        return "ecapa"
    return look_up("speaker judge", judge, SPEAKER_JUDGES)


class SpeakerSimilarity(BaseMetric):
    spec = MetricSpec("sim", True, margin=0.01, failure_loss=0.5, limits=(-1, 1))
    needs_prompt = True

    @classmethod
    def downloads(cls, options: JudgeOptions, language: str) -> list[str]:
        return [] if network_of(judge := options.speaker or "wavlm_ecapa") == "ecapa" else [judge]

    def __init__(self, options: JudgeOptions, language: str, device: str) -> None:
        judge = options.speaker or "wavlm_ecapa"
        self.judge, module = Path(judge).stem, network_of(judge)
        path = download.fetch_file(judge) if module != "ecapa" else _BUNDLED if judge in SPEAKER_JUDGES else Path(judge)
        if self.judge == "ecapa_nano":
            self.note = "ecapa_nano is a small bundled judge. Its SIM is not comparable with the SIM in papers."
        self._embed = NetworkRunner(f"speaker.{module}", path, device)
        self.batch_size = clips_per_call(self._embed.device)

    @cached_property
    def identity(self) -> Json:
        return {"model": store.digest(self._embed.path), "revision": EMBEDDING_REVISION}

    def observe(self, clips: Sequence[Path]) -> list[Json]:
        return [{"embedding": embedding} for embedding in self._embed(clips)]

    def release(self) -> None:
        self._embed.release()

    def score(self, case: Case, clip: Json, prompt: Json | None) -> Json:
        assert prompt is not None
        one, other = np.array(clip["embedding"]), np.array(prompt["embedding"])
        return {"sim": float(one @ other / max(float(np.linalg.norm(one) * np.linalg.norm(other)), 1e-12))}

    def score_missing(self, case: Case) -> Json:
        return {"sim": 0.0}
