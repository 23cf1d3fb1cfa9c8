"""Choosing and loading a vocoder."""

from __future__ import annotations

import json
from importlib.util import find_spec
from typing import TYPE_CHECKING

from f5bench.core import InputError, Json, check_name, devices, download, store
from f5bench.model.arch import MelSpec

if TYPE_CHECKING:
    from f5bench.model.vocoders import Vocoder

# Part of every run's fingerprint. Raise it when a change alters the audio that the same inputs give.
NUMERICS_REVISION = 1
TRAINED_ON = {"vocos": MelSpec(), "bigvgan": MelSpec(style="bigvgan")}  # the vocoders that have weights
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


def choose_vocoder(name: str | None, spec: MelSpec) -> str:
    """Unless named: the one that was trained on this mel, or else Griffin-Lim."""
    fitting = [*(vocoder for vocoder, mel in TRAINED_ON.items() if mel == spec), "griffin_lim"]
    name = name or fitting[0]
    check_name("vocoder", name, [*TRAINED_ON, "griffin_lim"])
    if name not in fitting:
        raise InputError(f"{name} was not trained on this model's mel; use --vocoder {' or '.join(fitting)}")
    return name


def needed_downloads(name: str) -> list[str]:
    if name == "bigvgan" and find_spec("bigvgan") is None:
        raise InputError("the bigvgan vocoder needs the `bigvgan` extra of f5bench")
    return [name] if name in TRAINED_ON else []


def vocoder_identity(name: str) -> Json:
    if not needed_downloads(name):
        return {"name": name}
    path = download.fetch_file(name)
    if name == "vocos":
        config = store.read_yaml(path.with_name("config.yaml"))["head"]["init_args"]
    else:
        config = json.loads(store.read_text(path.with_name("config.json")))
    changed = {key: config.get(key) for key, value in _PUBLISHED_SETTINGS[name].items() if config.get(key) != value}
    return {"name": name, "weights": store.digest(path)} | changed


def load_vocoder(name: str, spec: MelSpec, device: str) -> Vocoder:
    from f5bench.model.vocoders import VOCODERS

    return VOCODERS[name](spec, devices.device(device))
