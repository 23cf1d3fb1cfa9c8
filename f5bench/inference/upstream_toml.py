"""The TOML files of upstream's `infer_cli`."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from f5bench.core import InputError, Json, store
from f5bench.core.settings.base import SettingError, Settings


@dataclass(frozen=True)
class Reference(Settings):
    ref_audio: Path
    ref_text: str = ""
    speed: float | None = None


@dataclass(frozen=True)
class Script(Settings):
    model: str | None = None
    ckpt_file: str = ""
    vocab_file: str = ""
    vocoder_name: str | None = None
    device: str | None = None
    ref_audio: str = ""
    ref_text: str = ""
    gen_text: str = ""
    gen_file: str = ""
    output_dir: str = ""
    output_file: str = ""
    nfe_step: int | None = None
    cfg_strength: float | None = None
    sway_sampling_coef: float | None = None
    speed: float | None = None
    fix_duration: float | None = None  # with the reference's own seconds
    cross_fade_duration: float | None = None
    remove_silence: bool = False
    voices: dict[str, Reference] = field(default_factory=dict)


# Upstream's other keys, each with the value at which it asks for nothing that f5bench lacks.
_IDLE = {
    "save_chunk": False,
    "no_legacy_text": False,
    "load_vocoder_from_local": False,
    "target_rms": 0.1,
}
_NO_MODEL_CFG = (
    "f5bench cannot read model_cfg yet, and the weights could load as another architecture without it. "
    "If that file describes a published architecture, such as F5TTS_Base, give its name as `model` instead"
)


def _line(text: str, place: Sequence[object]) -> int:
    """tomllib keeps no positions, so each key is looked for after the one before."""
    at = 0
    for key in place:
        found = re.compile(rf"(?m)^[^#=\n]*?(?<!\w){re.escape(str(key))}[\"' ]*[=.\]]").search(text, at)
        at = found.start() if found else at
    return text.count("\n", 0, at) + 1


def read(path: Path) -> Json:
    """The file's settings, as the arguments of `f5bench say`."""
    text = store.read_text(path, store.MAX_SETTINGS_BYTES)
    try:
        values = tomllib.loads(text)
        if values.pop("model_cfg", ""):
            raise SettingError(_NO_MODEL_CFG, ["model_cfg"])
        if asked := [key for key, idle in _IDLE.items() if values.pop(key, idle) != idle]:
            raise SettingError(f"f5bench has nothing like {asked[0]}; remove it", asked[:1])
        script = Script.of(values)
    except tomllib.TOMLDecodeError as error:
        remedy = "; write a Windows path with / or in single quotes" * bool(re.search(r'"[^"\n]*\\', text))
        raise InputError(f"{path}: {error}{remedy}") from error
    except SettingError as error:
        raise InputError(f"{path}, line {_line(text, error.place)}: {error}") from error

    def found(name: str | Path) -> str:
        """Upstream's examples give paths from a folder above their own."""
        places = (folder / name for folder in (Path(), *path.absolute().parents))
        return str(next((place for place in places if place.is_file()), name)) if name else ""

    model = "F5TTS_Base_bigvgan" if (script.model, script.vocoder_name) == ("F5TTS_Base", "bigvgan") else script.model
    arguments = {
        "model": found(script.ckpt_file) or model,
        "arch": model if script.ckpt_file else None,
        "vocab": found(script.vocab_file),
        "vocoder": script.vocoder_name,
        "device": script.device,
        "ref_audio": found(script.ref_audio),
        "ref_text": script.ref_text,
        "text": "" if script.gen_file else script.gen_text,
        "text_file": found(script.gen_file),
        "out": script.output_file and str(Path(script.output_dir, script.output_file)),
        "nfe": script.nfe_step,
        "cfg": script.cfg_strength,
        "sway": script.sway_sampling_coef,
        "speed": script.speed,
        "seconds_with_reference": script.fix_duration,
        "cross_fade": script.cross_fade_duration,
        "remove_silence": script.remove_silence,
        "voices": {
            name: (found(voice.ref_audio), voice.ref_text, voice.speed) for name, voice in script.voices.items()
        },
    }
    return {key: value for key, value in arguments.items() if value not in (None, "")}
