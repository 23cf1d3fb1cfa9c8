"""A checkpoint on a device: loading it, choosing its route, and turning utterances into clips."""

from __future__ import annotations

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from f5bench.core import Audio, InputError, Sampling, devices, refuse
from f5bench.model.catalog import CheckpointInfo
from f5bench.model.text import TOKENISERS
from f5bench.systems import vocoding

if TYPE_CHECKING:
    import torch

    from f5bench.model.synthesiser import Synthesiser, Utterance
    from f5bench.model.vocoders import Vocoder

    Items = Sequence[tuple[str, Utterance | InputError]]  # each with the key that seeds its noise

log = logging.getLogger(__name__)

FRAME_BUDGETS = {"cpu": 1536, "cuda": 16_384}  # padded frames in a batch
_LEAST_FILL = 0.9  # an item shorter than this share of its batch's longest starts a new batch
# Values that pass between blocks in a run. This many repay a first compile: for a Base model at 32 steps, four
# utterances on a CPU (measured) and about 300 on a GPU (estimated).
_WORTH_COMPILING = {"cpu": 5e9, "cuda": 5e11}
_LEAST_COMPILED_WIDTH = 512  # a narrower block takes as long to call as compiling saves


@dataclass(frozen=True)
class Mel:
    """Generated frames, on the host."""

    key: str
    frames: torch.Tensor
    gain: float


