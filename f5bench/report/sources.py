"""What the listening page needs beside the results: each case's own audio, and a spectrogram of every clip.

A page that is opened from a file may not read audio samples, so the spectrograms are drawn when clips are scored.
"""

from pathlib import Path

import numpy as np
from PIL import Image

from f5bench import audio, store, workers
from f5bench.core import Json, TestSet

PICTURES = "scores/spectrograms"
_SIZE = (240, 64)  # pixels
_TOP_HZ = 8000
_RANGE_DB = 70


def _listing(out: Path, digest: str) -> Path:
    return out / "scores" / f"cases-{digest}.json"


def keep(testset: TestSet, clips: dict[str, Path], out: Path) -> None:
    """`clips` are by digest."""
    cases, clips = {}, dict(clips)
    for case in testset.cases:
        own = {"prompt": (testset.prompts[case.prompt_audio], case.prompt_audio)}
        own |= {"recording": (store.digest(case.recording), case.recording)} if case.recording else {}
        clips |= dict(own.values())
        cases[case.id] = {name: {"digest": pair[0], "audio": str(pair[1].absolute())} for name, pair in own.items()}
    if workers.is_first():
        store.write_json(_listing(out, testset.digest), {"cases": cases})
    drawn = {file.stem for file in (out / PICTURES).glob("*.jpg")}
    for digest in workers.share([digest for digest in clips if picture_name(digest) not in drawn]):
        with store.replacing(out / PICTURES / f"{picture_name(digest)}.jpg") as partial:
            _spectrogram(clips[digest]).save(partial, "JPEG", quality=70)


def load(out: Path, digest: str) -> Json:
    """By case id."""
    return store.read_json(file)["cases"] if (file := _listing(out, digest)).is_file() else {}


def picture_name(digest: str) -> str:
    return digest[:20]


def _spectrogram(path: Path) -> Image.Image:
    clip = audio.read(path)
    size = max(clip.rate // 40, 2)
    samples = np.pad(clip.samples, (0, size))
    starts = np.linspace(0, len(samples) - size, _SIZE[0]).astype(int)
    spectrum = np.abs(np.fft.rfft(samples[starts[:, None] + np.arange(size)] * np.hanning(size).astype(np.float32)))
    heights = np.linspace(1, 0, 2 * _SIZE[1]) ** 1.6 * _TOP_HZ  # more room for the low frequencies
    bins = np.rint(heights * size / clip.rate).astype(int)
    decibels = 20 * np.log10(np.pad(spectrum, ((0, 0), (0, bins.max() + 1)))[:, bins].T + 1e-6)
    darkness = (1 + (decibels - max(decibels.max(), -40)) / _RANGE_DB).clip(0, 1)
    return Image.fromarray((255 * (1 - darkness)).astype(np.uint8)).resize(_SIZE)
