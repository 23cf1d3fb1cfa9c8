"""The reference system that shows what a mel and a vocoder cost."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from f5bench import testsets
from f5bench.core import Audio, Case, InputError, Json, Sampling, audio, devices
from f5bench.core.settings.evaluation import Evaluation
from f5bench.core.settings.systems import SystemSpec
from f5bench.core.types import SystemFacts
from f5bench.model import catalog
from f5bench.model.arch import MelSpec
from f5bench.systems import vocoding
from f5bench.systems.base import Output
from f5bench.systems.recordings import GroundTruth

if TYPE_CHECKING:
    from f5bench.model.vocoders import Vocoder


def _mel(spec: SystemSpec, evaluation: Evaluation) -> MelSpec:
    """Unless `spec` names an architecture: the mel of its vocoder, or of the first model beside it."""
    if spec.arch is None and spec.vocoder and (mel := vocoding.trained_on(spec.vocoder)):
        return mel
    if spec.arch is None:
        models = (other for other in evaluation.systems.values() if other.model and catalog.exists(other.model))
        spec = next(models, SystemSpec(testsets.default_model(evaluation.testset.name)))
    return catalog.architecture(str(spec.model), spec).mel


class Resynthesis(GroundTruth):
    """Each real recording through a model's mel and vocoder: about the best that the model could score."""

    kind = "resynthesis"
    makes_audio = True

    def __init__(self, name: str, spec: SystemSpec, evaluation: Evaluation) -> None:
        self.name, self.mel, self.device = name, _mel(spec, evaluation), devices.choose(evaluation.device)
        self.vocoder = vocoding.choose_vocoder(spec.vocoder, self.mel)

    @classmethod
    def downloads(cls, spec: SystemSpec, evaluation: Evaluation) -> list[str]:
        return vocoding.needed_downloads(vocoding.choose_vocoder(spec.vocoder, _mel(spec, evaluation)))

    @classmethod
    def facts_of(cls, identity: Json, published: str | None) -> SystemFacts:
        vocoder = identity["vocoder"]["name"]
        return SystemFacts(reference=1, vocoder=vocoder, published=cls.kind if vocoder == "vocos" else None)

    @cached_property
    def identity(self) -> Json:
        return {
            "kind": self.kind,
            "mel": self.mel.stored(),
            "vocoder": vocoding.vocoder_identity(self.vocoder),
            "numerics": vocoding.NUMERICS_REVISION,
        } | ({} if self.device == "cpu" else {"device": "cuda"})

    @cached_property
    def _decode(self) -> Vocoder:
        return vocoding.load_vocoder(self.vocoder, self.mel, self.device)

    def get_ready(self, cases: Sequence[Case], sampling: Sampling, batches: Sequence[Sequence[Case]]) -> None:
        _ = self._decode
        self.speak(cases[:1], sampling)

    def release(self) -> None:
        if vars(self).pop("_decode", None):
            devices.free_memory()

    def still_has(self, case: Case, file: Path) -> bool:
        return True

    def speak(self, cases: Sequence[Case], sampling: Sampling) -> list[Output]:
        return [self._resynthesise(file) for file in super().speak(cases, sampling) if isinstance(file, Path)]

    def _resynthesise(self, file: Path) -> Audio | InputError:
        from f5bench.model import mel

        try:
            clip = audio.read(file)
        except InputError as error:
            return error
        if clip.seconds * self.mel.rate <= self.mel.fft:
            return InputError(f"{file} is too short to resynthesise: {clip.seconds:.3f} s")
        gain = mel.level_gain(clip, self.mel)
        return self._decode(mel.log_mel(clip, self.mel, gain), gain)
