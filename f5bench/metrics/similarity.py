"""The SIM metric: the cosine between a speaker model's embeddings of a clip and of its prompt."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from f5bench import audio, download, hardware, store
from f5bench.core import Case, InputError, Json, look_up

if TYPE_CHECKING:
    from torch import nn

# Each module has `load(path)`, giving a network from (1, samples) at 16 kHz to (1, embedding).
SPEAKER_JUDGES = {"wavlm_ecapa": "f5bench.metrics.wavlm_ecapa", "ecapa_nano": "f5bench.metrics.ecapa"}
EMBEDDING_REVISION = 1  # raise it when a change to those modules can change an embedding
_RATE_HZ = 16_000
_LEAST_SAMPLES = 3200  # a shorter clip is padded with silence


class SpeakerSimilarity:
    name = "sim"
    higher_is_better = True
    needs_prompt = True

    def __init__(self, judge: str, device: str) -> None:
        self._module = look_up("speaker judge", judge, SPEAKER_JUDGES)
        self.judge, self._device = judge, device
        self.path = store.ASSETS / f"{judge}.safetensors" if judge == "ecapa_nano" else download.fetch_file(judge)

    @cached_property
    def identity(self) -> Json:
        return {"model": store.digest(self.path), "revision": EMBEDDING_REVISION}

    @cached_property
    def _network(self) -> nn.Module:
        network: nn.Module = importlib.import_module(self._module).load(self.path)
        return network.to(hardware.device(self._device)).eval()

    def observe(self, clips: Sequence[Path]) -> list[Json]:
        """One at a time: padding would reach these networks' norms and pooling."""
        return [{"embedding": self._embed(clip)} for clip in clips]

    def _embed(self, clip: Path) -> list[float]:
        import torch

        samples = audio.resample(audio.read(clip), _RATE_HZ).samples
        wave = torch.from_numpy(np.pad(samples, (0, max(_LEAST_SAMPLES - len(samples), 0))))
        network = self._network
        with torch.inference_mode(), hardware.true_fp32():
            embedding = network(wave[None].to(hardware.device(self._device)))[0]
        if not embedding.isfinite().all():
            raise InputError(f"{self.judge} gave no finite embedding for {clip}")
        return [float(f"{value:.7g}") for value in embedding.tolist()]

    def score(self, case: Case, clip: Json, prompt: Json | None) -> Json:
        assert prompt is not None
        one, other = np.array(clip["embedding"]), np.array(prompt["embedding"])
        return {"sim": float(one @ other / max(float(np.linalg.norm(one) * np.linalg.norm(other)), 1e-12))}
