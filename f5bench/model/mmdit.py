"""The multimodal DiT (arXiv 2403.03206). Text and audio have separate weights and joint attention."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from f5bench.model.arch import Architecture
from f5bench.model.backbone import Conditioning, Context
from f5bench.model.dit import BLOCK_MODULATIONS, Block, DiT
from f5bench.model.kernels import Mask, attend
from f5bench.model.layers import FILLER, Attention, Modulation, lengths_to_mask, modulated_norm, sinusoids

_LAST_POSITION = 1023  # later tokens share its embedding


class LastTextStream(nn.Module):
    """The text half of the last block. It gives keys and values, and has no output."""

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.modulation = Modulation(arch.width, 2)
        self.attention = Attention(arch, has_output=False)

    def before_attention(self, text: Tensor, mod: Tensor, freqs_cis: Tensor) -> tuple[Tensor, ...]:
        return self.attention.project_qkv(modulated_norm(text, shift=mod[:, 1], scale=mod[:, 0]), freqs_cis)


class JointBlock(nn.Module):
    def __init__(self, arch: Architecture, *, last: bool) -> None:
        super().__init__()
        self.audio = Block(arch)
        self.text = LastTextStream(arch) if last else Block(arch)
        self.text.attention.dropout = nn.Identity()  # upstream has this dropout only for the audio

    def forward(self, x: Tensor, text: Tensor, mod: Tensor, freqs_cis: Tensor, mask: Mask) -> tuple[Tensor, Tensor]:
        audio_mod, text_mod = mod[:, :BLOCK_MODULATIONS], mod[:, BLOCK_MODULATIONS:]
        sizes = [x.shape[1], text.shape[1]]
        audio_qkv = self.audio.before_attention(x, audio_mod, freqs_cis[: sizes[0]])
        text_qkv = self.text.before_attention(text, text_mod, freqs_cis[: sizes[1]])
        qkv = tuple(torch.cat(pair, 1) for pair in zip(audio_qkv, text_qkv, strict=True))
        attn_output, text_output = attend(qkv, mask).split(sizes, 1)
        x = self.audio.after_attention(x, attn_output, audio_mod)
        if isinstance(self.text, Block):
            text = self.text.after_attention(text, text_output, text_mod)
        return x, text


class MMDiT(DiT):
    def _make_block(self, index: int) -> nn.Module:
        return JointBlock(self.arch, last=index == self.arch.depth - 1)

    def context(self, cond: Conditioning) -> Context:
        frames, tokens = cond.mel.shape[1], cond.ids.shape[1]
        text_mask = cond.ids != FILLER
        positions = torch.arange(tokens, device=text_mask.device).clamp(max=_LAST_POSITION)
        text = self.text.embedding(cond.ids * cond.has_text[:, None]) + sinusoids(positions, self.arch.width)
        mask = torch.cat([lengths_to_mask(cond.frames, frames), text_mask], 1)
        return replace(self._context(cond, cond.mel, self.rotary.freqs_cis(max(frames, tokens))), mask=mask, text=text)

    def forward(self, x: Tensor, modulation: Tensor, context: Context) -> Tensor:
        assert context.text is not None
        x, text = self._embed(x, context), context.text
        for block, mod in zip(self.blocks, modulation[:, 2:].split(2 * BLOCK_MODULATIONS, 1), strict=True):
            x, text = self._run_block(block, x, text, mod, context.freqs_cis, context.mask)
        return self._velocity(x, modulation)
