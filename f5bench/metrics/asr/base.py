"""What every recogniser takes and returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Transcription:
    """The result for one clip. A field that the recogniser does not report is None, and is not stored."""

    text: str
    temperatures: list[float] | None = None  # Whisper's sampling temperature for each 30 s window
    language: str | None = None  # only if it was detected
    truncated: bool | None = None  # true if the end of the clip was not transcribed


class Recogniser(Protocol):
    def transcribe(self, clips: Sequence[Path]) -> list[Transcription]: ...
