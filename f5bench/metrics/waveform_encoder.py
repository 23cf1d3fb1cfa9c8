"""The convolutions with which WavLM and wav2vec 2.0 turn a waveform into frames, in bounded memory.

Their first layer gives 6.5 MB for each second of audio, so a long clip goes through them in pieces.
"""

from collections.abc import Callable

import torch
from torch import Tensor

_WINDOW, _HOP = 400, 320  # the samples that one frame sees, and the samples between frames
_PIECE = 1500 * _HOP  # 30 s


def pieces(waves: Tensor, window: int, hop: int) -> list[Tensor]:
    """Parts of (batch, samples) that overlap so that each window of the whole lies in exactly one of them."""
    starts = range(0, waves.shape[1] - window + 1, _PIECE)
    return [waves[:, start : start + _PIECE + window - hop] for start in starts]


def frames(convolve: Callable[[Tensor], Tensor], waves: Tensor) -> Tensor:
    """(batch, samples) to (batch, frame, channel). `convolve` gives (batch, channel, frame)."""
    return torch.cat([convolve(piece) for piece in pieces(waves, _WINDOW, _HOP)], 2).mT
