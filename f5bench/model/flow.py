"""Conditional flow matching: sampling and the loss."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from f5bench.core import Sampling
from f5bench.model import compiling, solvers
from f5bench.model.backbone import Backbone, Given
from f5bench.model.kernels import Packing

# A CUDA graph saves only the launching of kernels, and recording it costs a few steps. So it is for a small batch,
# whose kernels end sooner than the next can be launched, and for a solve of enough evaluations.
_MOST_REPLAYED_FRAMES = 4096
LEAST_REPLAYS = 8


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


def _with_unconditional(given: Given) -> Given:
    """The batch, followed by itself with speech and text withheld."""
    return Given(
        mel=torch.cat([given.mel, torch.zeros_like(given.mel)]),
        frames=given.frames.repeat(2),
        ids=given.ids.repeat(2, 1),
        has_text=torch.cat([given.has_text, torch.zeros_like(given.has_text)]),
        durations=None if given.durations is None else given.durations.repeat(2, 1),
    )


@torch.inference_mode()
def sample(network: Backbone, given: Given, noise: Tensor, sampling: Sampling, route: Route = PLAIN) -> Tensor:
    """Carry `noise`, (batch, frame, band), to mel frames, with both branches of the guidance in one pass.

    All that waits for a GPU is done before the first step.
    """
    guided = sampling.cfg > 0
    context = network.context(_with_unconditional(given) if guided else given)
    if route.packed and isinstance(context.mask, Tensor):
        context = replace(context, mask=Packing.of(context.mask))
    times = solvers.evaluation_times(sampling)
    modulations = dict(zip(times, network.modulation(torch.tensor(times, device=noise.device)).split(1), strict=True))
    step: compiling.Step = partial(network, context=context)

    def velocity(x: Tensor, t: float) -> Tensor:
        if not guided:
            return step(x, modulations[t])
        conditional, unconditional = step(x.repeat(2, 1, 1), modulations[t]).chunk(2)
        return conditional + sampling.cfg * (conditional - unconditional)

    with compiling.fused(network) if route.compiled else nullcontext():
        rows, frames, _ = context.offset.shape
        if route.graphs and rows * frames <= _MOST_REPLAYED_FRAMES and len(times) >= LEAST_REPLAYS:
            step = compiling.Replayed(step, noise.repeat(1 + guided, 1, 1), modulations[0])
        return solvers.integrate(velocity, noise, sampling)


def loss(network: Backbone, clips: Given, hidden: Tensor, has_speech: Tensor, noise: Tensor, times: Tensor) -> Tensor:
    """Mean squared error of the velocity over the `hidden` frames of `clips`.

    The other frames are shown to the network, for the items that `has_speech` marks.
    """
    shown = ~hidden & has_speech[:, None]
    context = network.context(replace(clips, mel=clips.mel * shown[..., None]))
    velocity = network(noise.lerp(clips.mel, times[:, None, None]), network.modulation(times), context)
    errors = (velocity.float() - (clips.mel - noise)).square().mean(-1)
    return (errors * hidden).sum() / hidden.sum().clamp(min=1)
