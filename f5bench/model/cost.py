"""Counts the parameters and FLOPs of an architecture, without any weights."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from f5bench.model import checkpoint
from f5bench.model.arch import Architecture
from f5bench.model.backbone import Context
from f5bench.model.prompting import CHARACTERS_PER_SECOND


def parameters(arch: Architecture, vocabulary_size: int) -> int:
    with torch.device("meta"):
        return sum(weight.numel() for weight in checkpoint.build(arch, vocabulary_size).parameters())


def evaluation_flops(arch: Architecture, seconds: float) -> int:
    """The matmul FLOPs of one forward pass over `seconds` of audio. A step with guidance takes two passes."""
    frames, tokens = round(seconds * arch.mel.frames_per_second), round(seconds * CHARACTERS_PER_SECOND)
    with torch.device("meta"), torch.no_grad():
        network = checkpoint.build(arch, 1)
        text = torch.empty(1, tokens, arch.width)
        freqs_cis = torch.empty(frames + (arch.backbone == "unett"), 1, arch.heads, arch.head_size // 2, 2)
        context = Context(torch.empty(1, frames, arch.width), None, freqs_cis, None, text)
        modulation = network.modulation(torch.empty(1))
        with FlopCounterMode(display=False) as counter:
            network(torch.empty(1, frames, arch.mel.bands), modulation, context)
    return int(counter.get_total_flops())
