"""Where the changed words of an English recording lie, by forced alignment with wav2vec 2.0."""

import functools
import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

import torch
from torchaudio.functional import forced_align, merge_tokens

from f5bench.core import Audio, InputError, audio, language_id, languages
from f5bench.inference import normalisation
from f5bench.metrics.asr import files as asr_files
from f5bench.metrics.runner import RATE_HZ, fp32_inference
from f5bench.model.text import letters

ALIGNER = "facebook/wav2vec2-base-960h"
_FRAME_SECONDS = 0.02
_MAX_MARGIN = 0.12  # seconds of a pause that go with the word beside it
_MIN_MATCH = 0.4  # mean probability of the text's letters where they are placed


@dataclass(frozen=True)
class Change:
    start: float
    end: float
    characters: int  # of the new words, including a space after each


def words(text: str) -> list[str]:
    return re.findall(r"[a-z']+", "".join(letters(normalisation.in_words(text, "en"))))


@functools.cache
def _aligner(device: torch.device) -> tuple[Any, dict[str, int]]:
    from transformers import Wav2Vec2CTCTokenizer, Wav2Vec2ForCTC

    folder = asr_files.from_hub(ALIGNER, "give the spans yourself")
    network = Wav2Vec2ForCTC.from_pretrained(folder, mask_time_prob=0.0)  # the file has no weights for masking
    return network.to(device).eval(), Wav2Vec2CTCTokenizer.from_pretrained(folder).get_vocab()


def _times(clip: Audio, said: list[str], device: torch.device) -> list[tuple[float, float]]:
    wave = torch.from_numpy(audio.resample(clip, RATE_HZ).samples)[None].to(device)
    with fp32_inference():
        network, ids = _aligner(device)
        scores = network(torch.nn.functional.layer_norm(wave, wave.shape[1:])).logits.log_softmax(-1).cpu()
    tokens = [ids[character] for character in "|".join(said).upper()]
    mismatch = InputError("the recording does not seem to say the old text; correct it, or give the spans")
    if 2 * len(tokens) > 1.5 * scores.shape[1]:
        raise mismatch
    path, log_probs = forced_align(scores, torch.tensor([tokens]))
    marks = [mark for mark in merge_tokens(path[0], log_probs[0].exp()) if mark.token != ids["|"]]
    if sum(mark.score for mark in marks) < _MIN_MATCH * len(marks):
        raise mismatch
    times, at = [], 0
    for word in said:
        times.append((marks[at].start * _FRAME_SECONDS, marks[at + len(word) - 1].end * _FRAME_SECONDS))
        at += len(word)
    return times


def changes(clip: Audio, text: str, new_text: str, device: torch.device) -> tuple[list[Change], float]:
    """Each run of words that differs between the texts, and the speaking rate in characters per second."""
    code = language_id.identify([text, new_text])
    if code != "en":
        raise InputError(f"only English is aligned, and the text seems to be {languages.name(code)}; give the spans")
    old, new = words(text), words(new_text)
    if not old or any(letter.isalpha() and not letter.isascii() for letter in letters(text + new_text)):
        raise InputError("only English words are aligned; give the spans")
    differing = [op for op in SequenceMatcher(None, old, new, autojunk=False).get_opcodes() if op[0] != "equal"]
    if not differing:
        raise InputError("the new text has the same words as the old")
    # CTC marks only one moment of each letter, so each word is widened toward its neighbours.
    times = _times(clip, old, device)
    ends, starts = [0.0, *(end for _, end in times)], [*(start for start, _ in times), clip.seconds]
    found = []
    for _, first, last, new_first, new_last in differing:
        start, end = ((ends[at] + starts[at]) / 2 for at in (first, last))
        if first < last:
            start, end = max(start, starts[first] - _MAX_MARGIN), min(end, ends[last] + _MAX_MARGIN)
        found.append(Change(start, end, sum(len(word) + 1 for word in new[new_first:new_last])))
    spoken = sum(min(start - end, _MAX_MARGIN) for start, end in zip(starts[1:-1], ends[1:-1], strict=True))
    return found, len(" ".join(old)) / (spoken + sum(end - start for start, end in times))
