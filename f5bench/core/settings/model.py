"""The settings of a model."""

import re
from collections.abc import Sequence
from pathlib import Path

from f5bench.core.errors import InputError
from f5bench.core.settings.base import Many, SettingError, Settings, StrPath, setting

PRECISIONS = ("auto", "fp32", "fp16", "bf16", "int8")
TOKENIZERS = ("pinyin", "char")
AUTO = "auto"  # in a repeated option, it keeps one model's default
_ARCH = "A checkpoint's architecture: upstream's YAML file, or a name such as F5TTS_v1_Base."
_VOCAB = "The checkpoint's vocabulary. By default it is vocab.txt beside the file, or else the published one."
_TOKENIZER = "How the model reads Han characters. By default the vocabulary decides, or else the architecture."
_VOCODER = "vocos, bigvgan, griffin_lim, or a Vocos or BigVGAN folder. By default, the one that fits the model's mel."
_EACH = "Give one for all, or one for each --model in order."


class WeightsOption(Settings, heading="Model"):
    weights: Sequence[str] = setting(
        (), "Which of the checkpoint's weights to use. By default the EMA, if it has one.", choices=("ema", "live")
    )

    @property
    def one_weights(self) -> str | None:
        """For a command that does not sweep."""
        if len(self.weights) > 1:
            raise InputError("this takes one set of weights, ema or live; `f5bench eval` sweeps them")
        return self.weights[0] if self.weights else None


class CheckpointOptions(WeightsOption, heading="Model"):
    arch: str | None = setting(None, _ARCH)
    vocab: StrPath | None = setting(None, _VOCAB)
    tokenizer: str | None = setting(None, _TOKENIZER, choices=TOKENIZERS)

    @property
    def vocabulary(self) -> Path | None:
        return None if self.vocab is None else Path(self.vocab)


class SpeedOptions(Settings, heading="Model"):
    precision: str = setting(
        "auto",
        "The number format of the model's layers. auto is fp16 on a GPU, and bf16 on a CPU that has it.",
        choices=PRECISIONS,
    )
    compile: str = setting(
        "auto", "auto compiles the model if the run is long enough to gain.", choices=("auto", "always", "never")
    )


class ModelOptions(SpeedOptions, CheckpointOptions, heading="Model"):
    vocoder: str | None = setting(None, _VOCODER)


class EachModelOptions(SpeedOptions, WeightsOption, heading="Model"):
    """`ModelOptions` for a command that takes several models. `systems.specs` pairs the values with them."""

    arch: Many[StrPath] = setting((), f"{_ARCH} {_EACH}", repeated=True)
    vocab: Many[StrPath] = setting((), f"{_VOCAB} {_EACH}", repeated=True)
    tokenizer: Many[str] = setting((), f"{_TOKENIZER} {_EACH}", choices=(*TOKENIZERS, AUTO), repeated=True)
    vocoder: Many[StrPath] = setting((), f"{_VOCODER} {_EACH}", repeated=True)


class DeviceOption(Settings, heading="Model"):
    device: str = setting("auto", "auto, cpu, cuda or cuda:N. auto takes a GPU if the machine has one.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise SettingError(f"unknown device {self.device!r}; choose from auto, cpu, cuda, cuda:N", ["device"])


class ModelsOption(Settings, heading="Model"):
    model: Sequence[str] = setting(
        (),
        "A model's name, a checkpoint or its hf:// address, a training run, module:Class, ground-truth or resynthesis. "
        "By default it is F5TTS_v1_Base, or f5_nano for mini.",
        repeated=True,
    )
