"""From a system's description to the systems themselves. No weights are read until one speaks."""

from f5bench.config.evaluation import GROUND_TRUTH, RESYNTHESIS, Evaluation, SystemSpec
from f5bench.core import System, look_up
from f5bench.model import card
from f5bench.model.arch import ARCHITECTURES, MelSpec
from f5bench.systems import vocoding
from f5bench.systems.flow import FlowSystem
from f5bench.systems.recordings import Folder, GroundTruth
from f5bench.systems.vocoding import TRAINED_ON, Resynthesis, choose_vocoder


def build(name: str, evaluation: Evaluation) -> list[System]:
    """One system, or one for each checkpoint of a training run and each kind of weights."""
    spec = evaluation.systems[name]
    if spec.audio is not None:
        return [Folder(name, spec.audio, allow_missing=evaluation.judges.allow_missing)]
    if spec.model == GROUND_TRUTH:
        return [GroundTruth(name)]
    if spec.model == RESYNTHESIS:
        return [Resynthesis(name, _mel(spec, evaluation), spec.vocoder, evaluation.device)]
    systems: list[System] = []
    for model in card.checkpoints(str(spec.model)):
        for weights in dict.fromkeys(spec.weights) or [None]:
            found = card.find(model, spec.arch, spec.vocab, weights)
            label = name + ("" if model == spec.model else f"@{found.update}") + (f" {weights}" if weights else "")
            systems.append(FlowSystem(label, found, spec.vocoder, spec.precision, evaluation.device, spec.compile))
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
