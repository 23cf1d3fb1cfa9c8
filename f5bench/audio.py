"""Reading, writing and resampling audio."""

import functools
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from f5bench.core import Audio, InputError

SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".aiff")
MAX_SECONDS = 600
SILENT_PEAK = 1e-4  # three steps of 16-bit audio


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    try:
        with soundfile.SoundFile(path) as file:
            if file.frames > MAX_SECONDS * file.samplerate:
                raise InputError(f"{path} lasts {file.frames / file.samplerate:.0f} s; the limit is {MAX_SECONDS} s")
            yield file
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path} cannot be read as audio: {error.error_string}") from error


def duration(path: Path) -> float:
    """Seconds, from the header alone."""
    with _opened(path) as file:
        return float(file.frames / file.samplerate)


def read(path: Path, start: float = 0.0, seconds: float | None = None) -> Audio:
    """The file, or a part of it, with its channels averaged."""
    with _opened(path) as file:
        rate = file.samplerate
        if start:
            file.seek(round(start * rate))
        samples = file.read(-1 if seconds is None else round(seconds * rate), "float32", always_2d=True)
    if not np.isfinite(samples).all():
        raise InputError(f"{path} holds samples that are NaN or infinite")
    return Audio(samples[:, 0] if samples.shape[1] == 1 else samples.mean(axis=1), rate)


def encode_wav(clip: Audio) -> bytes:
    """16-bit WAV. Samples beyond full scale are clipped."""
    buffer = io.BytesIO()
    steps = np.clip(np.rint(clip.samples * 32768), -32768, 32767).astype(np.int16)
    soundfile.write(buffer, steps, clip.rate, format="WAV")
    return buffer.getvalue()


def rms(clip: Audio) -> float:
    return float(np.sqrt(np.mean(np.square(clip.samples)))) if len(clip.samples) else 0.0


def is_silent(clip: Audio) -> bool:
    return bool(np.abs(clip.samples).max(initial=0) < SILENT_PEAK)


def resample(clip: Audio, rate: int) -> Audio:
    """With torchaudio's default filter, which the papers' scripts use."""
    if clip.rate == rate or not len(clip.samples):
        return Audio(clip.samples, rate)
    import torch

    return Audio(_resampler(clip.rate, rate)(torch.from_numpy(clip.samples)).numpy(), rate)


@functools.cache
def _resampler(source: int, target: int) -> Any:
    from torchaudio.transforms import Resample

    return Resample(source, target)
