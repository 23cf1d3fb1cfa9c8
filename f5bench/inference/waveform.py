"""Cutting and joining clips."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from f5bench.core import Audio

_FRAME_SECONDS = 0.02
_QUIET = 0.02  # of the loudest frame's level
_LONGEST_SILENCE = 0.5  # seconds


def _levels(clip: Audio) -> tuple[NDArray[np.float32], int]:
    """The RMS of each frame, and the frame size in samples."""
    size = max(round(_FRAME_SECONDS * clip.rate), 1)
    frames = np.pad(clip.samples, (0, -len(clip.samples) % size)).reshape(-1, size)
    return np.sqrt(np.square(frames).mean(1)), size


def trimmed(clip: Audio, margin: float = 0.15) -> Audio:
    """Remove the silence at both ends, except for `margin` seconds."""
    levels, size = _levels(clip)
    loud, kept = np.flatnonzero(levels >= _QUIET * levels.max()), round(margin * clip.rate)
    return Audio(clip.samples[max(loud[0] * size - kept, 0) : (loud[-1] + 1) * size + kept], clip.rate)


def shortened(clip: Audio, seconds: float) -> Audio:
    """Cut the clip at its quietest 0.2 s between `seconds / 2` and `seconds`."""
    levels, size = _levels(clip)
    most = int(seconds * clip.rate / size)
    quietest = most // 2 + np.convolve(levels, np.ones(10), "same")[most // 2 : most].argmin()
    return Audio(clip.samples[: quietest * size], clip.rate)


def near_speech(clip: Audio, longest_pause: float) -> NDArray[np.bool_]:
    """For each sample, whether it is kept when pauses are shortened to `longest_pause` seconds."""
    levels, size = _levels(clip)
    reach = np.ones(round(longest_pause / _FRAME_SECONDS) | 1)
    near = np.convolve(levels >= _QUIET * levels.max(), reach)[len(reach) // 2 :][: len(levels)] > 0
    return np.repeat(near, size)[: len(clip.samples)]


def without_long_silences(clip: Audio) -> Audio:
    return Audio(clip.samples[near_speech(clip, _LONGEST_SILENCE)], clip.rate)


def blend(leaving: NDArray[np.floating], entering: NDArray[np.floating]) -> NDArray[np.floating]:
    """A linear cross-fade of two arrays of the same shape, along their first axis."""
    share = np.linspace(0, 1, len(leaving) + 2, dtype=np.float32)[1:-1].reshape(-1, *[1] * (leaving.ndim - 1))
    return leaving + share * (entering - leaving)


def cross_faded(clips: Iterable[Audio], seconds: float) -> Iterator[Audio]:
    """Join clips with an overlap of `seconds`. The end of each clip is held back until the next one arrives."""
    held = None
    for clip in clips:
        samples = clip.samples
        if held is not None:
            overlap = min(len(held.samples), len(samples))
            before, fading = np.split(held.samples, [len(held.samples) - overlap])
            samples = np.concatenate([before, blend(fading, samples[:overlap]), samples[overlap:]])
        final = max(len(samples) - round(seconds * clip.rate), 0)
        held = Audio(samples[final:], clip.rate)
        yield Audio(samples[:final], clip.rate)
    if held is not None:
        yield held
