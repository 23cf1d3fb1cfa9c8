"""A checkpoint as a system."""

from __future__ import annotations

import logging
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from f5bench.core import Audio, Case, InputError, Json, Sampling, audio, devices, refuse
from f5bench.core.settings.evaluation import DeviceOption, Evaluation, SystemSpec
from f5bench.core.types import SystemFacts
from f5bench.model import catalog, prompting
from f5bench.model.arch import ARCHITECTURES
from f5bench.model.catalog import CheckpointInfo
from f5bench.model.text import TOKENISERS
from f5bench.systems import vocoding
from f5bench.systems.base import BaseSystem

if TYPE_CHECKING:
    import torch

    from f5bench.model.synthesiser import Prompt, Synthesiser, Utterance
    from f5bench.model.vocoders import Vocoder

    Items = Sequence[tuple[str, Utterance | InputError]]  # each with the key that seeds its noise

log = logging.getLogger(__name__)

LEAST_SECONDS = 3  # of prompt and target together, as in upstream's evaluation
FRAME_BUDGETS = {"cpu": 1536, "cuda": 16_384}  # padded frames in a batch
_LEAST_FILL = 0.9  # an item shorter than this share of its batch's longest starts a new batch
_PROMPTS_KEPT = 1024
_UNSTATED_VERSIONS = {"pypinyin": "0.55.0", "rjieba": "0.2.2"}  # never change these: stored clips depend on them
_TRIAL_CASES = 3  # if this many in a row cannot be made, the fault is the model's and not a case's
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


def _int8_identity() -> Json:
    """A CPU usually has both bf16 and VNNI, or neither. The weights' bits are stated where that does not tell them."""
    bf16, vnni = devices.has_bf16(), devices.has_vnni()
    return ({"beside_int8": "bf16"} if bf16 else {}) | ({"weight_bits": 8 if vnni else 7} if vnni != bf16 else {})


def _pinyin_identity() -> Json:
    """These libraries' dictionaries decide the tokens. Keys that name no version stand for the tested ones."""
    return {name: version(name) for name, unstated in _UNSTATED_VERSIONS.items() if version(name) != unstated}


