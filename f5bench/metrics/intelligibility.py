"""The WER metric: a recogniser's transcript, against the text that was to be said."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from f5bench import store
from f5bench.core import Case, InputError, Json
from f5bench.metrics import wer, whisper_files

if TYPE_CHECKING:
    from f5bench.metrics.whisper import Whisper

DECODING_REVISION = 1  # raise it when a change to `whisper.py` can change a transcript


class WordErrorRate:
    name = "wer"
    higher_is_better = False
    needs_prompt = False

    def __init__(self, asr: str, language: str, protocol: str, device: str) -> None:
        self.folder, self.language, self.protocol = whisper_files.locate(asr), language, protocol
        self.judge = f"{Path(asr).resolve().name if Path(asr).is_dir() else asr}, {protocol} protocol"
        # CTranslate2 needs CUDA libraries that PyTorch does not bring, so it goes to a GPU only when told to.
        self.device = "cpu" if device == "auto" else device

    @cached_property
    def identity(self) -> Json:
        files = sorted(file for file in self.folder.iterdir() if file.suffix in (".bin", ".json"))
        return {
            "model": store.fingerprint([store.digest(file) for file in files]),
            "language": self.language,
            "device": self.device.partition(":")[0],
            "revision": DECODING_REVISION,
        }

    @cached_property
    def _recogniser(self) -> Whisper:
        from f5bench.metrics.whisper import Whisper

        threads = int(os.environ.get("OMP_NUM_THREADS") or min(os.cpu_count() or 1, 16))
        return Whisper(self.folder, self.language, self.device, threads)

    def observe(self, clips: Sequence[Path]) -> list[Json]:
        try:
            return self._recogniser.transcribe(clips)
        except RuntimeError as error:
            if "libcublas" not in str(error):
                raise
            raise InputError(
                f"{error}: install nvidia-cublas-cu12 and add its lib folder to LD_LIBRARY_PATH"
            ) from error

    def score(self, case: Case, clip: Json, prompt: Json | None) -> Json:
        return {**asdict(wer.errors(case.text, clip["text"], self.language, self.protocol)), "transcript": clip["text"]}
