"""Choosing and loading a vocoder."""

from __future__ import annotations

import json
import re
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from f5bench.core import InputError, Json, devices, download, store
from f5bench.model.arch import MelSpec

if TYPE_CHECKING:
    from f5bench.model.vocoders import Vocoder

# Part of every run's fingerprint. Raise it when a change alters the audio that the same inputs give.
NUMERICS_REVISION = 1
TRAINED_ON = {"vocos": MelSpec(), "bigvgan": MelSpec(style="bigvgan")}  # the vocoders that have weights
_NAMES = (*TRAINED_ON, "griffin_lim")
_FILES = {"vocos": ("pytorch_model.bin", "config.yaml"), "bigvgan": ("bigvgan_generator.pt", "config.json")}
_VOCOS_MEL = "vocos.feature_extractors.MelSpectrogramFeatures"
_VOCOS_DEFAULTS = {"sample_rate": 24_000, "n_fft": 1024, "hop_length": 256, "n_mels": 100}
# The published values of the settings that change a vocoder's sound, but not the shapes of its weights.
_PUBLISHED_SETTINGS: dict[str, Json] = {
    "vocos": {"hop_length": 256, "padding": "center"},
    "bigvgan": {
        "upsample_rates": [4, 4, 2, 2, 2, 2],
        "resblock_dilation_sizes": [[1, 3, 5]] * 3,
        "snake_logscale": True,
        "use_tanh_at_final": False,
    },
}


def _is_folder(name: str) -> bool:
    return name not in _NAMES


def _kind(name: str) -> str:
    if not _is_folder(name):
        return name
    for kind, files in _FILES.items():
        if all(Path(name, file).is_file() for file in files):
            return kind
    folders = ", or ".join(" and ".join(files) for files in _FILES.values())
    raise InputError(f"unknown vocoder {name!r}; choose from {', '.join(_NAMES)}, or give a folder with {folders}")


def _weights(name: str) -> Path:
    return Path(name, _FILES[_kind(name)][0]) if _is_folder(name) else download.fetch_file(name)


def _config(name: str) -> Any:
    path = _weights(name).with_name(_FILES[_kind(name)][1])
    try:
        return json.loads(store.read_text(path)) if path.suffix == ".json" else store.read_yaml(path)
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error


def _vocos_mel(folder: str, config: Json) -> MelSpec:
    # The library imports and calls whatever class the file names.
    classes = [config[part]["class_path"] for part in ("feature_extractor", "backbone", "head")]
    if classes[0] != _VOCOS_MEL or not all(re.fullmatch(r"vocos\.(models|heads)\.[A-Z]\w+", c) for c in classes[1:]):
        raise InputError(f"{folder} is not a mel vocoder made of Vocos's own classes")
    given = _VOCOS_DEFAULTS | config["feature_extractor"].get("init_args", {})
    return MelSpec(given["sample_rate"], given["n_fft"], given["hop_length"], given["n_mels"])


def _bigvgan_mel(folder: str, config: Json) -> MelSpec:
    rate, fft, window = config["sampling_rate"], config["n_fft"], config["win_size"]
    if config.get("fmin") or config.get("fmax") not in (None, rate / 2):
        raise InputError(f"{folder} was trained with fmin or fmax, and an F5 or E2 model's mel has every frequency")
    return MelSpec(
        rate, fft, config["hop_size"], config["num_mels"], "bigvgan", window=None if window == fft else window
    )


def trained_on(name: str) -> MelSpec | None:
    """The mel of a named vocoder or a folder. It is None for Griffin-Lim, which takes any."""
    if not _is_folder(name):
        return TRAINED_ON.get(name)
    try:
        return (_vocos_mel if _kind(name) == "vocos" else _bigvgan_mel)(name, _config(name))
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"the configuration in {name} does not describe its mel: {error!r}") from error


def _describe(mel: MelSpec) -> str:
    sizes = f"hop {mel.hop}, FFT {mel.fft}, window {mel.window_size}"
    return f"{mel.style} mel of {mel.bands} bands at {mel.rate} Hz ({sizes})"


def choose_vocoder(name: str | None, spec: MelSpec) -> str:
    """Unless named: the one that was trained on this mel, or else Griffin-Lim."""
    fitting = [*(vocoder for vocoder, mel in TRAINED_ON.items() if mel == spec), "griffin_lim"]
    name = name or fitting[0]
    if (own := trained_on(name)) and _describe(own) != _describe(spec):
        raise InputError(
            f"{name} was not trained on this model's mel; use --vocoder {' or '.join(fitting)}. "
            f"It takes a {_describe(own)}, and the model gives a {_describe(spec)}"
        )
    return name


def needed_downloads(name: str) -> list[str]:
    if _kind(name) == "bigvgan" and find_spec("bigvgan") is None:
        raise InputError("the bigvgan vocoder needs the `bigvgan` extra of f5bench")
    return [name] if name in TRAINED_ON else []


def vocoder_identity(name: str) -> Json:
    """A folder is known by its content. If it holds the published weights, it is the published vocoder."""
    if (kind := _kind(name)) not in TRAINED_ON:
        return {"name": name}
    needed_downloads(name)
    digest, config = store.digest(_weights(name)), _config(name)
    if _is_folder(name) and download.name_of(digest) != kind:
        return {"name": f"custom {kind}", "weights": digest, "config": store.fingerprint(config)}
    config = config["head"]["init_args"] if kind == "vocos" else config
    changed = {key: config.get(key) for key, value in _PUBLISHED_SETTINGS[kind].items() if config.get(key) != value}
    return {"name": kind, "weights": digest} | changed


def load_vocoder(name: str, spec: MelSpec, device: str) -> Vocoder:
    from f5bench.model.vocoders import VOCODERS, GriffinLim

    if (kind := _kind(name)) in VOCODERS:
        return VOCODERS[kind](spec, devices.device(device), _weights(name))
    return GriffinLim(spec, devices.device(device))
