"""The settings of an evaluation."""

import re
from collections.abc import Sequence
from dataclasses import MISSING, field, replace
from math import inf
from pathlib import Path

from f5bench.core.errors import InputError
from f5bench.core.settings.base import SettingError, Settings, StrPath, setting
from f5bench.core.settings.sampling import Sampling, Sweep

PROTOCOLS = ("f5", "seedtts")
PRECISIONS = ("auto", "fp32", "fp16", "bf16", "int8")
DEPENDS = "The file or folder that DVC watches for this section."


class CaseOptions(Settings, heading="Test set"):
    also: Sequence[str] = setting((), "Another test set, with a leaderboard of its own.", repeated=True)
    data_root: StrPath | None = setting(
        None, "The folder that holds LibriSpeech/, en/ or zh/, or that the paths in a list start from."
    )
    lang: str | None = setting(None, "The code of the texts' language, such as en or zh. By default it is identified.")
    limit: int | None = setting(None, "Use only this many cases, from the start of the list.", limits=(1, inf))


class CheckpointOptions(Settings, heading="Model"):
    arch: str | None = setting(None, "The architecture of a checkpoint that does not state it, such as F5TTS_v1_Base.")
    vocab: StrPath | None = setting(
        None, "The checkpoint's vocabulary. By default it is vocab.txt beside the file, or else the published one."
    )
    weights: Sequence[str] = setting(
        (), "Which of the checkpoint's weights to use. By default the EMA, if it has one.", choices=("ema", "live")
    )

    @property
    def vocabulary(self) -> Path | None:
        return None if self.vocab is None else Path(self.vocab)

    @property
    def one_weights(self) -> str | None:
        """For a command that does not sweep."""
        if len(self.weights) > 1:
            raise InputError("this takes one set of weights, ema or live; `f5bench eval` sweeps them")
        return self.weights[0] if self.weights else None


class ModelOptions(CheckpointOptions, heading="Model"):
    vocoder: str | None = setting(None, "vocos, bigvgan or griffin_lim. By default, the one that fits the model's mel.")
    precision: str = setting(
        "auto", "Of the large products. auto is fp16 on a GPU, and bf16 on a CPU that has it.", choices=PRECISIONS
    )
    compile: str = setting(
        "auto", "auto compiles the model if the run is long enough to gain.", choices=("auto", "always", "never")
    )


class DeviceOption(Settings, heading="Model"):
    device: str = setting("auto", "auto, cpu, cuda or cuda:N. auto takes a GPU if the machine has one.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise SettingError(f"unknown device {self.device!r}; choose from auto, cpu, cuda, cuda:N", ["device"])


class JudgeChoice(Settings, heading="Judges"):
    metrics: Sequence[str] = setting(("wer", "sim"), "What to measure, such as wer,sim,utmos,dnsmos.")
    asr: str | None = setting(
        None,
        "The speech recogniser: a hub id, a folder, or seaco_paraformer. By default it is Whisper large-v3, "
        "Paraformer for Mandarin, and openai/whisper-base for mini.",
    )
    speaker: str | None = setting(
        None, "The speaker model: wavlm_ecapa (the default), speechbrain_ecapa, or ecapa_nano (the default for mini)."
    )


class ProtocolOption(Settings, heading="Judges"):
    protocol: str = setting("f5", "Whose way to run Whisper and to normalise the text.", choices=PROTOCOLS)


class ClaimOption(Settings, heading="Judges"):
    fixed_voices: bool = setting(False, "Make intervals and tests about these speakers only, not about new ones.")


class JudgeOptions(ClaimOption, ProtocolOption, JudgeChoice, heading="Judges"):
    allow_missing: bool = setting(False, "Count a missing or broken clip as a failure, and do not stop for it.")


class Timing(Settings, heading="Timing"):
    prompt_seconds: float = setting(3.5, "The length of the prompt, in seconds.", limits=(0.5, 60))
    seconds: float = setting(10.0, "The length of the generated speech, in seconds.", limits=(0.5, 120))
    runs: int = setting(3, "How many runs to time, after the warm-up.", limits=(1, 10_000))
    model_only: bool = setting(False, "Leave the vocoder out.")


class TestSetSpec(CaseOptions, kw_only=False):
    name: str = setting(MISSING, "The name of a test set, or the path of a list.")
    depends: Path | None = setting(None, DEPENDS)

    @property
    def root(self) -> Path | None:
        return None if self.data_root is None else Path(self.data_root)

    @property
    def each(self) -> list["TestSetSpec"]:
        return [replace(self, name=name, also=()) for name in dict.fromkeys([self.name, *self.also])]


class SystemSpec(ModelOptions, kw_only=False):
    model: str | None = setting(None, "A model's name, a checkpoint, or the folder of a training run.")
    audio: Path | None = setting(None, "A folder of clips from any engine.")
    sweep: Sweep | None = setting(None, "This system's sweep, in place of the evaluation's.")
    extra: Sequence[Sweep] = setting((), "More sweeps, for settings that do not form one grid.")
    depends: Path | None = setting(None, DEPENDS)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.model is None) == (self.audio is None):
            raise InputError("a system has either a model or a folder of audio")


class Judges(JudgeOptions):
    depends: Path | None = setting(None, DEPENDS)


class Evaluation(DeviceOption):
    """All that an evaluation is told, in the sections that `params.yaml` has."""

    testset: TestSetSpec
    systems: dict[str, SystemSpec]
    sweep: Sweep = field(default_factory=Sweep)
    judges: Judges = field(default_factory=Judges)
    timing: Timing = field(default_factory=Timing)
    out: StrPath | None = None

    @property
    def folder(self) -> Path:
        return Path(self.out or ".")

    @property
    def existing_systems(self) -> list[str]:
        return list(self.systems)

    def settings(self, spec: SystemSpec | None) -> list[Sampling]:
        sweeps = [spec.sweep or self.sweep, *spec.extra] if spec else [self.sweep]
        return list(dict.fromkeys(setting for sweep in sweeps for setting in sweep.settings()))


class TestSetOption(Settings, heading="Test set", kw_only=False):
    testset: StrPath = setting(
        MISSING, "The name of a test set, such as librispeech_pc, seedtts_zh or mini, or the path of your own list."
    )


class ModelsOption(Settings, heading="Model"):
    model: Sequence[str] = setting(
        (),
        "A model's name, a checkpoint, a training run, ground-truth or resynthesis. By default it is F5TTS_v1_Base, "
        "or f5_nano for mini.",
        repeated=True,
    )


class CommonEvalOptions(JudgeOptions, Sweep, DeviceOption, ModelOptions, CaseOptions, heading="Output"):
    out: StrPath | None = setting(None, "The folder for clips, scores and reports. By default, data/eval/<test set>.")


class EvalOptions(CommonEvalOptions, ModelsOption, TestSetOption, heading="Model"):
    audio: Sequence[str] = setting((), "Score the files <id>.wav in this folder, from any engine.", repeated=True)
