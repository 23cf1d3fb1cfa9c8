"""The multimodal DiT (arXiv 2403.03206): text and frames have weights of their own, and attend together."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from f5bench.model.arch import Architecture
from f5bench.model.backbone import Context, Given
from f5bench.model.dit import BLOCK_PARTS, Block, ModulatedBackbone
from f5bench.model.kernels import Mask, attend
from f5bench.model.layers import Attention, Modulation, modulated_norm, within
from f5bench.model.text_encoder import FILLER, sinusoids

_LAST_POSITION = 1023  # later tokens share its embedding


class LastTextStream(nn.Module):
    """In the last block the text is only attended to."""

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.modulation = Modulation(arch.width, 2)
        self.attention = Attention(arch.width, has_output=False)

    def begin(self, text: Tensor, parts: Tensor, turns: Tensor) -> tuple[Tensor, ...]:
        return self.attention.project(modulated_norm(text, shift=parts[:, 1], scale=parts[:, 0]), turns)


class JointBlock(nn.Module):
    def __init__(self, arch: Architecture, *, last: bool) -> None:
        super().__init__()
        self.audio = Block(arch)
        self.text = LastTextStream(arch) if last else Block(arch)
        self.text.attention.dropout = nn.Identity()  # upstream has it for the frames alone

    def forward(self, x: Tensor, text: Tensor, parts: Tensor, turns: Tensor, mask: Mask) -> tuple[Tensor, Tensor]:
        own, texts = parts[:, :BLOCK_PARTS], parts[:, BLOCK_PARTS:]
        sizes = [x.shape[1], text.shape[1]]
        streams = self.audio.begin(x, own, turns[: sizes[0]]), self.text.begin(text, texts, turns[: sizes[1]])
        heard, read = attend(tuple(torch.cat(pair, 1) for pair in zip(*streams, strict=True)), mask).split(sizes, 1)
        x = self.audio.finish(x, heard, own)
        if isinstance(self.text, Block):
            text = self.text.finish(text, read, texts)
        return x, text


class MMDiT(ModulatedBackbone):
    def __init__(self, arch: Architecture, vocabulary_size: int) -> None:
        super().__init__(arch, vocabulary_size, text_in_frames=False)
        self.blocks = nn.ModuleList(JointBlock(arch, last=index == arch.depth - 1) for index in range(arch.depth))

    def context(self, given: Given) -> Context:
        frames, tokens = given.mel.shape[1], given.ids.shape[1]
        real = given.ids != FILLER
        positions = torch.arange(tokens, device=real.device).clamp(max=_LAST_POSITION)
        text = self.text.embedding(given.ids * given.has_text[:, None]) + sinusoids(positions, self.arch.width)
        mask = torch.cat([within(given.frames, frames), real], 1)
        return replace(self._context(given, given.mel, self.rotary.turns(max(frames, tokens))), mask=mask, text=text)

    def forward(self, x: Tensor, modulation: Tensor, context: Context) -> Tensor:
        assert context.text is not None
        x, text = self._embed(x, context), context.text
        for block, parts in zip(self.blocks, modulation[:, 2:].split(2 * BLOCK_PARTS, 1), strict=True):
            x, text = self._through(block, x, text, parts, context.turns, context.mask)
        return self._velocity(x, modulation)
