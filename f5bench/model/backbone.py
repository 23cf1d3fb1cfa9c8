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
from f5bench.model.durations import DurationPredictor, length_regulator
from f5bench.model.kernels import Mask
from f5bench.model.layers import ConvPositions, Rotary, TimeEmbedding, lengths_to_mask
from f5bench.model.text_encoder import FILLER, TextEncoder


@dataclass(frozen=True)
class Conditioning:
    """What the network is told about a padded batch."""

    mel: Tensor  # (batch, frame, band); zero where the speech is unknown or withheld
    frames: Tensor  # (batch,)
    ids: Tensor  # (batch, token)
    has_text: Tensor  # (batch,); false withholds the text
    durations: Tensor | None = None  # (batch, token), for an architecture that has them

    @classmethod
    def collate(cls, mels: Sequence[Tensor], ids: Sequence[Tensor], durations: Sequence[Tensor] = ()) -> "Conditioning":
        """Pad single items into a batch."""
        return cls(
            mel=pad_sequence(list(mels), batch_first=True),
            frames=torch.tensor([len(mel) for mel in mels]),
            ids=pad_sequence(list(ids), batch_first=True, padding_value=FILLER),
            has_text=torch.ones(len(mels), dtype=torch.bool),
            durations=pad_sequence(list(durations), batch_first=True) if durations else None,
        )

    def to(self, device: torch.device) -> "Conditioning":
        return Conditioning(**{name: value.to(device) for name, value in vars(self).items() if value is not None})


@dataclass(frozen=True)
class Context:
    """A `Conditioning`, encoded."""

    cond_embed: Tensor  # its share of the input projection
    frame_mask: Tensor | None  # None when nothing is padding
    freqs_cis: Tensor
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
        self.durations = DurationPredictor(vocabulary_size) if arch.durations else None
        self.input = nn.Linear(2 * arch.mel.bands + arch.text_width * text_in_frames, arch.width)
        self.positions = ConvPositions(arch.width)
        self.rotary = Rotary(arch)
        self.output = nn.Linear(arch.width, arch.mel.bands)

    def modulation(self, times: Tensor) -> Tensor:
        """One row for each time."""
        raise NotImplementedError

    def context(self, cond: Conditioning) -> Context:
        size = cond.mel.shape[1]
        return self._context(cond, torch.cat([cond.mel, self._text_frames(cond)], -1), self.rotary.freqs_cis(size))

    def _context(self, cond: Conditioning, known: Tensor, freqs_cis: Tensor) -> Context:
        frame_mask = lengths_to_mask(cond.frames, known.shape[1])
        cond_embed = F.linear(known, self.input.weight[:, self.arch.mel.bands :], self.input.bias).float()
        mask = None if frame_mask.all() else frame_mask
        return Context(cond_embed, mask, freqs_cis, mask)

    def _text_frames(self, cond: Conditioning) -> Tensor:
        size = cond.mel.shape[1]
        if cond.durations is not None:
            tokens = self.text(cond.ids, cond.ids != FILLER)
            return length_regulator(tokens, cond.durations, size) * cond.has_text[:, None, None]
        frame_mask = lengths_to_mask(cond.frames, size)
        ids = F.pad(cond.ids, (0, size - cond.ids.shape[1]), value=FILLER) * frame_mask
        # The filler mask follows the real text even where the text is withheld.
        return self.text(ids * cond.has_text[:, None], frame_mask, ids != FILLER if self.arch.mask_filler else None)

    def _embed(self, x: Tensor, context: Context) -> Tensor:
        return self.positions(F.linear(x, self.input.weight[:, : x.shape[-1]]) + context.cond_embed, context.frame_mask)

    def _run_block(self, block: nn.Module, *arguments: Any) -> Any:
        if self.recompute and self.training:
            return checkpoint(block, *arguments, use_reentrant=False)
        return block(*arguments)
