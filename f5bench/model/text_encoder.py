"""The ConvNeXt V2 encoder of token ids."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from f5bench.model.layers import convolve

FILLER = 0


def sinusoids(positions: Tensor, width: int) -> Tensor:
    angles = positions[:, None] * (1.0 / 10_000 ** (torch.arange(0, width, 2, device=positions.device) / width))
    return torch.cat([angles.cos(), angles.sin()], -1)


class ConvNeXtBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(width, width, 7, padding=3, groups=width)
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.up = nn.Linear(width, 2 * width)
        self.response_gain = nn.Parameter(torch.zeros(1, 1, 2 * width))
        self.response_bias = nn.Parameter(torch.zeros(1, 1, 2 * width))
        self.down = nn.Linear(2 * width, width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        # The response norm sums over every position, so padding is zeroed before it as well as before the conv.
        y = F.gelu(self.up(self.norm(convolve(self.conv, x * mask)))) * mask
        response = torch.linalg.vector_norm(y, dim=1, keepdim=True)
        gain = 1 + self.response_gain * response / (response.mean(-1, keepdim=True) + 1e-6)
        return x + self.down(torch.addcmul(self.response_bias, y, gain))


class TextEncoder(nn.Module):
    def __init__(self, vocabulary_size: int, width: int, blocks: int, *, positions: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size + 1, width)
        self.blocks = nn.ModuleList(ConvNeXtBlock(width) for _ in range(blocks))
        self.positions = positions

    def forward(self, ids: Tensor, mask: Tensor, text_mask: Tensor | None = None) -> Tensor:
        """`mask` marks each item's positions. Those that `text_mask` leaves out are zeroed around every block."""
        x = self.embedding(ids)
        if self.positions:
            x = x + sinusoids(torch.arange(ids.shape[1], device=ids.device), x.shape[-1])
        keep = (mask if text_mask is None else text_mask)[..., None]
        for block in self.blocks:
            x = block(x * keep, mask[..., None]) * keep
        return x
