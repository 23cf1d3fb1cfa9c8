"""Conditional flow matching: sampling and the loss."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from f5bench.core import Sampling
from f5bench.model import compiling, solvers
from f5bench.model.backbone import Backbone, Conditioning
from f5bench.model.kernels import Packing

# A CUDA graph saves only the launching of kernels, and recording it costs a few steps. So it is for a small batch,
# whose kernels end sooner than the next can be launched, and for a solve of enough evaluations.
_MAX_GRAPH_FRAMES = 4096
MIN_GRAPH_REPLAYS = 8


@dataclass(frozen=True)
class Route:
    """How a solve is computed. Routes differ by rounding alone."""

    packed: bool = False
    compiled: bool = False
    graphs: bool = False

    def __str__(self) -> str:
        used = {"packed attention": self.packed, "compiled": self.compiled, "CUDA graphs": self.graphs}
        return ", ".join(name for name in used if used[name]) or "plain route"


PLAIN = Route()


def _with_unconditional(cond: Conditioning) -> Conditioning:
    """The batch, followed by itself with speech and text withheld."""
    return Conditioning(
        mel=torch.cat([cond.mel, torch.zeros_like(cond.mel)]),
        frames=cond.frames.repeat(2),
        ids=cond.ids.repeat(2, 1),
        has_text=torch.cat([cond.has_text, torch.zeros_like(cond.has_text)]),
        durations=None if cond.durations is None else cond.durations.repeat(2, 1),
    )


@torch.inference_mode()
def sample(network: Backbone, cond: Conditioning, noise: Tensor, sampling: Sampling, route: Route = PLAIN) -> Tensor:
    """Carry `noise`, (batch, frame, band), to mel frames, with both branches of the guidance in one pass.

    All that waits for a GPU is done before the first step.
    """
    guided = sampling.cfg > 0
    context = network.context(_with_unconditional(cond) if guided else cond)
    if route.packed and isinstance(context.mask, Tensor):
        context = replace(context, mask=Packing.from_mask(context.mask))
    times = solvers.evaluation_times(sampling)
    modulations = dict(zip(times, network.modulation(torch.tensor(times, device=noise.device)).split(1), strict=True))
    step: compiling.Step = partial(network, context=context)

    def velocity(x: Tensor, t: float) -> Tensor:
        if not guided:
            return step(x, modulations[t])
        conditional, unconditional = step(x.repeat(2, 1, 1), modulations[t]).chunk(2)
        return conditional + sampling.cfg * (conditional - unconditional)

    with compiling.compiled(network) if route.compiled else nullcontext():
        rows, frames, _ = context.cond_embed.shape
        if route.graphs and rows * frames <= _MAX_GRAPH_FRAMES and len(times) >= MIN_GRAPH_REPLAYS:
            step = compiling.GraphedStep(step, noise.repeat(1 + guided, 1, 1), modulations[0])
        return solvers.integrate(velocity, noise, sampling)


def loss(
    network: Backbone, clips: Conditioning, infill_mask: Tensor, has_prompt: Tensor, noise: Tensor, times: Tensor
) -> Tensor:
    """Mean squared error of the velocity over the `infill_mask` frames of `clips`.

    The other frames are shown to the network, for the items that `has_prompt` marks.
    """
    shown = ~infill_mask & has_prompt[:, None]
    context = network.context(replace(clips, mel=clips.mel * shown[..., None]))
    velocity = network(noise.lerp(clips.mel, times[:, None, None]), network.modulation(times), context)
    errors = (velocity.float() - (clips.mel - noise)).square().mean(-1)
    return (errors * infill_mask).sum() / infill_mask.sum().clamp(min=1)
