"""What is recorded about a clip, and whether it is only a copy of its prompt."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from f5bench.core import Audio, Case, audio

_COPY_RATE = 8000  # Hz; every usual codec keeps the waveform below half of this
_COPY_SECONDS = 0.25  # how much a codec's padding may change the length of a copy
_COPY_CORRELATION = 0.9


@dataclass(frozen=True, slots=True)
class Clip:
    id: str
    file: Path
    digest: str
    seconds: float
    rate: int
    silent: bool
    elapsed: float | None = None  # its share of the time that its batch took
    hardware: str | None = None
    first_audio: float | None = None  # seconds until a streaming engine sent its first audio


def is_copy_of_prompt(clip: Audio, case: Case) -> bool:
    """Is `clip` the prompt's own waveform, in any format and at any rate or level?

    Where the text to say is the prompt's own text, a close likeness is the aim, so it is not called a copy.
    """
    if case.prompt_audio is None or case.text.strip() == case.prompt_text:
        return False
    if abs(clip.seconds - audio.duration(case.prompt_audio)) > _COPY_SECONDS or audio.is_silent(clip):
        return False
    one, other = (audio.resample(part, _COPY_RATE).samples for part in (clip, audio.read(case.prompt_audio)))
    size = 1 << (len(one) + len(other)).bit_length()
    correlation = np.fft.irfft(np.fft.rfft(one, size) * np.fft.rfft(other, size).conj())
    return bool(np.abs(correlation).max() > _COPY_CORRELATION * np.linalg.norm(one) * np.linalg.norm(other))
