"""E2-TTS's flat U-Net transformer."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from f5bench.model.arch import Architecture
from f5bench.model.backbone import Backbone, Conditioning, Context
from f5bench.model.kernels import Mask, attend
from f5bench.model.layers import Attention, FeedForward, Linear, RMSNorm


class Block(nn.Module):
    def __init__(self, arch: Architecture, *, takes_skip: bool) -> None:
        super().__init__()
        self.skip = Linear(2 * arch.width, arch.width, bias=False) if takes_skip and arch.skip == "concat" else None
        self.attention_norm = RMSNorm(arch.width)
        self.attention = Attention(arch)
        self.ff_norm = RMSNorm(arch.width)
        self.ff = FeedForward(arch.width, arch.ff_factor)

    def forward(self, x: Tensor, skipped: Tensor | None, freqs_cis: Tensor, mask: Mask) -> Tensor:
        if skipped is not None:
            x = x + skipped if self.skip is None else self.skip(torch.cat([x, skipped], -1)).float()
        return self.after_attention(x, attend(self.before_attention(x, freqs_cis), mask))

    def before_attention(self, x: Tensor, freqs_cis: Tensor) -> tuple[Tensor, ...]:
        return self.attention.project_qkv(self.attention_norm(x), freqs_cis)

    def after_attention(self, x: Tensor, attn_output: Tensor) -> Tensor:
        x = x + self.attention.project_out(attn_output)
        return x + self.ff(self.ff_norm(x))


class UNetT(Backbone):
    """The time embedding is an extra token in front of the frames."""

    def __init__(self, arch: Architecture, vocabulary_size: int) -> None:
        super().__init__(arch, vocabulary_size)
        self.blocks = nn.ModuleList(Block(arch, takes_skip=index >= arch.depth // 2) for index in range(arch.depth))
        self.last_norm = RMSNorm(arch.width)

    def modulation(self, times: Tensor) -> Tensor:
        return self.time(times)[:, None]

    def context(self, cond: Conditioning) -> Context:
        context = super().context(cond)
        mask = None if context.frame_mask is None else F.pad(context.frame_mask, (1, 0), value=True)
        return replace(context, freqs_cis=self.rotary.freqs_cis(1 + cond.mel.shape[1]), mask=mask)

    def forward(self, x: Tensor, modulation: Tensor, context: Context) -> Tensor:
        x = torch.cat([modulation.expand(len(x), -1, -1), self._embed(x, context)], 1)
        skips: list[Tensor] = []
        for index, block in enumerate(self.blocks):
            is_first_half = index < self.arch.depth // 2
            skipped = skips.pop() if skips and not is_first_half else None
            if is_first_half and self.arch.skip != "none":
                skips.append(x)
            x = self._run_block(block, x, skipped, context.freqs_cis, context.mask)
        return self.output(self.last_norm(x[:, 1:]))
