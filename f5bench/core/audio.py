"""Reading, writing and resampling audio. FFmpeg, through PyAV, decodes every file."""

import functools
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
import soundfile
from av.container import InputContainer
from numpy.typing import NDArray

from f5bench.core import Audio, InputError

# These say which files of a folder are audio. A file that is named directly may have any suffix.
SUFFIXES = (
    *(".wav", ".flac", ".mp3", ".ogg", ".opus", ".aiff", ".aif", ".m4a", ".aac", ".mp4", ".webm", ".oga", ".mka"),
    *(".wma", ".amr", ".3gp", ".caf", ".au", ".sph", ".w64", ".wv"),
)
MAX_SECONDS = 600
MIN_RATE_HZ, MAX_RATE_HZ = 1_000, 768_000
MAX_PEAK = 4.0  # times full scale. A vocoder or a lossy codec overshoots by less, and unscaled integers by far more.
SILENT_PEAK = 1e-4  # three steps of 16-bit audio

# With no protocol allowed, a playlist cannot make FFmpeg open another file or an address.
# FFmpeg searches the first packets of a WAV for another codec, which is slow. So it gets only one small packet.
_OPTIONS = {"protocol_whitelist": "none", "max_probe_packets": "1", "max_size": "4096"}
_SUBTYPES = {"u8": "PCM_U8", "s16": "PCM_16", "s32": "PCM_32", "flt": "FLOAT", "dbl": "DOUBLE"}
_MAX_KERNEL = 2**20  # values in torchaudio's table of filters


@dataclass(frozen=True)
class Recording:
    """A file's samples as (frames, channels), with no rounding."""

    samples: NDArray[np.float64]
    rate: int
    subtype: str | None  # the sample format as soundfile names it, such as PCM_24; None for a lossy codec


def check(clip: Audio, source: object) -> None:
    """Raise `InputError` unless `clip` is mono, finite and within the limits. The message calls it `source`."""
    samples = clip.samples
    if not (isinstance(samples, np.ndarray) and samples.ndim == 1 and samples.dtype.kind == "f"):
        found = f"{getattr(samples, 'dtype', type(samples).__name__)} of shape {getattr(samples, 'shape', 'unknown')}"
        raise InputError(f"{source} must be one channel of floats in a NumPy array, not {found}")
    _check_size(len(samples), clip.rate, source)
    _check_level(samples, source)


def _check_size(length: int, rate: object, source: object) -> None:
    if not (isinstance(rate, int | np.integer) and MIN_RATE_HZ <= rate <= MAX_RATE_HZ):
        raise InputError(f"{source} has the rate {rate!r}, not an integer from {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz")
    if length > MAX_SECONDS * int(rate):
        raise InputError(f"{source} lasts {math.ceil(length / rate)} s or more; the limit is {MAX_SECONDS} s")


def _check_level(samples: NDArray[Any], source: object) -> None:
    peak = np.abs(samples).max(initial=0)
    if not np.isfinite(peak):
        raise InputError(f"{source} holds samples that are NaN or infinite")
    if peak > MAX_PEAK:
        remedy = "scale them to lie from -1 to 1, which for 16-bit values means dividing by 32768"
        raise InputError(f"{source} holds samples as large as {peak:.6g}, far beyond full scale; {remedy}")


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    try:
        with path.open("rb") as raw, av.open(raw, "r", container_options=_OPTIONS, metadata_errors="ignore") as file:
            if not file.streams.audio or file.streams.audio[0].codec_context is None:
                raise InputError(f"{path} cannot be read as audio: it holds no sound that FFmpeg can decode")
            if not file.streams.audio[0].rate:
                raise InputError(f"{path} cannot be read as audio: it states no sample rate")
            _check_size(_stated_length(file) or 0, file.streams.audio[0].rate, path)
            yield file
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path} cannot be read as audio: {error.strerror}") from error


def _stated_length(file: InputContainer) -> int | None:
    """The number of samples that the header states. Only in WAV and FLAC is it exact."""
    stream = file.streams.audio[0]
    exact = file.format.name in ("wav", "flac") and stream.codec_context.name.startswith(("pcm_", "flac"))
    return stream.duration or None if exact else None


def _frames(file: InputContainer, path: Path, first: int = 0, end: float = math.inf) -> Iterator[av.AudioFrame]:
    """The frames that hold samples `first` to `end`. The `pts` of each is the index of its first sample."""
    stream, stated, position, formats = file.streams.audio[0], _stated_length(file), 0, set()
    for packet in file.demux(stream):
        if stated and packet.duration and position + packet.duration <= first:  # FFmpeg's seeking can fail in FLAC.
            position += packet.duration
            continue
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            if file.format.name != "mp3":  # Streamed MP3 has tags between its frames.
                raise
            continue
        for frame in frames:
            formats.add((frame.rate, frame.layout.name, frame.format.name))
            if len(formats) > 1:
                raise InputError(f"{path} cannot be read as audio: its rate or its channels change within it")
            frame.pts = position
            position += frame.samples
            _check_size(position, frame.rate, path)
            if position > first:
                yield frame
            if position >= end:
                return
    if file.format.name == "flac" and position < (stated or 0):
        raise InputError(f"{path} cannot be read as audio: it is cut short, at {position} of its {stated} samples")


