"""The settings of a system."""

from collections.abc import Sequence
from pathlib import Path

from f5bench.core.errors import InputError
from f5bench.core.settings.base import DEPENDS, Settings, setting
from f5bench.core.settings.model import ModelOptions
from f5bench.core.settings.sampling import Sweep

_COMMAND = "A program that says one case, such as 'my-tts --text {text} --ref {prompt_audio} --out {out}'."
_ENDPOINT = "A server that has OpenAI's speech API, such as http://127.0.0.1:8000/v1."
_MODEL = "The model to ask an endpoint for. By default it is tts-1."
_VOICE = "The voice to ask an endpoint for: a name, {speaker}, or pairs such as john=onyx,cori=nova. By default, alloy."
_KEY = "The name of the environment variable that holds an endpoint's key."
ENDPOINT_SETTINGS = ("endpoint_model", "voice", "api_key_env")


class TimeLimit(Settings, heading="Other engines"):
    timeout: float = setting(300.0, "The seconds that a command or an endpoint gets for one clip.", limits=(0.1, 86400))


class SystemSpec(TimeLimit, ModelOptions, kw_only=False):
    model: str | None = setting(None, "A model's name, a checkpoint, the folder of a training run, or module:Class.")
    audio: Path | None = setting(None, "A folder of clips from any engine.")
    sweep: Sweep | None = setting(None, "This system's sweep, in place of the evaluation's.")
    extra: Sequence[Sweep] = setting((), "More sweeps, for settings that do not form one grid.")
    depends: Path | None = setting(None, DEPENDS)
    command: str | None = setting(None, _COMMAND)
    endpoint: str | None = setting(None, _ENDPOINT)
    endpoint_model: str | None = setting(None, _MODEL)
    voice: str | dict[str, str] | None = setting(None, _VOICE)
    api_key_env: str | None = setting(None, _KEY)

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(source is not None for source in (self.model, self.audio, self.command, self.endpoint)) != 1:
            raise InputError("a system has either a model or a folder of audio or a command or an endpoint")
        if self.endpoint is None and (given := [name for name in ENDPOINT_SETTINGS if getattr(self, name)]):
            raise InputError(f"{given[0]} goes with an endpoint")


class EngineOptions(TimeLimit, heading="Other engines"):
    command: Sequence[str] = setting((), _COMMAND, repeated=True)
    endpoint: Sequence[str] = setting((), _ENDPOINT, repeated=True)
    name: Sequence[str] = setting(
        (), "The name of an engine on the leaderboard. With --params, synth makes only this system.", repeated=True
    )
    endpoint_model: Sequence[str] = setting((), _MODEL, repeated=True)
    voice: Sequence[str] = setting((), _VOICE, repeated=True)
    api_key_env: Sequence[str] = setting((), _KEY, repeated=True)
