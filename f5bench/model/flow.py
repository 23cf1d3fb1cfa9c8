"""Conditional flow matching: the solver and the loss."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torchdiffeq import odeint

from f5bench.core import Sampling
from f5bench.model import compiling
from f5bench.model.backbone import Backbone, Given


def integrate(field: Callable[[Tensor, Tensor], Tensor], start: Tensor, sampling: Sampling) -> Tensor:
    """The state at time 1. Asking for the two ends alone keeps the steps between them out of memory."""
    grid = torch.tensor(sampling.grid, dtype=torch.float32, device=start.device)
    options = {"grid_constructor": lambda *_: grid}
    return odeint(field, start, grid[[0, -1]], method=sampling.solver, options=options)[-1]


def evaluation_times(sampling: Sampling) -> Tensor:
    """The times at which the solver will ask for the velocity, in order."""
    times = []

    def note(time: Tensor, state: Tensor) -> Tensor:
        times.append(time)
        return state

    integrate(note, torch.zeros(()), sampling)
    return torch.stack(times)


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
def sample(network: Backbone, given: Given, noise: Tensor, sampling: Sampling, *, compiled: bool = False) -> Tensor:
    """Carry `noise` to mel frames, with both branches of the guidance in one pass."""
    guided = sampling.cfg > 0
    context = network.context(_with_unconditional(given) if guided else given)
    modulations = iter(network.modulation(evaluation_times(sampling).to(noise.device)).split(1))
    step: compiling.Step = partial(network, context=context)
    if compiled and noise.is_cuda:
        step = compiling.Replayed(step)

    def velocity(_: Tensor, x: Tensor) -> Tensor:
        if not guided:
            return step(x, next(modulations))
        conditional, unconditional = step(x.repeat(2, 1, 1), next(modulations)).chunk(2)
        return conditional + sampling.cfg * (conditional - unconditional)

    with compiling.fused(network) if compiled else nullcontext():
        return integrate(velocity, noise, sampling)


def loss(network: Backbone, clips: Given, hidden: Tensor, has_speech: Tensor, noise: Tensor, times: Tensor) -> Tensor:
    """Mean squared error of the velocity over the `hidden` frames of `clips`.

    The other frames are shown to the network, for the items that `has_speech` marks.
    """
    shown = ~hidden & has_speech[:, None]
    context = network.context(replace(clips, mel=clips.mel * shown[..., None]))
    velocity = network(noise.lerp(clips.mel, times[:, None, None]), network.modulation(times), context)
    errors = (velocity.float() - (clips.mel - noise)).square().mean(-1)
    return (errors * hidden).sum() / hidden.sum().clamp(min=1)
