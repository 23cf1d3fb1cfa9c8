"""Lower the precision of a network's large products. Its state, norms, rotary angles and time stay in fp32."""

import torch
from torch import Tensor, nn

from f5bench import hardware
from f5bench.model.backbone import Backbone
from f5bench.model.layers import Product

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
_ZERO = 128  # activations are unsigned bytes


class Int8Product(nn.Module):
    """Weights rounded to bytes by output row, and inputs by position, so that no item affects another."""

    def __init__(self, layer: Product) -> None:
        super().__init__()
        # Without VNNI two products are summed in 16 bits, which holds only if the weights have seven.
        steps = 127 if hardware.cpu_has("avx512_vnni", "avx_vnni") else 63
        weight = layer.weight.detach()
        self.scales = weight.abs().amax(1).clamp(min=1e-12) / steps
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.scales[:, None]).round().to(torch.int8), None)
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach()

    def forward(self, x: Tensor) -> Tensor:
        scale = torch.maximum(x.amax(-1, keepdim=True), -x.amin(-1, keepdim=True)).clamp_(min=1e-12) / 127
        steps = torch.addcmul(x.new_tensor(_ZERO + 0.5), x, 1 / scale).to(torch.uint8)
        y: Tensor = torch.ops.onednn.qlinear_pointwise(
            steps, 1.0, _ZERO, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, y, scale, out=y)


def lower(network: Backbone, precision: str) -> None:
    if precision in DTYPES:
        network.positions.to(DTYPES[precision])
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, Product) and precision != "fp32":
                setattr(parent, name, Int8Product(layer) if precision == "int8" else layer.to(DTYPES[precision]))
