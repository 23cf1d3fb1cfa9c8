"""What a reference or a recording says, in the language that it is spoken in."""

import tempfile
from pathlib import Path

from f5bench import audio, hardware, store
from f5bench.core import Audio, Json
from f5bench.metrics.intelligibility import WordErrorRate

_FOR_ENGLISH = "openai/whisper-base"  # which also detects the language
_FOR_OTHERS = {"cpu": "openai/whisper-small", "cuda": "Systran/faster-whisper-large-v3"}


def default_asr(language: str, device: str) -> str:
    return _FOR_ENGLISH if language == "en" else _FOR_OTHERS[hardware.choose(device).partition(":")[0]]


class Transcriber:
    """`asr` and `language` are chosen for each clip unless they are given."""

    def __init__(self, asr: str | None, language: str | None, device: str) -> None:
        self.asr, self.language, self.device = asr, language, device
        self._judges: dict[tuple[str, str | None], WordErrorRate] = {}

    def __call__(self, clip: Audio) -> str:
        with tempfile.TemporaryDirectory() as folder:
            store.write(file := Path(folder, "clip.wav"), audio.encode_wav(clip))
            language = self.language
            if language is None:
                heard = self._hear(file, self.asr or _FOR_ENGLISH, None)
                if self.asr or (language := heard["language"]) == "en":
                    return str(heard["text"])
            return str(self._hear(file, self.asr or default_asr(language, self.device), language)["text"])

    def _hear(self, file: Path, asr: str, language: str | None) -> Json:
        if (asr, language) not in self._judges:
            self._judges[asr, language] = WordErrorRate(asr, language, "f5", self.device)
        return self._judges[asr, language].observe([file])[0]
