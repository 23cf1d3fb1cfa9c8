"""Records `transcripts.json`: what whisper-tiny hears in synthetic clips, through the loop over 30 s windows.

Run `python tests/golden/transcripts.py` only after raising DECODING_REVISION.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import resample_poly

from f5bench.core import store
from f5bench.core.settings.judges import Judges
from f5bench.metrics.wer import DECODING_REVISION, WordErrorRate

FILE = Path(__file__).with_suffix(".json")


def clips(folder):
    def speech(*names):
        return np.concatenate([soundfile.read(store.ASSETS / f"mini/{name}.flac")[0] for name in names])

    made = {
        "plain": (speech("john-0"), 16_000),
        "24_khz": (resample_poly(speech("cori-1"), 3, 2), 24_000),
        "cut_in_a_word": (speech("ljspeech-1")[:30_000], 16_000),
        "over_30_s": (speech(*(f"{voice}-{n}" for voice in ("ljspeech", "john", "cori") for n in range(4))), 16_000),
        "silence": (np.zeros(48_000), 16_000),
    }
    for name, (samples, rate) in made.items():
        soundfile.write(folder / f"{name}.wav", samples, rate)
    return {name: folder / f"{name}.wav" for name in made}


def observed(transcribe, folder):
    files = clips(folder)
    return {"revision": DECODING_REVISION} | dict(zip(files, transcribe(list(files.values())), strict=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found = observed(
            WordErrorRate(Judges(asr="openai/whisper-tiny", protocol="f5"), "en", "cpu").observe, Path(scratch)
        )
    FILE.write_text(json.dumps(found, indent=2) + "\n")
