"""Replacing words in a recording by infilling, and leaving every other sample as it was."""

from __future__ import annotations

from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import soundfile
import torch
from numpy.typing import NDArray

from f5bench import audio, store
from f5bench.core import Audio, InputError, check_name
from f5bench.speak import passages, sound

if TYPE_CHECKING:
    from f5bench.speak.speaker import Speaker

MOST_SECONDS = 40
FADE = 0.02  # seconds on each side of a span
_LEAST_GAP = 0.05
_ROOM = 0.1  # seconds for each change, beside those that its letters take
_LOSSLESS = {".wav": "WAV", ".flac": "FLAC", ".aiff": "AIFF"}
Span = tuple[float, float]


def _check_spans(spans: list[Span], seconds: float) -> None:
    edges = [0, *(edge for span in spans for edge in span), seconds]
    if not spans or not all(a <= b for a, b in pairwise(edges)) or any(start == end for start, end in spans):
        raise InputError(f"spans must have a length, be in order, not overlap, and lie within the {seconds:.2f} s")


def edit(
    speaker: Speaker, source: Path, out: Path, new_text: str, text: str | None, spans: list[Span] | None
) -> list[Span]:
    """Given spans keep their lengths. Those that are found get the time that their new words need."""
    check_name("suffix of a lossless format,", out.suffix.lower(), _LOSSLESS)
    clip = audio.read(source)
    if out.exists() and out.samefile(source):
        raise InputError(f"{out} is the recording itself; write the edit to another file")
    if audio.is_silent(clip) or not 0.5 <= clip.seconds <= MOST_SECONDS:
        raise InputError(f"{source} must last from 0.5 to {MOST_SECONDS} s, and not be silent")
    for written in filter(None, (text, new_text or " ")):
        passages.check(written, 50 * MOST_SECONDS)
    speaker.system.check_text([("", speaker.spelled(new_text))])
    if spans is None:
        from f5bench.speak import alignment

        found, pace = alignment.changes(clip, text or speaker.transcribe(clip), new_text)
        spans = [(change.start, change.end) for change in found]
        gaps = [change.characters / pace + _ROOM if change.characters else _LEAST_GAP for change in found]
    else:
        _check_spans(spans, clip.seconds)
        gaps = [end - start for start, end in spans]
    original = soundfile.read(source, always_2d=True)[0]
    edited, holes = _opened(original, *(np.rint(np.array(x) * clip.rate).astype(int) for x in (spans, gaps)))
    made = _filled(speaker, Audio(edited.mean(1).astype(np.float32), clip.rate), holes, speaker.spelled(new_text))
    for start, end in holes:
        before, after = slice(max(start - round(FADE * clip.rate), 0), start), slice(end, end + round(FADE * clip.rate))
        edited[start:end] = made[start:end]
        edited[before], edited[after] = (
            sound.blend(edited[before], made[before]),
            sound.blend(made[after], edited[after]),
        )
    kind, subtype = _LOSSLESS[out.suffix.lower()], soundfile.info(source).subtype
    if not (subtype.startswith(("PCM", "FLOAT", "DOUBLE")) and soundfile.check_format(kind, subtype)):
        subtype = "PCM_24" if kind == "FLAC" else "FLOAT"
    with store.replacing(out) as partial:
        soundfile.write(partial, edited, clip.rate, subtype, format=kind)
    return spans


def _opened(
    samples: NDArray[np.float64], spans: NDArray[np.int64], gaps: NDArray[np.int64]
) -> tuple[NDArray[np.float64], list[tuple[int, int]]]:
    """With silence of `gaps` in place of `spans`, and where those holes now lie."""
    parts, holes, kept_from = [], [], 0
    for (start, end), gap in zip(spans, gaps, strict=True):
        parts.append(samples[kept_from:start])
        holes.append((at := sum(map(len, parts)), at + int(gap)))
        parts.append(np.zeros((gap, samples.shape[1])))
        kept_from = end
    return np.concatenate([*parts, samples[kept_from:]]), holes


def _filled(speaker: Speaker, clip: Audio, holes: list[tuple[int, int]], text: str) -> NDArray[np.float32]:
    """The whole clip as the model says it, at the clip's rate and length: (sample, 1)."""
    model, spec = speaker.system.synthesiser, speaker.system.card.arch.mel
    prompt = model.prompt(clip, text)
    # A frame whose window is mostly in a hole has heard silence that is not in the speech.
    times, reach = torch.arange(len(prompt.mel)) / spec.frames_per_second, spec.fft / spec.rate / 4
    hidden = torch.stack([(times > a / clip.rate - reach) & (times < b / clip.rate + reach) for a, b in holes]).any(0)
    if hidden.all():
        raise InputError("the edit would leave nothing of the recording; use `f5bench say`")
    frames = model.infill(prompt, hidden, speaker.sampling)
    speaker.system.check_finite("the edit", frames)
    samples = audio.resample(speaker.system.vocoder(frames, prompt.gain), clip.rate).samples[: len(clip.samples)]
    return np.pad(samples, (0, len(clip.samples) - len(samples)))[:, None]
