"""From a system's description to the systems themselves. No weights are read until one speaks."""

from collections.abc import Sequence

from f5bench.config.evaluation import GROUND_TRUTH, RESYNTHESIS, Evaluation, SystemSpec
from f5bench.core import Case, InputError, Sampling, look_up
from f5bench.model import card
from f5bench.model.arch import ARCHITECTURES, MelSpec
from f5bench.systems import vocoding
from f5bench.systems.base import BaseSystem, Output
from f5bench.systems.flow import FlowSystem
from f5bench.systems.recordings import Folder, GroundTruth
from f5bench.systems.vocoding import TRAINED_ON, Resynthesis, choose_vocoder


class _Flow(FlowSystem, BaseSystem):
    @property
    def published(self) -> str | None:
        return self.card.published

    def warn_about(self, cases: Sequence[Case]) -> None:
        self.check_text((case.id, text) for case in cases for text in (str(case.prompt_text), case.text))


class _Resynthesis(Resynthesis, BaseSystem):
    identity = None
    is_reference = reads_recording = True

    def problems(self, cases: Sequence[Case], sampling: Sampling) -> dict[str, str]:
        return GroundTruth().problems(cases, sampling)

    def get_ready(self, cases: Sequence[Case], sampling: Sampling, batches: Sequence[Sequence[Case]]) -> None:
        self.speak(cases[:1], sampling)

    def speak(self, cases: Sequence[Case], sampling: Sampling) -> list[Output]:
        outputs: list[Output] = []
        for case in cases:
            try:
                outputs += Resynthesis.speak(self, [case], sampling)
            except InputError as error:
                outputs.append(error)
        return outputs


def build(name: str, evaluation: Evaluation) -> list[BaseSystem]:
    """One system, or one for each checkpoint of a training run and each kind of weights."""
    spec = evaluation.systems[name]
    if spec.audio is not None:
        return [Folder(name, spec.audio)]
    if spec.model == GROUND_TRUTH:
        return [GroundTruth(name)]
    if spec.model == RESYNTHESIS:
        return [_Resynthesis(name, _mel(spec, evaluation), spec.vocoder, evaluation.device)]
    systems: list[BaseSystem] = []
    for model in card.checkpoints(str(spec.model)):
        for weights in dict.fromkeys(spec.weights) or [None]:
            found = card.find(model, spec.arch, spec.vocab, weights)
            label = name + ("" if model == spec.model else f"@{found.update}") + (f" {weights}" if weights else "")
            systems.append(_Flow(label, found, spec.vocoder, spec.precision, evaluation.device, spec.compile))
    return systems


def _mel(spec: SystemSpec, evaluation: Evaluation) -> MelSpec:
    """Resynthesis has no model, so unless told it takes the mel of its vocoder, or of the first model beside it."""
    if spec.arch is None and not spec.is_flow:
        if spec.vocoder in TRAINED_ON:
            return TRAINED_ON[spec.vocoder]
        default = SystemSpec(model=evaluation.testset.default_model)
        spec = next((other for other in evaluation.systems.values() if other.is_flow), default)
    if spec.arch is None and str(spec.model) not in ARCHITECTURES:
        return card.find(str(spec.model), vocab=spec.vocab).arch.mel
    return look_up("architecture", spec.arch or str(spec.model), ARCHITECTURES).mel


def needed_downloads(name: str, evaluation: Evaluation, *, vocoder: bool = True) -> list[str]:
    spec = evaluation.systems[name]
    if spec.model in (None, GROUND_TRUTH):
        return []
    needed = card.needed_downloads(str(spec.model), spec.vocab) if spec.is_flow else []
    return needed + (vocoding.needed_downloads(choose_vocoder(spec.vocoder, _mel(spec, evaluation))) if vocoder else [])