def _converted(frames: list[av.AudioFrame], resampler: av.AudioResampler) -> NDArray[Any]:
    """All samples in one row, with the channels interleaved."""
    parts = [part.to_ndarray()[0] for frame in [*frames, None] for part in resampler.resample(frame)]
    return np.concatenate(parts) if parts else np.empty(0)


def _decode(file: InputContainer, path: Path, dtype: type, first: int = 0, count: int | None = None) -> NDArray[Any]:
    """`count` samples from `first` on, as floats of shape (samples, channels)."""
    frames = list(_frames(file, path, first, math.inf if count is None else first + count))
    if not frames:
        return np.empty((0, file.streams.audio[0].channels), dtype)
    stored = _converted(frames, av.AudioResampler(frames[0].format.packed))  # which is free for WAV and FLAC
    stored = stored.reshape(-1, frames[0].layout.nb_channels)[max(first - (frames[0].pts or 0), 0) :][:count]
    if stored.dtype.kind == "f":
        _check_level(stored, path)
        return stored.astype(dtype)
    scaled = np.divide(stored, 2 ** (8 * stored.itemsize - 1), dtype=dtype)
    return scaled - 1 if stored.dtype.kind == "u" else scaled


def duration(path: Path) -> float:
    """The length in seconds. The file is decoded only if its header has no exact length."""
    with _opened(path) as file:
        length = _stated_length(file) or sum(frame.samples for frame in _frames(file, path))
        return length / file.streams.audio[0].rate


def read(path: Path, start: float = 0.0, seconds: float | None = None) -> Audio:
    """Decode `seconds` from `start` on, or the whole file, to float32 of shape (samples,). Channels are averaged."""
    with _opened(path) as file:
        rate = file.streams.audio[0].rate
        count = None if seconds is None else round(seconds * rate)
        samples = _decode(file, path, np.float32, round(start * rate), count)
    return Audio(samples[:, 0] if samples.shape[1] == 1 else samples.mean(axis=1), rate)


def read_channels(path: Path) -> Recording:
    """Decode every channel at full precision, so that the file can be written again without loss."""
    with _opened(path) as file:
        decoder, samples = file.streams.audio[0].codec_context, _decode(file, path, np.float64)
        subtype = _SUBTYPES.get(decoder.format.packed.name) if decoder.codec.lossless else None
        if subtype == "PCM_32" and "32" not in decoder.name and not (samples * 2**23 % 1).any():
            subtype = "PCM_24"  # which FFmpeg decodes to 32 bits
        return Recording(samples, decoder.rate, subtype)


def read_16_bit(path: Path, rate: int) -> Audio:
    """Decode exactly as faster-whisper does: FFmpeg's resampler makes the file mono and 16-bit, at `rate`."""
    read(path)  # Rounding to 16 bits would hide samples that are not finite or far too large.
    with _opened(path) as file:
        steps = _converted(list(_frames(file, path)), av.AudioResampler("s16", "mono", rate))
    return Audio((steps / 32768).astype(np.float32), rate)


def encode_wav(clip: Audio) -> bytes:
    """The bytes of a 16-bit WAV file. Samples beyond full scale are clipped."""
    buffer = io.BytesIO()
    steps = np.clip(np.rint(clip.samples * 32768), -32768, 32767).astype(np.int16)
    soundfile.write(buffer, steps, clip.rate, format="WAV")
    return buffer.getvalue()


def rms(clip: Audio) -> float:
    return float(np.sqrt(np.mean(np.square(clip.samples)))) if len(clip.samples) else 0.0


def is_silent(clip: Audio) -> bool:
    return bool(np.abs(clip.samples).max(initial=0) < SILENT_PEAK)


def resample(clip: Audio, rate: int) -> Audio:
    """Resample to `rate` Hz with torchaudio's default filter, which the papers' scripts use."""
    if clip.rate == rate or not len(clip.samples):
        return Audio(clip.samples, rate)
    up, down = (value // math.gcd(clip.rate, rate) for value in (rate, clip.rate))
    if up * down > _MAX_KERNEL:
        return Audio(_resample_sparsely(clip.samples, up, down), rate)
    import torch

    return Audio(_resampler(clip.rate, rate)(torch.from_numpy(clip.samples)).numpy(), rate)


def _resample_sparsely(samples: NDArray[np.float32], up: int, down: int) -> NDArray[np.float32]:
    """The same filter through SciPy. For an odd rate such as 44101 Hz, torchaudio's kernel would take gigabytes."""
    from scipy.signal import resample_poly

    crossings, rolloff = 6, 0.99  # torchaudio's defaults
    step = rolloff / max(up, down)
    times = np.arange(-int(crossings / step), int(crossings / step) + 1) * step
    taps = step * np.sinc(times) * np.cos(np.pi * times / (2 * crossings)) ** 2
    return resample_poly(samples, up, down, window=taps).astype(np.float32)


@functools.lru_cache(16)
def _resampler(source: int, target: int) -> Any:
    from torchaudio.transforms import Resample

    return Resample(source, target)
