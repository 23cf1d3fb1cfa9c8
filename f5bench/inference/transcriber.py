"""What a reference or a recording says, in the language that it is spoken in."""

import functools
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from f5bench.core import Audio, audio, devices, store
from f5bench.metrics.asr import files as asr_files
from f5bench.metrics.asr import load_recogniser
from f5bench.metrics.asr.base import Transcription

_FOR_ENGLISH = "openai/whisper-base"  # which also detects the language
_FOR_OTHERS = {"cpu": "openai/whisper-small", "cuda": "Systran/faster-whisper-large-v3"}


def default_asr(language: str, device: str) -> str:
    return _FOR_ENGLISH if language == "en" else _FOR_OTHERS[devices.choose(device).partition(":")[0]]


def _recogniser(asr: str, language: str | None, device: str) -> Callable[[Sequence[Path]], list[Transcription]]:
    return load_recogniser(asr_files.locate(asr), language, device).transcribe


class Transcriber:
    """`asr` and `language` are chosen for each clip unless they are given."""

    def __init__(self, asr: str | None, language: str | None, device: str) -> None:
        self.asr, self.language, self.device = asr, language, device
        self._loaded = functools.cache(_recogniser)

    def __call__(self, clip: Audio) -> str:
        with tempfile.TemporaryDirectory() as folder:
            file, first = Path(folder, "clip.wav"), self.asr or default_asr(self.language or "en", self.device)
            store.write(file, audio.encode_wav(clip))
            [result] = self._loaded(first, self.language, self.device)([file])
            spoken = result.language or "en"
            if not (self.asr or self.language) and spoken != "en":
                [result] = self._loaded(default_asr(spoken, self.device), spoken, self.device)([file])
            return result.text
