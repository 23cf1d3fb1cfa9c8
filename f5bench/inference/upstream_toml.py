"""The TOML files of upstream's `infer_cli`."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import field, replace
from pathlib import Path
from typing import Any

from f5bench.core import InputError, download, store
from f5bench.core.settings.base import SettingError, Settings
from f5bench.model import configs


class Reference(Settings, kw_only=False):
    ref_audio: Path
    ref_text: str = ""
    speed: float | None = None


class Config(Settings):
    """One file, with upstream's own key names."""

    model: str | None = None
    model_cfg: str = ""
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
    fix_duration: float | None = None  # seconds, including the reference
    cross_fade_duration: float | None = None
    remove_silence: bool = False
    voices: dict[str, Reference] = field(default_factory=dict)

    def options(self) -> dict[str, object]:
        """The values that the file states, under the names of the options of `f5bench say`."""
        model = "F5TTS_Base_bigvgan" if (self.model, self.vocoder_name) == ("F5TTS_Base", "bigvgan") else self.model
        options = {option: getattr(self, key) for key, option in _OPTIONS.items()}
        options |= {"model": self.ckpt_file, "arch": model} if self.ckpt_file else {"model": model}
        if self.model_cfg:  # without a checkpoint, upstream loads the weights of its default model
            options |= {"arch": self.model_cfg, "model": self.ckpt_file or model or "F5TTS_v1_Base"}
        options |= {"text_file": self.gen_file} if self.gen_file else {"text": self.gen_text}
        options["out"] = self.output_file and str(Path(self.output_dir, self.output_file))
        return {option: value for option, value in options.items() if value not in (None, "")}


_FILES = ("model_cfg", "ckpt_file", "vocab_file", "ref_audio", "gen_file")
_OPTIONS = {
    **{key: key for key in ("device", "ref_audio", "ref_text", "speed", "remove_silence")},
    "vocab_file": "vocab",
    "vocoder_name": "vocoder",
    "nfe_step": "nfe",
    "cfg_strength": "cfg",
    "sway_sampling_coef": "sway",
    "cross_fade_duration": "cross_fade",
}
# Upstream's other keys. f5bench lacks these features, so it accepts only upstream's default for each.
_UNSUPPORTED = {"save_chunk": False, "no_legacy_text": False, "load_vocoder_from_local": False, "target_rms": 0.1}


def _line(text: str, place: Sequence[object]) -> int:
    """tomllib keeps no positions, so each key is looked for after the one before."""
    at = 0
    for key in place:
        found = re.compile(rf"(?m)^[^#=\n]*?(?<!\w){re.escape(str(key))}[\"' ]*[=.\]]").search(text, at)
        at = found.start() if found else at
    return text.count("\n", 0, at) + 1


def read(path: Path) -> Config:
    """Read and check a file, and find the files that it names. An error gives the line."""
    text = store.read_text(path, store.MAX_SETTINGS_BYTES)
    try:
        values = tomllib.loads(text)
        for key, default in _UNSUPPORTED.items():
            if values.pop(key, default) != default:
                raise SettingError(f"f5bench has nothing like {key}; remove it", [key])
        config = Config.of(values)
    except tomllib.TOMLDecodeError as error:
        remedy = "; write a Windows path with / or in single quotes" if re.search(r'"[^"\n]*\\', text) else ""
        raise InputError(f"{path}: {error}{remedy}") from error
    except SettingError as error:
        raise InputError(f"{path}, line {_line(text, error.place)}: {error}") from error

    def find(name: str | Path) -> str:
        return str(configs.locate(name, path) if name and not download.is_address(name) else name)

    files: dict[str, Any] = {key: find(getattr(config, key)) for key in _FILES}
    voices = {name: replace(one, ref_audio=Path(find(one.ref_audio))) for name, one in config.voices.items()}
    return replace(config, voices=voices, **files)
