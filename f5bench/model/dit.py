"""F5-TTS's diffusion transformer (DiT), with adaLN-zero blocks."""

import torch
from torch import Tensor, nn

from f5bench.model.arch import Architecture
from f5bench.model.backbone import Backbone, Context
from f5bench.model.kernels import Mask, attend
from f5bench.model.layers import Attention, FeedForward, Modulation, modulated_norm

BLOCK_MODULATIONS = 6  # shift, scale and gate, for attention and then for the feed-forward layer


class Block(nn.Module):
    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.modulation = Modulation(arch.width, BLOCK_MODULATIONS)
        self.attention = Attention(arch)
        self.ff = FeedForward(arch.width, arch.ff_factor)

    def forward(self, x: Tensor, modulation: Tensor, freqs_cis: Tensor, mask: Mask) -> Tensor:
        return self.after_attention(x, attend(self.before_attention(x, modulation, freqs_cis), mask), modulation)

    def before_attention(self, x: Tensor, modulation: Tensor, freqs_cis: Tensor) -> tuple[Tensor, ...]:
        return self.attention.project_qkv(modulated_norm(x, modulation[:, 0], modulation[:, 1]), freqs_cis)

    def after_attention(self, x: Tensor, attn_output: Tensor, modulation: Tensor) -> Tensor:
        _, _, gate, shift, scale, ff_gate = modulation.unbind(1)
        x = torch.addcmul(x, gate, self.attention.project_out(attn_output))
        return torch.addcmul(x, ff_gate, self.ff(modulated_norm(x, shift, scale)))


class DiT(Backbone):
    def __init__(self, arch: Architecture, vocabulary_size: int) -> None:
        super().__init__(arch, vocabulary_size)
        self.last_modulation = Modulation(arch.width, 2)
        self.blocks = nn.ModuleList(self._make_block(index) for index in range(arch.depth))
        self.long_skip = nn.Linear(2 * arch.width, arch.width, bias=False) if arch.long_skip else None
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def _make_block(self, index: int) -> nn.Module:
        return Block(self.arch)

    def modulation(self, times: Tensor) -> Tensor:
        """(time, vector, 1, channel): the last layer's scale and shift, then the adaLN vectors of each block."""
        time = self.time(times)
        return torch.cat([layer(time) for layer in self.modules() if isinstance(layer, Modulation)], 1)

    def _velocity(self, x: Tensor, modulation: Tensor) -> Tensor:
        return self.output(modulated_norm(x, shift=modulation[:, 1], scale=modulation[:, 0]))

    def forward(self, x: Tensor, modulation: Tensor, context: Context) -> Tensor:
        x = embedded = self._embed(x, context)
        for block, mod in zip(self.blocks, modulation[:, 2:].split(BLOCK_MODULATIONS, 1), strict=True):
            x = self._run_block(block, x, mod, context.freqs_cis, context.mask)
        if self.long_skip is not None:
            x = self.long_skip(torch.cat([x, embedded], -1)).float()
        return self._velocity(x, modulation)
