"""Lowers the precision of the large matmuls. The residual stream, norms, RoPE and time embedding stay in fp32."""

import torch
from torch import Tensor, nn

from f5bench.core import devices
from f5bench.model.backbone import Backbone
from f5bench.model.layers import Attention, Linear

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
_ZERO_POINT = 128  # activations are unsigned bytes


def _int8_matmul(quantised: Tensor, packed: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    return torch.ops.onednn.qlinear_pointwise(
        quantised, 1.0, _ZERO_POINT, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )


# A custom operator is opaque to the compiler, which would otherwise need each layer's weights as constants.
_OPERATORS = torch.library.Library("f5bench", "DEF")
_OPERATORS.define("int8_matmul(Tensor quantised, Tensor packed, Tensor scales, Tensor zeros) -> Tensor")
_OPERATORS.impl("int8_matmul", _int8_matmul, "CompositeExplicitAutograd")
_OPERATORS.impl("int8_matmul", lambda x, _, scales, __: scales.new_empty(*x.shape[:-1], len(scales)), "Meta")


class Int8Linear(nn.Module):
    """Dynamic int8 quantisation, with a scale for each weight row and input position. No item affects another."""

    def __init__(self, layer: Linear) -> None:
        super().__init__()
        # Without VNNI, pairs of products are summed in 16 bits. Weights of 7 bits prevent an overflow.
        levels = 127 if devices.has_vnni() else 63
        weight = layer.weight.detach()
        self.scales = weight.abs().amax(1).clamp(min=1e-12) / levels
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.scales[:, None]).round().to(torch.int8), None)
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach()

    def multiply(self, quantised: Tensor) -> Tensor:
        return torch.ops.f5bench.int8_matmul(quantised, self.packed, self.scales, self.zeros)

    def forward(self, x: Tensor) -> Tensor:
        x = x.float()
        scale = x.abs().amax(-1, keepdim=True) * (1 / 127) + 1e-14
        quantised = torch.addcmul(x.new_tensor(_ZERO_POINT + 0.5), x, 1 / scale).to(torch.uint8)
        y = self.multiply(quantised)
        return torch.addcmul(self.bias, y, scale, out=y)


def convert(network: Backbone, precision: str) -> None:
    """Convert `network` in place. With int8, attention and position convolutions use bf16 if the CPU has it."""
    if precision == "fp32":
        return
    dtype = DTYPES.get(precision) or (torch.bfloat16 if devices.has_bf16() else torch.float32)
    network.positions.to(dtype)
    for parent in list(network.modules()):
        if isinstance(parent, Attention):
            parent.dtype = dtype
        for name, layer in parent.named_children():
            if isinstance(layer, Linear):
                setattr(parent, name, Int8Linear(layer) if precision == "int8" else layer.to(dtype))