class FlowSystem(BaseSystem):
    """A checkpoint with its vocoder, on a device and at a precision."""

    kind = "flow"
    has_sampler = True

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
        self._prompt = lru_cache(_PROMPTS_KEPT)(self._encode_prompt)
        self._seconds = cache(audio.duration)  # some files have to be decoded to learn this
        self._rehearsed: set[Hashable] = set()

    @classmethod
    def accepts(cls, spec: SystemSpec) -> bool:
        return spec.model is not None

    @classmethod
    def downloads(cls, spec: SystemSpec, evaluation: Evaluation | None = None, *, vocoder: bool = True) -> list[str]:
        needed, model = catalog.needed_downloads(str(spec.model), spec.vocabulary), str(spec.model)
        if not vocoder:
            return needed
        named = spec.arch or model
        arch = ARCHITECTURES.get(named) or catalog.find(model, spec.arch, spec.vocabulary).arch
        return needed + vocoding.needed_downloads(vocoding.choose_vocoder(spec.vocoder, arch.mel))

    @classmethod
    def build(cls, name: str, spec: SystemSpec, evaluation: DeviceOption) -> list[Self]:
        """One system for each checkpoint of a training run, and for each kind of weights."""
        systems = []
        for model in catalog.checkpoints(str(spec.model)):
            for weights in dict.fromkeys(spec.weights) or [None]:
                info = catalog.find(model, spec.arch, spec.vocabulary, weights)
                label = name + ("" if model == spec.model else f"@{info.update}") + (f" {weights}" if weights else "")
                systems.append(cls(label, info, spec.vocoder, spec.precision, evaluation.device, spec.compile))
        return systems

    @classmethod
    def facts_of(cls, identity: Json, published: str | None) -> SystemFacts:
        vocoder = identity["vocoder"]["name"]
        return SystemFacts(
            independent_seeds=True,
            precision=identity["precision"],
            weights=identity["weights"],
            update=identity["update"],
            vocoder=vocoder,
            predicts_durations=identity["arch"]["durations"],
            published=published if (vocoder, identity["weights"]) == ("vocos", "ema") else None,
        )

    @property
    def published(self) -> str | None:
        return self.info.published

    @cached_property
    def device(self) -> torch.device:
        return devices.device(self._device)

    @cached_property
    def model_identity(self) -> Json:
        return {
            "kind": self.kind,
            **self.info.identity,
            "precision": self.precision,
            "device": self._kind,
            "frame_budget": FRAME_BUDGETS[self._kind],
            "numerics": vocoding.NUMERICS_REVISION,
            **(_int8_identity() if self.precision == "int8" else {}),
            **(_pinyin_identity() if self.info.arch.tokeniser == "pinyin" else {}),
        }

    @cached_property
    def identity(self) -> Json:
        return {**self.model_identity, "vocoder": vocoding.vocoder_identity(self.vocoder_name)}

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

    def get_ready(
        self, cases: Sequence[Case], sampling: Sampling, batches: Sequence[Sequence[Case]] | None = None
    ) -> None:
        """Start each setting alike, with a warm model and no prompt encoded, so that their times compare.

        `cases` are the whole run's. `batches` are those that this process will speak, if it will not speak them all.
        """
        frames = self._frames(cases, sampling)

        def speak(step: Sampling) -> None:
            self._try(sorted(frames, key=frames.__getitem__)[:_TRIAL_CASES], step)
            if self._kind == "cuda":
                self._rehearse(self.plan(cases, sampling) if batches is None else batches, step)

        # Recording a CUDA graph empties PyTorch's memory cache and stops the vocoder, which large batches never repay.
        self.warm_up(speak, sum(frames.values()), sampling, graphs=False)
        self._prompt.cache_clear()

    def _try(self, cases: Sequence[Case], step: Sampling) -> None:
        errors = []
        for case in cases:
            [[outcome]] = self.speak_batches([[case]], step)
            if isinstance(outcome, Audio):
                return
            errors.append(outcome)
        if errors:
            raise errors[0]

    def _rehearse(self, batches: Sequence[Sequence[Case]], step: Sampling) -> None:
        """Take one step of each new batch. A GPU pays once for a shape: in plans, in compiles and in memory."""
        keyed = {(tuple(batch), step.speed, step.cfg > 0, self.synthesiser.route): batch for batch in batches}
        for _ in self.speak_batches([batch for key, batch in keyed.items() if key not in self._rehearsed], step):
            pass
        self._rehearsed.update(keyed)

    def release(self) -> None:
        """Free the device. The networks are loaded again when they are next needed."""
        self._prompt.cache_clear()
        self._seconds.cache_clear()
        self._rehearsed.clear()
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

    def warn_about(self, cases: Sequence[Case]) -> None:
        self.check_text((case.id, text) for case in cases for text in (str(case.prompt_text), case.text))

    def problems(self, cases: Sequence[Case], sampling: Sampling) -> dict[str, str]:
        """By case id, the reason that a case cannot be said."""
        return {case.id: reason for case in cases if (reason := self._problem(case, sampling))}

    def _problem(self, case: Case, sampling: Sampling) -> str | None:
        spec = self.info.arch.mel
        if case.prompt_audio is None:
            return "it has no prompt audio, which synthesis needs"
        if not case.prompt_text:
            return f"{self.name} needs the text of each prompt, and this one has none"
        for text in (case.prompt_text, case.text):
            if self._is_unreadable(self._tokens(text)):
                return f"the vocabulary of {self.name} lacks most of the text {text[:40]!r}"
        try:
            if self._seconds(case.prompt) * spec.rate <= spec.fft:
                return f"its prompt {case.prompt} is too short to hold speech"
            frames = self._frames([case], sampling)[case]
        except InputError as error:
            return str(error)
        least, most = (seconds * spec.rate // spec.hop for seconds in (LEAST_SECONDS, case.most_seconds))
        if not least <= frames <= most:
            limits = f"from {LEAST_SECONDS} to {case.most_seconds} s"
            return f"prompt and target together must last {limits}, not {frames / spec.frames_per_second:.1f} s"
        return None

    def plan(self, cases: Sequence[Case], sampling: Sampling) -> list[Sequence[Case]]:
        """Batches of `cases`, which must have no `problems`."""
        by_id, frames = {case.id: case for case in cases}, self._frames(cases, sampling)
        return [[by_id[key] for key in batch] for batch in self.batches({case.id: frames[case] for case in cases})]

    def _frames(self, cases: Sequence[Case], sampling: Sampling) -> dict[Case, int]:
        prompts = {case.prompt for case in cases}
        known = {path: prompting.mel_frames(self._seconds(path), self.info.arch.mel) for path in prompts}
        return {
            case: prompting.total_frames(known[case.prompt], str(case.prompt_text), case.text, sampling.speed)
            for case in cases
        }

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

    def _encode_prompt(self, path: Path, text: str) -> Prompt:
        return self.synthesiser.prompt(audio.read(path), text)

    def speak(self, cases: Sequence[Case], sampling: Sampling) -> list[Audio]:
        return self._clips(self._read(cases, sampling), sampling)

    def render(self, items: Mapping[str, Utterance], sampling: Sampling) -> list[Audio]:
        """Each item's key seeds its noise."""
        return self._clips(list(items.items()), sampling)

    def _clips(self, items: Items, sampling: Sampling) -> list[Audio]:
        clips = []
        for outcome in map(self._vocode, self._solve(items, sampling)):
            if isinstance(outcome, InputError):
                raise outcome
            clips.append(outcome)
        return clips

    def speak_batches(
        self, batches: Iterable[Sequence[Case]], sampling: Sampling
    ) -> Iterator[list[Audio | InputError]]:
        """One list for each batch, in order. A case that cannot be made has its error in its place."""
        if self._kind == "cuda":
            return self._overlapped(batches, sampling)
        return (list(map(self._vocode, self._solve(self._read(batch, sampling), sampling))) for batch in batches)

    def _overlapped(self, batches: Iterable[Sequence[Case]], sampling: Sampling) -> Iterator[list[Audio | InputError]]:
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
                for batch in batches:
                    with beside():
                        items = self._read(batch, sampling)
                    solves.append(self._solver.submit(self._solve, items, sampling))
                    if len(solves) > 1:
                        yield finish()
                if solves:
                    yield finish()
            finally:
                wait([solve for solve in solves if not solve.cancel()])

    def _read(self, cases: Sequence[Case], sampling: Sampling) -> Items:
        model = self.synthesiser

        def read(case: Case) -> Utterance | InputError:
            try:
                return model.utterance(self._prompt(case.prompt, case.prompt_text), case.text, sampling.speed)
            except InputError as error:
                return InputError(str(error))  # without its traceback, which would keep the model on the device

        return [(case.id, read(case)) for case in cases]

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
