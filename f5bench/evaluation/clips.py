"""What is recorded about a clip, and whether it is only a copy of its prompt."""

import functools
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from f5bench.core import Audio, Case, InputError, audio, store

_COPY_RATE = 8000  # Hz; every usual codec keeps the waveform below half of this
_COPY_SECONDS = 0.5  # how much the length of a copy may differ from the prompt's
_QUIET = 0.05  # of the peak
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


def _trimmed(clip: Audio) -> Audio:
    """Without the silence at its ends."""
    loud = np.flatnonzero(np.abs(clip.samples) >= _QUIET * np.abs(clip.samples).max())
    return Audio(clip.samples[loud[0] : loud[-1] + 1], clip.rate)


@functools.lru_cache(64)
def _trimmed_prompt(path: Path, changed: int) -> Audio:
    return _trimmed(audio.read(path))


def is_copy_of_prompt(clip: Audio, case: Case) -> bool:
    """Is `clip` the prompt's own waveform, in any format, at any rate or level, and with any silence around it?

    Where the text to say is the prompt's own text, a close likeness is the aim, so it is not called a copy.
    """
    if case.prompt_audio is None or case.text.strip() == case.prompt_text or audio.is_silent(clip):
        return False
    parts = _trimmed(clip), _trimmed_prompt(case.prompt, case.prompt.stat().st_ctime_ns)
    if abs(parts[0].seconds - parts[1].seconds) > _COPY_SECONDS:
        return False
    one, other = (audio.resample(part, _COPY_RATE).samples for part in parts)
    size = 1 << (len(one) + len(other)).bit_length()
    correlation = np.fft.irfft(np.fft.rfft(one, size) * np.fft.rfft(other, size).conj())
    return bool(np.abs(correlation).max() > _COPY_CORRELATION * np.linalg.norm(one) * np.linalg.norm(other))


def was_copy_of_prompt(file: Path, digest: str, case: Case) -> bool:
    """The same question for a stored clip. If its file has changed since, only its digest can tell."""
    if case.prompt_audio and case.text.strip() != case.prompt_text and digest == store.digest(case.prompt):
        return True
    with suppress(InputError):
        return store.digest(file) == digest and is_copy_of_prompt(audio.read(file), case)
    return False
