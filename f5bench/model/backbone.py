"""What the backbones have in common: the work that depends on the case alone, or on the time alone, stands apart,
so that a solve does it once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from f5bench.model.arch import Architecture
from f5bench.model.durations import Durations, lay
from f5bench.model.kernels import Mask
from f5bench.model.layers import ConvPositions, Rotary, TimeEmbedding, within
from f5bench.model.text_encoder import FILLER, TextEncoder


@dataclass(frozen=True)
class Given:
    """What the network is told about a padded batch."""

    mel: Tensor  # (batch, frame, band); zero where the speech is unknown or withheld
    frames: Tensor  # (batch,)
    ids: Tensor  # (batch, token)
    has_text: Tensor  # (batch,); false withholds the text
    durations: Tensor | None = None  # (batch, token), for an architecture that has them

    @classmethod
    def of(cls, mels: Sequence[Tensor], ids: Sequence[Tensor], durations: Sequence[Tensor] = ()) -> "Given":
        """Pad single items into a batch."""
        return cls(
            mel=pad_sequence(list(mels), batch_first=True),
            frames=torch.tensor([len(mel) for mel in mels]),
            ids=pad_sequence(list(ids), batch_first=True, padding_value=FILLER),
            has_text=torch.ones(len(mels), dtype=torch.bool),
            durations=pad_sequence(list(durations), batch_first=True) if durations else None,
        )

    def to(self, device: torch.device) -> "Given":
        return Given(**{name: value.to(device) for name, value in vars(self).items() if value is not None})


@dataclass(frozen=True)
class Context:
    """A `Given`, encoded."""

    offset: Tensor  # its share of the input projection
    valid: Tensor | None  # None when nothing is padding
    turns: Tensor
    mask: Mask  # for attention, over all that the blocks see: the frames, and any time or text beside them
    text: Tensor | None = None  # for a backbone that keeps text apart from frames


class Backbone(nn.Module):
    """Predicts the velocity of noisy mel frames: `forward(x, modulation(times), context(given))`."""

    def __init__(self, arch: Architecture, vocabulary_size: int, *, text_in_frames: bool = True) -> None:
        super().__init__()
        self.arch = arch
        self.recompute = False  # activation checkpointing
        self.time = TimeEmbedding(arch.width)
        positions = arch.text_blocks > 0 and not arch.durations
        self.text = TextEncoder(vocabulary_size, arch.text_width, arch.text_blocks, positions=positions)
        self.durations = Durations(vocabulary_size) if arch.durations else None
        self.input = nn.Linear(2 * arch.mel.bands + arch.text_width * text_in_frames, arch.width)
        self.positions = ConvPositions(arch.width)
        self.rotary = Rotary(arch)
        self.output = nn.Linear(arch.width, arch.mel.bands)

    def modulation(self, times: Tensor) -> Tensor:
        """One row for each time."""
        raise NotImplementedError

    def context(self, given: Given) -> Context:
        size = given.mel.shape[1]
        return self._context(given, torch.cat([given.mel, self._text_frames(given)], -1), self.rotary.turns(size))

    def _context(self, given: Given, known: Tensor, turns: Tensor) -> Context:
        valid = within(given.frames, known.shape[1])
        offset = F.linear(known, self.input.weight[:, self.arch.mel.bands :], self.input.bias).float()
        mask = None if valid.all() else valid
        return Context(offset, mask, turns, mask)

    def _text_frames(self, given: Given) -> Tensor:
        size = given.mel.shape[1]
        if given.durations is not None:
            tokens = self.text(given.ids, given.ids != FILLER)
            return lay(tokens, given.durations, size) * given.has_text[:, None, None]
        valid = within(given.frames, size)
        ids = F.pad(given.ids, (0, size - given.ids.shape[1]), value=FILLER) * valid
        # The filler mask follows the real text even where the text is withheld.
        return self.text(ids * given.has_text[:, None], valid, ids != FILLER if self.arch.mask_filler else None)

    def _embed(self, x: Tensor, context: Context) -> Tensor:
        return self.positions(F.linear(x, self.input.weight[:, : x.shape[-1]]) + context.offset, context.valid)

    def _through(self, block: nn.Module, *arguments: Any) -> Any:
        if self.recompute and self.training:
            return checkpoint(block, *arguments, use_reentrant=False)
        return block(*arguments)
