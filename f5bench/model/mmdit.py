"""The multimodal DiT (arXiv 2403.03206): text and frames have weights of their own, and attend together."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from f5bench.model.arch import Architecture
from f5bench.model.backbone import Conditioning, Context
from f5bench.model.dit import BLOCK_MODULATIONS, Block, ModulatedBackbone
from f5bench.model.kernels import Mask, attend
from f5bench.model.layers import Attention, Modulation, lengths_to_mask, modulated_norm
from f5bench.model.text_encoder import FILLER, sinusoids

_LAST_POSITION = 1023  # later tokens share its embedding


class LastTextStream(nn.Module):
    """In the last block the text is only attended to."""

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.modulation = Modulation(arch.width, 2)
        self.attention = Attention(arch.width, has_output=False)

    def before_attention(self, text: Tensor, modulation: Tensor, freqs_cis: Tensor) -> tuple[Tensor, ...]:
        return self.attention.project(modulated_norm(text, shift=modulation[:, 1], scale=modulation[:, 0]), freqs_cis)


class JointBlock(nn.Module):
    def __init__(self, arch: Architecture, *, last: bool) -> None:
        super().__init__()
        self.audio = Block(arch)
        self.text = LastTextStream(arch) if last else Block(arch)
        self.text.attention.dropout = nn.Identity()  # upstream has it for the frames alone

    def forward(
        self, x: Tensor, text: Tensor, modulation: Tensor, freqs_cis: Tensor, mask: Mask
    ) -> tuple[Tensor, Tensor]:
        audio_mod, text_mod = modulation[:, :BLOCK_MODULATIONS], modulation[:, BLOCK_MODULATIONS:]
        sizes = [x.shape[1], text.shape[1]]
        streams = (
            self.audio.before_attention(x, audio_mod, freqs_cis[: sizes[0]]),
            self.text.before_attention(text, text_mod, freqs_cis[: sizes[1]]),
        )
        attn_output, text_output = attend(tuple(torch.cat(pair, 1) for pair in zip(*streams, strict=True)), mask).split(
            sizes, 1
        )
        x = self.audio.after_attention(x, attn_output, audio_mod)
        if isinstance(self.text, Block):
            text = self.text.after_attention(text, text_output, text_mod)
        return x, text


class MMDiT(ModulatedBackbone):
    def __init__(self, arch: Architecture, vocabulary_size: int) -> None:
        super().__init__(arch, vocabulary_size, text_in_frames=False)
        self.blocks = nn.ModuleList(JointBlock(arch, last=index == arch.depth - 1) for index in range(arch.depth))

    def context(self, cond: Conditioning) -> Context:
        frames, tokens = cond.mel.shape[1], cond.ids.shape[1]
        real = cond.ids != FILLER
        positions = torch.arange(tokens, device=real.device).clamp(max=_LAST_POSITION)
        text = self.text.embedding(cond.ids * cond.has_text[:, None]) + sinusoids(positions, self.arch.width)
        mask = torch.cat([lengths_to_mask(cond.frames, frames), real], 1)
        return replace(self._context(cond, cond.mel, self.rotary.freqs_cis(max(frames, tokens))), mask=mask, text=text)

    def forward(self, x: Tensor, modulation: Tensor, context: Context) -> Tensor:
        assert context.text is not None
        x, text = self._embed(x, context), context.text
        for block, mod in zip(self.blocks, modulation[:, 2:].split(2 * BLOCK_MODULATIONS, 1), strict=True):
            x, text = self._run_block(block, x, text, mod, context.freqs_cis, context.mask)
        return self._velocity(x, modulation)
