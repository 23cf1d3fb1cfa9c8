"""The time that the new words of an edit need, in any language.

As in upstream's inference, the time of a text is in proportion to its UTF-8 bytes.
"""

import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate

import numpy as np
import regex
import zhconv

from f5bench.core import Audio
from f5bench.inference import chunking, waveform

Span = tuple[float, float]
_LONGEST_PAUSE = 0.12  # seconds of a pause that count as speech
_MIN_REACH, _REACH = 1.0, 0.1  # how far a word may be from its estimated place: seconds, and a share of the clip


def _words(text: str) -> list[str]:
    """By Unicode's word boundaries, for which each Han character is a word."""
    plain = zhconv.convert(unicodedata.normalize("NFKC", text).casefold().replace("’", "'"), "zh-hans")
    return [word for word in regex.split(r"(?w)\b", plain) if chunking.has_words(word)]


def _size(words: Sequence[str]) -> int:
    return sum(len(word.encode()) + 1 for word in words)


def kept_share(text: str, new_text: str) -> float:
    """How much of `text` is also in `new_text`, from 0 to 1. It counts letters, so misspelt words count in part."""
    old, new = ("".join(_words(written)) for written in (text, new_text))
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks) / max(len(old), 1)


def lengths(clip: Audio, spans: Sequence[Span], text: str, new_text: str, *, transcribed: bool) -> list[float]:
    """Each span grows or shrinks by the time that its changed words add or save, at the recording's own pace."""
    old, new = _words(text), _words(new_text)
    changes = [op[1:] for op in SequenceMatcher(None, old, new, autojunk=False).get_opcodes() if op[0] != "equal"]
    spoken = np.flatnonzero(waveform.near_speech(clip, _LONGEST_PAUSE)) / clip.rate
    offsets = [0, *accumulate(_size([word]) for word in old)]
    pace = offsets[-1] * clip.rate / len(spoken)  # bytes a second
    times = np.quantile(spoken, np.array(offsets) / offsets[-1])  # where each word would start at an even pace
    removed, added = np.zeros(len(spans)), np.zeros(len(spans))
    for number, (first, last, new_first, new_last) in enumerate(changes):
        distances = [max(start - times[last], times[first] - end) for start, end in spans]
        if transcribed and min(distances) > max(_MIN_REACH, _REACH * clip.seconds):
            continue  # a misheard word, far from every span
        own = number if len(changes) == len(spans) and not transcribed else int(np.argmin(distances))
        removed[own] += _size(old[first:last]) / pace
        added[own] += _size(new[new_first:new_last]) / pace
    given = np.array([end - start for start, end in spans])
    return np.maximum(given + added - removed, np.minimum(given, added)).tolist()