class ModelRunner:
    """A checkpoint with its vocoder, on a device and at a precision. Nothing is loaded until it is needed."""

    def __init__(
        self, name: str, info: CheckpointInfo, vocoder: str | None, precision: str, device: str, compile: str = "auto"
    ) -> None:
        self.name, self.info, self.compile = name, info, compile
        self.vocoder_name = vocoding.choose_vocoder(vocoder, info.arch.mel)
        self._device = devices.choose(device)
        self._kind = self._device.partition(":")[0]
        if (precision, self._kind, info.arch.mel.style) == ("auto", "cuda", "bigvgan"):
            precision = "fp32"  # as upstream evaluates this variant
        self.precision = devices.precision(precision, self._kind)

    @cached_property
    def device(self) -> torch.device:
        return devices.device(self._device)

    @cached_property
    def synthesiser(self) -> Synthesiser:
        from f5bench.model import checkpoint
        from f5bench.model.synthesiser import Synthesiser

        loaded = checkpoint.load(self.info)
        log.info(
            "%s: %s weights (layout: %s), %s on %s",
            self.name,
            self.info.weights,
            loaded.layout,
            self.precision,
            self.device,
        )
        model = Synthesiser(loaded.network, self.info.vocabulary, self.device, self.precision)
        model.choose_route(compiled=self.compile == "always", must_compile=True)
        return model

    @cached_property
    def vocoder(self) -> Vocoder:
        return vocoding.load_vocoder(self.vocoder_name, self.info.arch.mel, str(self.device))

    @cached_property
    def _solver(self) -> ThreadPoolExecutor:
        """The thread that keeps a GPU busy. It lives as long as the model, since cuDNN's plans belong to a thread."""
        import torch

        return ThreadPoolExecutor(1, "solver", torch.cuda.set_device, (self.device,))

    @property
    def machine(self) -> str:
        """What its times were taken on, and by which route."""
        route = self.synthesiser.route
        return devices.describe(self.device) + (f", {route}" if self._kind == "cuda" or route.compiled else "")

    def warm_up(
        self, speak: Callable[[Sampling], object], frames: int, sampling: Sampling, *, graphs: bool = True
    ) -> None:
        """Choose the route, compiled if a run of `frames` repays that, and take a step by `speak`.

        Compiling changes the rounding. So `frames` are those of the whole run, however much of it is done already.
        """
        from f5bench.model.compiling import CompileError

        arch, passes = self.info.arch, sampling.evaluations * (2 if sampling.cfg else 1)
        gains = (self._kind == "cuda" or self.precision != "fp32") and arch.width >= _LEAST_COMPILED_WIDTH
        is_long = frames * passes * arch.width * arch.depth >= _WORTH_COMPILING[self._kind]
        repays, always = self.compile == "auto" and gains and is_long, self.compile == "always"
        self.synthesiser.choose_route(compiled=repays or always, graphs=graphs, must_compile=always)
        step = replace(sampling, nfe=1, solver="euler", schedule="uniform")
        try:
            speak(step)
        except CompileError as error:
            if not repays:
                raise
            log.warning("%s; it runs as it is, a little slower", error)
            self.compile = "never"
            self.synthesiser.choose_route(compiled=False)
            speak(step)

    def release(self) -> None:
        """Free the device. The networks are loaded again when they are next needed."""
        if solver := vars(self).pop("_solver", None):
            solver.shutdown(cancel_futures=True)
        if loaded := vars(self).keys() & {"synthesiser", "vocoder"}:
            for name in loaded:
                delattr(self, name)
            devices.free_memory()

    def _tokens(self, text: str) -> list[str]:
        return [token for token in TOKENISERS[self.info.arch.tokeniser](text) if token not in " ,"]

    def _is_unreadable(self, tokens: Sequence[str]) -> bool:
        return len(self.info.vocabulary.unknown(tokens)) > len(tokens) / 2

    def check_text(self, texts: Iterable[tuple[str, str]]) -> None:
        """`texts` each come with the id of their case, if they have one."""
        read = [(f"{name}: {text[:40]}" if name else text[:40], self._tokens(text)) for name, text in texts]
        unreadable = [label for label, tokens in read if self._is_unreadable(tokens)]
        refuse(f"the vocabulary of {self.name} lacks most of these texts", unreadable)
        every = [token for _, tokens in read for token in tokens]
        if unknown := Counter(self.info.vocabulary.unknown(every)):
            listed = " ".join(repr(token) for token, _ in unknown.most_common(10))
            message = "%s reads %d of %d tokens as spaces, since its vocabulary lacks %s"
            log.warning(message, self.name, unknown.total(), len(every), listed)

    def batches(self, frames: dict[str, int]) -> list[list[str]]:
        """Keys in batches of like length, longest first so that a lack of memory shows at once."""
        batches: list[list[str]] = []
        for key in sorted(frames, key=lambda key: (-frames[key], key)):
            longest = frames[batches[-1][0]] if batches else 0
            fits = bool(batches) and (len(batches[-1]) + 1) * longest <= FRAME_BUDGETS[self._kind]
            if fits and frames[key] >= _LEAST_FILL * longest:
                batches[-1].append(key)
            else:
                batches.append([key])
        return batches

    def render(self, items: Mapping[str, Utterance], sampling: Sampling) -> list[Audio]:
        """One clip for each utterance, whose key seeds its noise. A failure is raised."""
        clips = []
        for outcome in map(self._vocode, self._solve(list(items.items()), sampling)):
            if isinstance(outcome, InputError):
                raise outcome
            clips.append(outcome)
        return clips

    def render_batches(self, batches: Iterable[Items], sampling: Sampling) -> Iterator[list[Audio | InputError]]:
        """One list for each batch, in order. An utterance that cannot be made has its error in its place."""
        if self._kind == "cuda":
            return self._overlapped(iter(batches), sampling)
        return (list(map(self._vocode, self._solve(items, sampling))) for items in batches)

    def _overlapped(self, batches: Iterator[Items], sampling: Sampling) -> Iterator[list[Audio | InputError]]:
        """While another thread solves a batch, this one vocodes the batch before it and reads the one after it."""
        import torch

        from f5bench.model.compiling import side_stream

        _ = self.synthesiser, self.vocoder  # loaded before two threads ask for them
        beside = partial(torch.cuda.stream, side_stream(self.device))
        solves: deque[Future[list[Mel | InputError]]] = deque()

        def finish() -> list[Audio | InputError]:
            mels = solves.popleft().result()
            with beside():
                clips = list(map(self._vocode, mels))
            # What did not fit beside a solve is tried again between two solves.
            return [
                clip if isinstance(clip, Audio) else self._solver.submit(self._vocode, mel).result()
                for clip, mel in zip(clips, mels, strict=True)
            ]

        with devices.true_fp32():  # the setting is global, so neither thread may restore it while the other works
            try:
                while True:
                    with beside():
                        items = next(batches, None)
                    if items is None:
                        break
                    solves.append(self._solver.submit(self._solve, items, sampling))
                    if len(solves) > 1:
                        yield finish()
                if solves:
                    yield finish()
            finally:
                wait([solve for solve in solves if not solve.cancel()])

    def _solve(self, items: Items, sampling: Sampling) -> list[Mel | InputError]:
        mels = self._generate([(key, item) for key, item in items if not isinstance(item, InputError)], sampling)
        return [item if isinstance(item, InputError) else mels.pop(0) for _, item in items]

    def _generate(self, items: Sequence[tuple[str, Utterance]], sampling: Sampling) -> list[Mel | InputError]:
        """A batch that does not fit the GPU is halved until it does."""
        if not items:
            return []
        model = self.synthesiser
        try:
            noises = [model.noise(item, sampling.seed, key) for key, item in items]
            mels = [frames.cpu() for frames in model.generate([item for _, item in items], noises, sampling)]
            return [
                Mel(key, frames, item.prompt.gain) if frames.isfinite().all() else self._not_finite(key)
                for frames, (key, item) in zip(mels, items, strict=True)
            ]
        except RuntimeError as error:
            if not devices.is_out_of_memory(error):
                raise
            if len(items) == 1:
                return [self._too_large(items[0][0])]
        half = len(items) // 2  # here, where the failed attempt's tensors are free again
        return self._generate(items[:half], sampling) + self._generate(items[half:], sampling)

    def _vocode(self, mel: Mel | InputError) -> Audio | InputError:
        if isinstance(mel, InputError):
            return mel
        try:
            clip = self.vocoder(mel.frames, mel.gain)
        except RuntimeError as error:
            if not devices.is_out_of_memory(error):
                raise
            return self._too_large(mel.key)
        return clip if np.isfinite(clip.samples).all() else self._not_finite(mel.key)

    def _too_large(self, key: str) -> InputError:
        return InputError(f"{self.device} has too little memory for {self.name} to say {key}")

    def _not_finite(self, key: str) -> InputError:
        remedy = "" if self.precision == "fp32" else "; try --precision fp32"
        return InputError(f"{self.name} gave NaN for {key} at precision {self.precision}{remedy}")

    def check_finite(self, key: str, frames: torch.Tensor) -> None:
        if not frames.isfinite().all():
            raise self._not_finite(key)
