"""The base class of the backbones, and their inputs."""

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
from f5bench.model.layers import FILLER, ConvPositions, Rotary, TextEncoder, TimeEmbedding, lengths_to_mask, stretch

_TEXT_POSITIONS = {"dit": 2**24, "unett": 4096}  # only UNetT has a last position


@dataclass(frozen=True)
class Conditioning:
    """The audio and text conditions of a padded batch."""

    mel: Tensor  # (batch, frame, band); zero where the audio is masked or dropped
    frames: Tensor  # (batch,); the length of each item
    ids: Tensor  # (batch, token)
    has_text: Tensor  # (batch,); false drops the text, for classifier-free guidance
    durations: Tensor | None = None  # (batch, token), in frames; only with a duration predictor

    @classmethod
    def collate(cls, mels: Sequence[Tensor], ids: Sequence[Tensor], durations: Sequence[Tensor] = ()) -> "Conditioning":
        """Pad single items into a batch. Each mel is (frame, band), and each of the others is (token,)."""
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
    """An encoded `Conditioning`. It is the same at every solver step."""

    cond_embed: Tensor  # (batch, frame, channel); the conditions' term of the input projection
    frame_mask: Tensor | None  # (batch, frame); None if there is no padding
    freqs_cis: Tensor
    mask: Mask  # the attention mask, which also covers any time token or text tokens
    text: Tensor | None = None  # (batch, token, channel); only for MMDiT


class Backbone(nn.Module):
    """Predicts the velocity of noisy mel frames `x`. Both are (batch, frame, band).

    Call it as `network(x, network.modulation(times), network.context(cond))`. The time and the conditions are encoded
    separately, so that sampling can encode them once, before its first step.
    """

    def __init__(self, arch: Architecture, vocabulary_size: int) -> None:
        super().__init__()
        self.arch = arch
        self.recompute = False  # activation checkpointing
        self.time = TimeEmbedding(arch.width)
        positions = _TEXT_POSITIONS[arch.backbone] if arch.text_blocks and not arch.durations else None
        self.text = TextEncoder(vocabulary_size, arch.text_width, arch.text_blocks, positions=positions)
        self.durations = DurationPredictor(vocabulary_size) if arch.durations else None
        self.input = nn.Linear(2 * arch.mel.bands + (0 if arch.backbone == "mmdit" else arch.text_width), arch.width)
        self.positions = ConvPositions(arch.width)
        self.rotary = Rotary(arch)
        self.output = nn.Linear(arch.width, arch.mel.bands)

    def modulation(self, times: Tensor) -> Tensor:
        """Encode flow times of shape (time,). The result has one row for each time."""
        raise NotImplementedError

    def context(self, cond: Conditioning) -> Context:
        size = cond.mel.shape[1]
        return self._context(cond, torch.cat([cond.mel, self._text_frames(cond)], -1), self.rotary.freqs_cis(size))

    def _context(self, cond: Conditioning, features: Tensor, freqs_cis: Tensor) -> Context:
        frame_mask = lengths_to_mask(cond.frames, features.shape[1])
        cond_embed = F.linear(features, self.input.weight[:, self.arch.mel.bands :], self.input.bias).float()
        mask = None if frame_mask.all() else frame_mask
        return Context(cond_embed, mask, freqs_cis, mask)

    def _text_frames(self, cond: Conditioning) -> Tensor:
        size = cond.mel.shape[1]
        if cond.durations is not None:
            tokens = self.text(cond.ids, cond.ids != FILLER)
            return length_regulator(tokens, cond.durations, size) * cond.has_text[:, None, None]
        frame_mask = lengths_to_mask(cond.frames, size)
        ids = F.pad(cond.ids, (0, size - cond.ids.shape[1]), value=FILLER) * frame_mask
        # As in upstream, the filler mask comes from the real text, even when the text is dropped.
        text = self.text(ids * cond.has_text[:, None], frame_mask, ids != FILLER if self.arch.mask_filler else None)
        return stretch(text, (ids != FILLER).sum(1), cond.frames) if self.arch.average_upsampling else text

    def _embed(self, x: Tensor, context: Context) -> Tensor:
        return self.positions(F.linear(x, self.input.weight[:, : x.shape[-1]]) + context.cond_embed, context.frame_mask)

    def _run_block(self, block: nn.Module, *arguments: Any) -> Any:
        if self.recompute and self.training:
            return checkpoint(block, *arguments, use_reentrant=False)
        return block(*arguments)
