"""A checkpoint as a system."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Self

from f5bench.core import Audio, Case, InputError, Json, Sampling, audio, devices
from f5bench.core.settings.evaluation import Evaluation
from f5bench.core.settings.model import DeviceOption
from f5bench.core.settings.systems import SystemSpec
from f5bench.core.types import SystemFacts
from f5bench.model import catalog, prompting
from f5bench.model.catalog import CheckpointInfo
from f5bench.systems import vocoding
from f5bench.systems.base import BaseSystem
from f5bench.systems.runner import FRAME_BUDGETS, ModelRunner

if TYPE_CHECKING:
    from f5bench.model.synthesiser import Prompt, Utterance
    from f5bench.systems.runner import Items

LEAST_SECONDS = 3  # of prompt and target together, as in upstream's evaluation
_PROMPTS_KEPT = 1024
_UNSTATED_VERSIONS = {"pypinyin": "0.55.0", "rjieba": "0.2.2"}  # never change these: stored clips depend on them
_TRIAL_CASES = 3  # if this many in a row cannot be made, the fault is the model's and not a case's


def _int8_identity() -> Json:
    """A CPU usually has both bf16 and VNNI, or neither. The weights' bits are stated where that does not tell them."""
    bf16, vnni = devices.has_bf16(), devices.has_vnni()
    return ({"beside_int8": "bf16"} if bf16 else {}) | ({"weight_bits": 8 if vnni else 7} if vnni != bf16 else {})


def _pinyin_identity() -> Json:
    """These libraries' dictionaries decide the tokens. Keys that name no version stand for the tested ones."""
    return {name: version(name) for name, unstated in _UNSTATED_VERSIONS.items() if version(name) != unstated}


class FlowSystem(ModelRunner, BaseSystem):
    """An F5-TTS or E2-TTS checkpoint, which says the cases of a test set in batches."""

    kind = "flow"
    has_sampler = True

    def __init__(
        self, name: str, info: CheckpointInfo, vocoder: str | None, precision: str, device: str, compile: str = "auto"
    ) -> None:
        super().__init__(name, info, vocoder, precision, device, compile)
        self._prompt = lru_cache(_PROMPTS_KEPT)(self._encode_prompt)
        self._seconds = cache(audio.duration)  # some files have to be decoded to learn this
        self._rehearsed: set[Hashable] = set()

    @classmethod
    def accepts(cls, spec: SystemSpec) -> bool:
        return spec.model is not None

    @classmethod
    def downloads(cls, spec: SystemSpec, evaluation: Evaluation | None = None, *, vocoder: bool = True) -> list[str]:
        needed, model = catalog.needed_downloads(str(spec.model), spec.vocabulary, spec.arch), str(spec.model)
        if not vocoder:
            return needed
        arch = catalog.architecture(model, spec)
        return needed + vocoding.needed_downloads(vocoding.choose_vocoder(spec.vocoder, arch.mel))

    @classmethod
    def local_files(cls, spec: SystemSpec) -> list[Path]:
        return [*super().local_files(spec), *catalog.side_files(str(spec.model), spec.arch)]

    @classmethod
    def build(cls, name: str, spec: SystemSpec, evaluation: DeviceOption) -> list[Self]:
        """One system for each checkpoint of a training run, and for each kind of weights."""
        systems = []
        for model in catalog.checkpoints(str(spec.model)):
            for weights in dict.fromkeys(spec.weights) or [None]:
                info = catalog.find_asked(model, spec, weights)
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
        self._prompt.cache_clear()
        self._seconds.cache_clear()
        self._rehearsed.clear()
        super().release()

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

    def _encode_prompt(self, path: Path, text: str) -> Prompt:
        return self.synthesiser.prompt(audio.read(path), text)

    def speak_batches(
        self, batches: Iterable[Sequence[Case]], sampling: Sampling
    ) -> Iterator[list[Audio | InputError]]:
        return self.render_batches((self._read(batch, sampling) for batch in batches), sampling)

    def _read(self, cases: Sequence[Case], sampling: Sampling) -> Items:
        model = self.synthesiser

        def read(case: Case) -> Utterance | InputError:
            try:
                return model.utterance(self._prompt(case.prompt, case.prompt_text), case.text, sampling.speed)
            except InputError as error:
                return InputError(str(error))  # without its traceback, which would keep the model on the device

        return [(case.id, read(case)) for case in cases]
