"""Upstream's rules for joining a prompt's text to the target's, and for the length of the result. Imports no torch."""

import math

from f5bench.model.arch import Architecture, MelSpec
from f5bench.model.text import TOKENISERS, composed

CHARACTERS_PER_SECOND = 15  # a typical reading speed, for estimates


def _spaced(prompt_text: str) -> str:
    return prompt_text + " " if prompt_text[-1].isascii() else prompt_text


def tokens(prompt_text: str, text: str, arch: Architecture) -> list[str]:
    return TOKENISERS[arch.tokeniser](_spaced(prompt_text) + text)


def mel_frames(seconds: float, spec: MelSpec) -> int:
    """The number of frames that `mel.log_mel` gives for a clip of this length."""
    return (math.ceil(round(seconds * spec.rate, 6)) + 2 * spec.edge - spec.fft) // spec.hop + 1


def total_frames(prompt_frames: int, prompt_text: str, text: str, speed: float) -> int:
    """The frames of the prompt and the new speech together. Both get the same number of frames per UTF-8 byte."""
    prompt_text, text = composed(prompt_text), composed(text)
    return prompt_frames + int(prompt_frames / len(_spaced(prompt_text).encode()) * len(text.encode()) / speed)
