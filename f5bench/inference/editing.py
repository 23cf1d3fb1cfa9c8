"""Replacing words in a recording by infilling, and leaving every other sample as it was."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import soundfile
import torch
from numpy.typing import NDArray

from f5bench.core import Audio, InputError, Sampling, audio, check_name, store
from f5bench.inference import alignment, outputs, pacing, passages, sound, spelling
from f5bench.inference.pacing import Span
from f5bench.systems.flow import FlowSystem

log = logging.getLogger(__name__)

MOST_SECONDS = 40
_MOST_EDITED_SECONDS = 60
FADE = 0.02  # seconds on each side of a span
_LEAST_GAP = 0.05
_ROOM = 0.1  # seconds for each change, beside those that its letters take
_LOSSLESS = {".wav": "WAV", ".flac": "FLAC", ".aiff": "AIFF"}
_LEAST_KEPT = 0.5  # the share of a transcript outside the spans that the new text must repeat


@dataclass(frozen=True)
class Wording:
    """What a recording says and should say, with the ways to hear it and to spell it for the model."""

    old: str | None
    new: str
    transcribe: Callable[[Audio], str]
    spelled: Callable[[str], str]


def _aligned(clip: Audio, wording: Wording, device: torch.device) -> tuple[list[Span], list[float]]:
    """The spans of the changed words, and the length of the speech that replaces each."""
    found, pace = alignment.changes(clip, wording.old or wording.transcribe(clip), wording.new, device)
    gaps = [change.characters / pace + _ROOM if change.characters else 0 for change in found]
    return [(change.start, change.end) for change in found], gaps


def _given(clip: Audio, wording: Wording, given: Sequence[Sequence[float]]) -> tuple[list[Span], list[float]]:
    """The same for the spans that a user gives."""
    if any(len(span) not in (2, 3) or not all(length > 0 for length in span[2:]) for span in given):
        raise InputError("a span is a start and an end, and perhaps a new length above 0, all in seconds")
    spans = [(span[0], span[1]) for span in given]
    edges = [0, *(edge for span in spans for edge in span), clip.seconds]
    if not spans or not all(a <= b for a, b in pairwise(edges)) or any(start == end for start, end in spans):
        raise InputError(f"spans must have a length, be in order, not overlap, and lie within the {edges[-1]:.2f} s")
    gaps = [end - start for start, end in spans]
    if any(len(span) == 2 for span in given):
        old, new = (spelling.spell_out(text) for text in (wording.old or wording.transcribe(clip), wording.new))
        if wording.old or pacing.kept_share(old, new) > _LEAST_KEPT * (1 - sum(gaps) / clip.seconds):
            gaps = pacing.lengths(clip, spans, old, new, transcribed=not wording.old)
        else:
            log.warning("The transcript %r is unlike the new text, so the spans keep their lengths; give --text", old)
    return spans, [span[2] if len(span) == 3 else gap for span, gap in zip(given, gaps, strict=True)]


def _subtype(original: audio.Recording, kind: str) -> str:
    """A sample format in which a file of this kind holds a lossless recording's samples exactly."""
    if original.subtype and soundfile.check_format(kind, original.subtype):
        return original.subtype
    if kind != "FLAC":
        return "FLOAT"
    if original.subtype and ((original.samples * 2**23 % 1).any() or np.abs(original.samples).max() > 1):
        raise InputError("FLAC has 24 bits, and cannot hold this recording's samples exactly; write a .wav instead")
    return "PCM_24"


def edit(
    system: FlowSystem,
    sampling: Sampling,
    source: Path,
    out: Path,
    wording: Wording,
    given: Sequence[Sequence[float]] | None,
) -> list[Span]:
    """Each span gets the time that its new words need, unless its length is given."""
    check_name("suffix of a lossless format,", out.suffix.lower(), _LOSSLESS)
    outputs.check(out, {source: "the recording itself"})
    clip = audio.read(source)
    if audio.is_silent(clip) or not 0.5 <= clip.seconds <= MOST_SECONDS:
        raise InputError(f"{source} must last from 0.5 to {MOST_SECONDS} s, and not be silent")
    kind, original = _LOSSLESS[out.suffix.lower()], audio.read_channels(source)
    subtype = _subtype(original, kind)
    passages.check(wording.new, 50 * MOST_SECONDS, "the new text")
    if wording.old:
        passages.check(wording.old, 50 * MOST_SECONDS, "the old text")
    system.check_text([("", text := " ".join(wording.spelled(wording.new).split()))])
    spans, gaps = _aligned(clip, wording, system.device) if given is None else _given(clip, wording, given)
    gaps = [max(gap, _LEAST_GAP) for gap in gaps]
    if (seconds := clip.seconds + sum(gaps) - sum(end - start for start, end in spans)) > _MOST_EDITED_SECONDS:
        raise InputError(f"the edited recording would last {seconds:.0f} s; the limit is {_MOST_EDITED_SECONDS} s")
    edited, holes = _opened(original.samples, *(np.rint(np.array(x) * clip.rate).astype(int) for x in (spans, gaps)))
    made = _filled(system, sampling, Audio(edited.mean(1).astype(np.float32), clip.rate), holes, text)
    for start, end in holes:
        before, after = slice(max(start - round(FADE * clip.rate), 0), start), slice(end, end + round(FADE * clip.rate))
        edited[start:end] = made[start:end]
        edited[before], edited[after] = (
            sound.blend(edited[before], made[before]),
            sound.blend(made[after], edited[after]),
        )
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


def _filled(
    system: FlowSystem, sampling: Sampling, clip: Audio, holes: list[tuple[int, int]], text: str
) -> NDArray[np.float32]:
    """The whole clip as the model says it, at the clip's rate and length: (sample, 1)."""
    model, spec = system.synthesiser, system.info.arch.mel
    prompt = model.prompt(clip, text)
    # A frame whose window is mostly in a hole has heard silence that is not in the speech.
    times, reach = torch.arange(len(prompt.mel)) / spec.frames_per_second, spec.fft / spec.rate / 4
    hidden = torch.stack([(times > a / clip.rate - reach) & (times < b / clip.rate + reach) for a, b in holes]).any(0)
    if hidden.all():
        raise InputError("the edit would leave nothing of the recording; use `f5bench say`")
    frames = model.infill(prompt, hidden, sampling)
    system.check_finite("the edit", frames)
    samples = audio.resample(system.vocoder(frames, prompt.gain), clip.rate).samples[: len(clip.samples)]
    return np.pad(samples, (0, len(clip.samples) - len(samples)))[:, None]
