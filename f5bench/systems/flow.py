"""A checkpoint as a system."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from f5bench import audio, hardware
from f5bench.core import Audio, Case, InputError, Json, Sampling, refuse
from f5bench.model import script
from f5bench.model.card import Card
from f5bench.model.text import TOKENISERS
from f5bench.systems import vocoding

if TYPE_CHECKING:
    import torch

    from f5bench.model.synthesiser import Prompt, Synthesiser, Utterance
    from f5bench.model.vocoders import Vocoder

log = logging.getLogger(__name__)

LEAST_SECONDS = 3  # of prompt and target together, as in upstream's evaluation
FRAME_BUDGETS = {"cpu": 1536, "cuda": 16_384}  # padded frames in a batch
_LEAST_FILL = 0.9  # an item shorter than this share of its batch's longest starts a new batch
_PROMPTS_KEPT = 1024
# Values that pass between blocks in a run. This many, or four utterances of a Base model, repay a first compile.
_WORTH_COMPILING = 5e9
_LEAST_COMPILED_WIDTH = 512  # a narrower block takes as long to call as compiling saves


class FlowSystem:
    has_sampler = True

    def __init__(
        self, name: str, card: Card, vocoder: str | None, precision: str, device: str, compile: str = "auto"
    ) -> None:
        self.name, self.card, self.compile = name, card, compile
        self.vocoder_name = vocoding.choose_vocoder(vocoder, card.arch.mel)
        self._device = hardware.choose(device)
        self._kind = self._device.partition(":")[0]
        if (precision, self._kind, card.arch.mel.style) == ("auto", "cuda", "bigvgan"):
            precision = "fp32"  # as upstream evaluates this variant
        self.precision = hardware.precision(precision, self._kind)
        self._prompt = lru_cache(_PROMPTS_KEPT)(self._encode_prompt)

    @cached_property
    def device(self) -> torch.device:
        return hardware.device(self._device)

    @cached_property
    def model_identity(self) -> Json:
        return {
            "kind": "flow",
            **self.card.identity,
            "precision": self.precision,
            "device": self._kind,
            "frame_budget": FRAME_BUDGETS[self._kind],
            "numerics": vocoding.NUMERICS_REVISION,
        } | ({"beside_int8": "bf16"} if self.precision == "int8" and hardware.has_bf16() else {})

    @cached_property
    def identity(self) -> Json:
        return {**self.model_identity, "vocoder": vocoding.vocoder_identity(self.vocoder_name)}

    @cached_property
    def synthesiser(self) -> Synthesiser:
        from f5bench.model import checkpoint
        from f5bench.model.synthesiser import Synthesiser

        loaded = checkpoint.load(self.card)
        log.info(
            "%s: %s weights (layout: %s), %s on %s",
            self.name,
            self.card.weights,
            loaded.layout,
            self.precision,
            self.device,
        )
        model = Synthesiser(loaded.network, self.card.vocabulary, self.device, self.precision)
        model.compiled = self.compile == "always"
        return model

    @cached_property
    def vocoder(self) -> Vocoder:
        return vocoding.load_vocoder(self.vocoder_name, self.card.arch.mel, str(self.device))

    @property
    def machine(self) -> str:
        """What its times were taken on."""
        return hardware.describe(self.device) + ", compiled" * self.synthesiser.compiled

    def warm_up(self, speak: Callable[[Sampling], object], frames: int, sampling: Sampling) -> None:
        """Take a step by `speak`, compiled if a run of `frames` repays that.

        Compiling changes the rounding. So `frames` are those of the whole run, however much of it is done already.
        """
        from f5bench.model.compiling import CompileError

        arch, passes = self.card.arch, sampling.evaluations * (2 if sampling.cfg else 1)
        gains = self._kind == "cpu" and self.precision != "fp32" and arch.width >= _LEAST_COMPILED_WIDTH
        repays = self.compile == "auto" and gains and frames * passes * arch.width * arch.depth >= _WORTH_COMPILING
        self.synthesiser.compiled = repays or self.compile == "always"
        step = replace(sampling, nfe=1, solver="euler", schedule="uniform")
        try:
            speak(step)
        except CompileError as error:
            if not repays:
                raise
            log.warning("%s; it runs as it is, a little slower", error)
            self.compile, self.synthesiser.compiled = "never", False
            speak(step)

    def get_ready(self, cases: Sequence[Case], sampling: Sampling) -> None:
        """Start each setting alike, with a warm model and no prompt encoded, so that their times compare."""
        frames = self._frames(cases, sampling)
        self.warm_up(partial(self.speak, [min(frames, key=frames.__getitem__)]), sum(frames.values()), sampling)
        self._prompt.cache_clear()

    def release(self) -> None:
        """Free the device. The networks are loaded again when they are next needed."""
        self._prompt.cache_clear()
        vocoding.unload(self, "synthesiser", "vocoder")

    def _tokens(self, text: str) -> list[str]:
        return [token for token in TOKENISERS[self.card.arch.tokeniser](text) if token not in " ,"]

    def _is_unreadable(self, tokens: Sequence[str]) -> bool:
        return len(self.card.vocabulary.unknown(tokens)) > len(tokens) / 2

    def check_text(self, texts: Iterable[tuple[str, str]]) -> None:
        """`texts` each come with the id of their case, if they have one."""
        read = [(f"{name}: {text[:40]}" if name else text[:40], self._tokens(text)) for name, text in texts]
        unreadable = [label for label, tokens in read if self._is_unreadable(tokens)]
        refuse(f"the vocabulary of {self.name} lacks most of these texts", unreadable)
        every = [token for _, tokens in read for token in tokens]
        if unknown := Counter(self.card.vocabulary.unknown(every)):
            listed = " ".join(repr(token) for token, _ in unknown.most_common(10))
            message = "%s reads %d of %d tokens as spaces, since its vocabulary lacks %s"
            log.warning(message, self.name, unknown.total(), len(every), listed)

    def problems(self, cases: Sequence[Case], sampling: Sampling) -> dict[str, str]:
        """By case id, the reason that a case cannot be said."""
        return {case.id: reason for case in cases if (reason := self._problem(case, sampling))}

    def _problem(self, case: Case, sampling: Sampling) -> str | None:
        spec = self.card.arch.mel
        if case.prompt_audio is None:
            return "it has no prompt audio, which synthesis needs"
        if not case.prompt_text:
            return f"{self.name} needs the text of each prompt, and this one has none"
        for text in (case.prompt_text, case.text):
            if self._is_unreadable(self._tokens(text)):
                return f"the vocabulary of {self.name} lacks most of the text {text[:40]!r}"
        try:
            if audio.duration(case.prompt) * spec.rate <= spec.fft:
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
        known = {path: script.mel_frames(audio.duration(path), self.card.arch.mel) for path in prompts}
        return {
            case: script.total_frames(known[case.prompt], str(case.prompt_text), case.text, sampling.speed)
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

    def _utterances(self, cases: Sequence[Case], sampling: Sampling) -> dict[str, Utterance]:
        utterance = self.synthesiser.utterance
        return {c.id: utterance(self._prompt(c.prompt, c.prompt_text), c.text, sampling.speed) for c in cases}

    def speak(self, cases: Sequence[Case], sampling: Sampling) -> list[Audio]:
        return self.render(self._utterances(cases, sampling), sampling)

    def speak_batches(
        self, batches: Iterable[Sequence[Case]], sampling: Sampling
    ) -> Iterator[list[Audio | InputError]]:
        """One list for each batch, in order. A case that cannot be made has its error in its place."""
        for batch in batches:
            yield self._outcomes(self._utterances(batch, sampling), sampling)

    def render(self, items: dict[str, Utterance], sampling: Sampling) -> list[Audio]:
        """Each item's key seeds its noise."""
        clips = []
        for outcome in self._outcomes(items, sampling):
            if isinstance(outcome, InputError):
                raise outcome
            clips.append(outcome)
        return clips

    def _outcomes(self, items: dict[str, Utterance], sampling: Sampling) -> list[Audio | InputError]:
        """A batch that does not fit the GPU is halved until it does."""
        import torch

        model, pairs = self.synthesiser, list(items.items())
        try:
            mels = model.generate(
                list(items.values()), [model.noise(item, sampling.seed, key) for key, item in pairs], sampling
            )
            return [
                self.vocoder(frames, item.prompt.gain) if frames.isfinite().all() else self._not_finite(key)
                for frames, (key, item) in zip(mels, pairs, strict=True)
            ]
        except torch.OutOfMemoryError:
            if len(pairs) == 1:
                return [InputError(f"{self.device} has too little memory for {self.name} to say {pairs[0][0]}")]
        half = len(pairs) // 2  # here, where the failed attempt's tensors are free again
        return self._outcomes(dict(pairs[:half]), sampling) + self._outcomes(dict(pairs[half:]), sampling)

    def _not_finite(self, key: str) -> InputError:
        remedy = "" if self.precision == "fp32" else "; try --precision fp32"
        return InputError(f"{self.name} gave NaN for {key} at precision {self.precision}{remedy}")

    def check_finite(self, key: str, frames: torch.Tensor) -> None:
        if not frames.isfinite().all():
            raise self._not_finite(key)
