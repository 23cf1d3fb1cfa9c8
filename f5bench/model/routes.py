"""Chooses the fastest route (set of speed-ups) that gives the same result as the plain route on this GPU."""

import logging
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from f5bench.core import Sampling, devices
from f5bench.model import flow
from f5bench.model.backbone import Backbone, Conditioning
from f5bench.model.compiling import CompileError
from f5bench.model.flow import PLAIN, Route
from f5bench.model.precision import DTYPES

log = logging.getLogger(__name__)

_TRIAL_FRAMES = (200, 50)  # much more padding than in a real batch, so that attention to padding is noticed
_FRAMES_PER_TOKEN = 5
# The tolerance is this many times the change in the plain result when its noise is perturbed by a rounding error.
_MARGIN = 5
_MIN_TOLERANCE, _MAX_TOLERANCE = 1e-4, 0.1
_FLASH_CAPABILITY = (8, 0)


class RouteSelector:
    """Tests each route once for a loaded network, and remembers the result."""

    def __init__(self, network: Backbone, device: torch.device, precision: str) -> None:
        self._network, self._device, self._precision = network, device, precision
        self._passed = {PLAIN: True}

    def fastest(self, *, compiled: bool, graphs: bool, must_compile: bool) -> Route:
        """Add each speed-up in turn, and keep those that pass. With `must_compile`, a compiler's failure is raised."""
        if self._device.type != "cuda":
            return Route(compiled=compiled)
        has_flash = self._precision != "fp32" and torch.cuda.get_device_capability(self._device) >= _FLASH_CAPABILITY
        route = PLAIN
        for name, wanted in {"packed": has_flash, "compiled": compiled, "graphs": compiled and graphs}.items():
            faster = replace(route, **{name: wanted})
            if faster not in self._passed:
                self._passed[faster] = self._passes(faster, must_compile)
            if self._passed[faster]:
                route = faster
        return route

    def _passes(self, route: Route, must_compile: bool) -> bool:
        expected, tolerance = self._reference
        try:
            error = _worst_error(self._trial(route), expected)
        except Exception as failure:  # a kernel, a compiler or a driver may raise anything
            if must_compile and isinstance(failure, CompileError):
                raise
            reason = " ".join(str(failure).split())[:300]
        else:
            if error <= tolerance:
                return True
            reason = f"its result differs from the plain route's by {error:.2%}, and {tolerance:.2%} is allowed"
        log.warning("a slower route is taken on %s, since this one (%s) failed: %s", self._device, route, reason)
        return False

    @cached_property
    def _reference(self) -> tuple[list[Tensor], float]:
        """The plain route's result, and the relative error that rounding can explain."""
        expected = self._trial(PLAIN)
        perturbed = self._trial(PLAIN, 1 + torch.finfo(DTYPES[self._precision]).eps / 8)
        return expected, min(max(_MARGIN * _worst_error(perturbed, expected), _MIN_TOLERANCE), _MAX_TOLERANCE)

    def _trial(self, route: Route, noise_scale: float = 1.0) -> list[Tensor]:
        """Sample a small random batch, and return each item's mel minus its noise."""
        arch, seeded = self._network.arch, torch.Generator().manual_seed(0)
        tokens = self._network.text.embedding.num_embeddings
        ids = [torch.randint(1, tokens, (size // _FRAMES_PER_TOKEN,), generator=seeded) for size in _TRIAL_FRAMES]
        durations = [torch.full(item.shape, float(_FRAMES_PER_TOKEN)) for item in ids if arch.durations]
        cond = Conditioning.collate([torch.zeros(size, arch.mel.bands) for size in _TRIAL_FRAMES], ids, durations)
        noise = noise_scale * torch.randn(cond.mel.shape, generator=seeded).to(self._device)
        sampling = Sampling(nfe=flow.MIN_GRAPH_REPLAYS, cfg=1)
        with devices.true_fp32():
            moved = flow.sample(self._network, cond.to(self._device), noise, sampling, route) - noise
        return [item[:size] for item, size in zip(moved.cpu(), _TRIAL_FRAMES, strict=True)]


def _worst_error(found: list[Tensor], expected: list[Tensor]) -> float:
    """The largest relative error of any item. It is NaN if any value is NaN."""
    return float(torch.stack([(a - b).norm() / b.norm() for a, b in zip(found, expected, strict=True)]).max())
