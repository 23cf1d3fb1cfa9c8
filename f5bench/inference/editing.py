"""Replacing words in a recording by infilling, and leaving every other sample as it was."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from numpy.typing import NDArray

from f5bench.core import Audio, InputError, Sampling, audio, check_name, store
from f5bench.inference import alignment, chunking, durations, normalisation, waveform
from f5bench.inference.durations import Span
from f5bench.systems.flow import FlowSystem

log = logging.getLogger(__name__)

GivenSpans = Sequence[Sequence[float]]
_Ranges = list[tuple[int, int]]  # start and end, in samples
MAX_SECONDS = 40
_MAX_EDITED_SECONDS = 60
FADE = 0.02  # seconds on each side of a span
_MIN_GAP = 0.05
_ROOM = 0.1  # extra seconds for each change
_LOSSLESS = {".wav": "WAV", ".flac": "FLAC", ".aiff": "AIFF"}
_MIN_KEPT = 0.5  # the share of a transcript outside the spans that the new text must repeat


@dataclass(frozen=True)
class Texts:
    """The old and the new text, and the speaker's functions that transcribe audio and normalise text."""

    old: str | None
    new: str
    transcribe: Callable[[Audio], str]
    normalise: Callable[[str], str]


def _aligned_spans(clip: Audio, texts: Texts, device: torch.device) -> tuple[list[Span], list[float]]:
    """The spans of the changed words, and the length of the speech that replaces each."""
    found, pace = alignment.changes(clip, texts.old or texts.transcribe(clip), texts.new, device)
    gaps = [change.characters / pace + _ROOM if change.characters else 0 for change in found]
    return [(change.start, change.end) for change in found], gaps


def _given_spans(clip: Audio, texts: Texts, given: GivenSpans) -> tuple[list[Span], list[float]]:
    """The user's spans, checked, and the length of the speech that replaces each."""
    if any(len(span) not in (2, 3) or not all(length > 0 for length in span[2:]) for span in given):
        raise InputError("a span is a start and an end, and perhaps a new length above 0, all in seconds")
    spans = [(span[0], span[1]) for span in given]
    edges = [0, *(edge for span in spans for edge in span), clip.seconds]
    if not spans or not all(a <= b for a, b in pairwise(edges)) or any(start == end for start, end in spans):
        raise InputError(f"spans must have a length, be in order, not overlap, and lie within the {edges[-1]:.2f} s")
    gaps = [end - start for start, end in spans]
    if any(len(span) == 2 for span in given):
        old, new = (normalisation.spell_out(text) for text in (texts.old or texts.transcribe(clip), texts.new))
        if texts.old or durations.kept_share(old, new) > _MIN_KEPT * (1 - sum(gaps) / clip.seconds):
            gaps = durations.lengths(clip, spans, old, new, transcribed=not texts.old)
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
    system: FlowSystem, sampling: Sampling, source: Path, out: Path, texts: Texts, given: GivenSpans | None
) -> list[Span]:
    """See `Speaker.edit`. Each span gets the time that its new words need, unless its length is given."""
    check_name("suffix of a lossless format,", out.suffix.lower(), _LOSSLESS)
    store.check_output(out, {source: "the recording itself"})
    clip = audio.read(source)
    if audio.is_silent(clip) or not 0.5 <= clip.seconds <= MAX_SECONDS:
        raise InputError(f"{source} must last from 0.5 to {MAX_SECONDS} s, and not be silent")
    kind, original = _LOSSLESS[out.suffix.lower()], audio.read_channels(source)
    subtype = _subtype(original, kind)
    chunking.check(texts.new, 50 * MAX_SECONDS, "the new text")
    if texts.old:
        chunking.check(texts.old, 50 * MAX_SECONDS, "the old text")
    text = " ".join(texts.normalise(texts.new).split())
    system.check_text([("", text)])
    spans, gaps = _aligned_spans(clip, texts, system.device) if given is None else _given_spans(clip, texts, given)
    gaps = [max(gap, _MIN_GAP) for gap in gaps]
    seconds = clip.seconds + sum(gaps) - sum(end - start for start, end in spans)
    if seconds > _MAX_EDITED_SECONDS:
        raise InputError(f"the edited recording would last {seconds:.0f} s; the limit is {_MAX_EDITED_SECONDS} s")
    edited, silences = _insert_gaps(original, spans, gaps)
    made = _infill(system, sampling, Audio(edited.mean(1).astype(np.float32), clip.rate), silences, text)
    for start, end in silences:
        before, after = slice(max(start - round(FADE * clip.rate), 0), start), slice(end, end + round(FADE * clip.rate))
        edited[start:end] = made[start:end]
        edited[before] = waveform.blend(edited[before], made[before])
        edited[after] = waveform.blend(made[after], edited[after])
    with store.replacing(out) as partial:
        soundfile.write(partial, edited, clip.rate, subtype, format=kind)
    return spans


def _insert_gaps(recording: audio.Recording, spans: list[Span], gaps: list[float]) -> tuple[NDArray[Any], _Ranges]:
    """Replace each span with silence of the length in `gaps`. Also returns the samples that each silence covers."""
    parts, silences, kept_from = [], [], 0
    for (start, end), gap in zip(spans, gaps, strict=True):
        parts.append(recording.samples[kept_from : round(start * recording.rate)])
        offset, length = sum(map(len, parts)), round(gap * recording.rate)
        silences.append((offset, offset + length))
        parts.append(np.zeros((length, recording.samples.shape[1])))
        kept_from = round(end * recording.rate)
    return np.concatenate([*parts, recording.samples[kept_from:]]), silences


def _infill(system: FlowSystem, sampling: Sampling, clip: Audio, silences: _Ranges, text: str) -> NDArray[np.float32]:
    """The clip with its silences infilled by the model, at the same rate and length: (samples, 1)."""
    model, spec = system.synthesiser, system.info.arch.mel
    prompt = model.prompt(clip, text)
    # A frame whose window lies mostly in an inserted silence is masked too.
    times, reach = torch.arange(len(prompt.mel)) / spec.frames_per_second, spec.fft / spec.rate / 4
    mask = torch.stack([(times > a / clip.rate - reach) & (times < b / clip.rate + reach) for a, b in silences]).any(0)
    if mask.all():
        raise InputError("the edit would leave nothing of the recording; use `f5bench say`")
    frames = model.infill(prompt, mask, sampling)
    system.check_finite("the edit", frames)
    samples = audio.resample(system.vocoder(frames, prompt.gain), clip.rate).samples[: len(clip.samples)]
    return np.pad(samples, (0, len(clip.samples) - len(samples)))[:, None]
