"""The settings of a system."""

from collections.abc import Sequence
from pathlib import Path

from f5bench.core.errors import InputError
from f5bench.core.settings.base import DEPENDS, Settings, setting
from f5bench.core.settings.model import ModelOptions
from f5bench.core.settings.sampling import Sweep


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


class EngineOptions(Settings, heading="Other engines"):
    name: Sequence[str] = setting((), "The name of an engine on the leaderboard.", repeated=True)
