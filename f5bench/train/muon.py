"""Muon: momentum whose matrices are orthogonalised before each step.

`torch.optim.Muon` always iterates in bf16, which is ten times slower than fp32 on a CPU without bf16
instructions, and it takes no convolution kernels.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

# Each row (a, b, c) maps a singular value s to a s + b s^3 + c s^5. Together they take (0.005, 1] to about 1.
_POLYNOMIALS = ((7.2, -20.6, 15.2), (3.9, -2.9, 0.56), (3.2, -2.4, 0.5), (2.2, -1.6, 0.41))
_ADAM_UPDATE_RMS = 0.2
_MOMENTUM = 0.95


def orthogonalise(matrix: Tensor) -> Tensor:
    """Keep the singular vectors of `matrix`, and move its singular values to about one."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = matrix.T if tall else matrix
    x = x / (x.norm() * 1.01 + 1e-12)
    for a, b, c in _POLYNOMIALS:
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.T if tall else x


class Muon(torch.optim.AdamW):
    """Muon for `matrices` and AdamW for `others`. Muon's updates are scaled to AdamW's RMS, at 4/3 of `lr`."""

    def __init__(self, matrices: Sequence[Tensor], others: Sequence[Tensor], lr: float, decay: float = 0.01) -> None:
        muon_group: dict[str, Any] = {"params": matrices, "lr": lr * 4 / 3, "weight_decay": decay}
        super().__init__([muon_group, {"params": others}], lr, foreach=True)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:
                state |= {"step": torch.zeros(()), "average": torch.zeros_like(weight)}  # AdamW's loader wants a step
            state["average"].lerp_(weight.grad, 1 - _MOMENTUM)
            direction = orthogonalise(weight.grad.lerp(state["average"], _MOMENTUM).flatten(1))
            size = group["lr"] * _ADAM_UPDATE_RMS * max(direction.shape) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction.reshape(weight.shape), alpha=size)
            weight.grad = None  # so that AdamW skips it
        super().step()
