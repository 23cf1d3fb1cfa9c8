"""Conditional flow matching: sampling and the loss."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from f5bench.core import Sampling
from f5bench.model import compiling, solvers
from f5bench.model.backbone import Backbone, Conditioning
from f5bench.model.kernels import Packing

# A CUDA graph saves only kernel launches, and recording costs a few steps. It helps small batches with enough steps.
_MAX_GRAPH_FRAMES = 4096
MIN_GRAPH_REPLAYS = 8


@dataclass(frozen=True)
class Route:
    """The speed-ups that sampling uses. Their results differ only by rounding."""

    packed: bool = False
    compiled: bool = False
    graphs: bool = False

    def __str__(self) -> str:
        used = {"packed attention": self.packed, "compiled": self.compiled, "CUDA graphs": self.graphs}
        return ", ".join(name for name in used if used[name]) or "plain route"


PLAIN = Route()


def _with_unconditional(cond: Conditioning) -> Conditioning:
    """Append a copy of the batch in which the audio and the text are dropped."""
    return Conditioning(
        mel=torch.cat([cond.mel, torch.zeros_like(cond.mel)]),
        frames=cond.frames.repeat(2),
        ids=cond.ids.repeat(2, 1),
        has_text=torch.cat([cond.has_text, torch.zeros_like(cond.has_text)]),
        durations=None if cond.durations is None else cond.durations.repeat(2, 1),
    )


@torch.inference_mode()
def sample(network: Backbone, cond: Conditioning, noise: Tensor, sampling: Sampling, route: Route = PLAIN) -> Tensor:
    """Solve the flow ODE with classifier-free guidance. The mathematics of a new sampler setting belongs here.

    `noise` and the returned mel are (batch, frame, band), like `cond.mel`. No solver step waits for the GPU.
    """
    guided = sampling.cfg > 0
    context = network.context(_with_unconditional(cond) if guided else cond)
    if route.packed and isinstance(context.mask, Tensor):
        context = replace(context, mask=Packing.from_mask(context.mask))
    times = solvers.evaluation_times(sampling)
    modulations = dict(zip(times, network.modulation(torch.tensor(times, device=noise.device)).split(1), strict=True))
    step: Callable[[Tensor, Tensor], Tensor] = partial(network, context=context)

    def velocity(x: Tensor, t: float) -> Tensor:
        if not guided:
            return step(x, modulations[t])
        conditional, unconditional = step(x.repeat(2, 1, 1), modulations[t]).chunk(2)
        return conditional + sampling.cfg * (conditional - unconditional)

    with compiling.compiled(network) if route.compiled else nullcontext():
        rows, frames, _ = context.cond_embed.shape
        if route.graphs and rows * frames <= _MAX_GRAPH_FRAMES and len(times) >= MIN_GRAPH_REPLAYS:
            step = compiling.GraphedStep(step, noise.repeat(2 if guided else 1, 1, 1), modulations[0])
        return solvers.integrate(velocity, noise, sampling)


def loss(network: Backbone, clips: Conditioning, mask: Tensor, has_prompt: Tensor, noise: Tensor, t: Tensor) -> Tensor:
    """The mean squared error of the velocity at the times `t`, over the (batch, frame) infill `mask`.

    The unmasked frames are the audio prompt. It is dropped where `has_prompt` is false. That and `t` are (batch,).
    """
    prompt_mask = ~mask & has_prompt[:, None]
    context = network.context(replace(clips, mel=clips.mel * prompt_mask[..., None]))
    velocity = network(noise.lerp(clips.mel, t[:, None, None]), network.modulation(t), context)
    errors = (velocity.float() - (clips.mel - noise)).square().mean(-1)
    return (errors * mask).sum() / mask.sum().clamp(min=1)
