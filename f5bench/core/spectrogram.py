"""A picture of a clip."""

import numpy as np
from PIL import Image

from f5bench.core import Audio

_TOP_HZ = 8000
_RANGE_DB = 70


def picture(clip: Audio, width: int, height: int) -> Image.Image:
    """Time runs to the right and frequency upward, to 8 kHz. Darker is louder."""
    size = max(clip.rate // 40, 2)
    samples = np.pad(clip.samples, (0, size))
    starts = np.linspace(0, len(samples) - size, width).astype(int)
    spectrum = np.abs(np.fft.rfft(samples[starts[:, None] + np.arange(size)] * np.hanning(size).astype(np.float32)))
    heights = np.linspace(1, 0, 2 * height) ** 1.6 * _TOP_HZ  # more room for the low frequencies
    bins = np.rint(heights * size / clip.rate).astype(int)
    decibels = 20 * np.log10(np.pad(spectrum, ((0, 0), (0, bins.max() + 1)))[:, bins].T + 1e-6)
    darkness = (1 + (decibels - max(decibels.max(), -40)) / _RANGE_DB).clip(0, 1)
    return Image.fromarray((255 * (1 - darkness)).astype(np.uint8)).resize((width, height))
