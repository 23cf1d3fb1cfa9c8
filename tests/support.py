"""Small models and files that several tests use."""

import json
import socket
import sys
from dataclasses import replace

import numpy as np
import soundfile
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from f5bench.core import Audio, Sampling, audio, store
from f5bench.core.settings.training import Corpus
from f5bench.model import checkpoint
from f5bench.model.arch import ARCHITECTURES
from f5bench.model.catalog import CheckpointInfo
from f5bench.model.synthesiser import Synthesiser
from f5bench.model.text import LETTERS, Vocabulary
from f5bench.train.prepare import prepare
from tests.golden import inputs

MINI = store.ASSETS / "mini"
GOLDEN = load_file(inputs.FOLDER / "upstream.safetensors")
with safe_open(inputs.FOLDER / "upstream.safetensors", "pt") as file:
    FACTS = json.loads(file.metadata()["facts"])
VOCABULARY = Vocabulary(FACTS["vocabulary"])

_SMALL = {"width": 128, "depth": 2, "text_width": 32, "text_blocks": 2}
TINY = {
    "v1": replace(ARCHITECTURES["F5TTS_v1_Base"], **_SMALL),
    "v0": replace(ARCHITECTURES["F5TTS_Base"], **_SMALL),
    "e2": replace(ARCHITECTURES["E2TTS_Base"], width=128, depth=4),
    "mmdit": replace(ARCHITECTURES["MMDiT_Small"], width=128, depth=2, text_width=128),
    "nano": replace(ARCHITECTURES["f5_nano"], **_SMALL),
}
TEXTS = ["a boat", "two boats", "it opens", "my baker", "a well", "keep it"]
UPSTREAM_VARIANTS = ("v1", "v0", "e2", "mmdit")


def relative_error(found, expected):
    assert found.shape == expected.shape
    return float((found - expected).norm() / expected.norm())


def upstream_weights(variant):
    return inputs.random_weights(FACTS["shapes"][variant])


def released(tensors):
    """The names and extra entries of a released file."""
    named = {f"ema_model.transformer.{name}": tensor for name, tensor in tensors.items()}
    return named | {"initted": torch.tensor(True), "step": torch.tensor(5)}


def tiny_checkpoint(variant, folder):
    """A small model with random weights, in the released layout if upstream has the architecture."""
    path = folder / f"{variant}.safetensors"
    if variant in UPSTREAM_VARIANTS:
        save_file(released(upstream_weights(variant)), path)
        return CheckpointInfo(path, TINY[variant], VOCABULARY, "ema")
    network = checkpoint.build(TINY[variant], len(LETTERS))
    weights = inputs.random_weights({name: tensor.shape for name, tensor in network.state_dict().items()})
    network.load_state_dict(weights | {"durations.length.bias": torch.ones(1)})
    checkpoint.save(path, {"ema": network}, Vocabulary(LETTERS))
    return CheckpointInfo(path, TINY[variant], Vocabulary(LETTERS), "ema", ours=True)


def speak(variant, folder, batches, precision="fp32", *, compiled=False, device="cpu"):
    """The mels of three utterances of unequal length, in `batches` of their numbers."""
    info = tiny_checkpoint(variant, folder)
    model = Synthesiser(checkpoint.load(info).network, info.vocabulary, torch.device(device), precision)
    model.choose_route(compiled=compiled, must_compile=True)
    voice = audio.read(inputs.PROMPT)
    prompts = [model.prompt(Audio(voice.samples[:size], voice.rate), "My brother") for size in (9000, 16000, 12000)]
    items = [
        model.utterance(*pair) for pair in zip(prompts, ["keeps a boat", "opens", "bakes a boat or two"], strict=True)
    ]
    noises = [model.noise(item, 0, str(index)) for index, item in enumerate(items)]
    assert len({item.frames for item in items}) == 3
    return torch.cat(
        [
            m
            for rows in batches
            for m in model.generate([items[i] for i in rows], [noises[i] for i in rows], Sampling(nfe=3))
        ]
    )


def write_tone(path, seconds=1.0, rate=16_000, pitch=220, level=0.1, channels=1, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    tone = level * np.sin(2 * np.pi * pitch * np.arange(int(seconds * rate)) / rate)
    soundfile.write(path, np.tile(tone[:, None], channels), rate, **options)
    return path


def write_corpus(folder, texts=TEXTS, **options):
    for index in range(len(texts)):
        write_tone(folder / f"{index}.wav", 0.6 + 0.05 * (index % 6), pitch=150 + 30 * index)
    rows = [f"{index}.wav|{text}" for index, text in enumerate(texts)]
    store.write(folder / "clips.csv", "\n".join(["audio_file|text", *rows]))
    prepare(Corpus("csv", folder / "clips.csv", **options or {"arch": "f5_nano"}), folder / "prepared")
    return folder / "prepared"


def scores(rows):
    return [{key: value for key, value in row.items() if key != "rtf"} for row in rows]


def two_processes():
    """The command that starts f5bench twice."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        options = ["--multi_gpu", "--num_processes", "2", "--main_process_port", str(free.getsockname()[1])]
    return [sys.executable, "-m", "accelerate.commands.launch", *options, "-m", "f5bench"]
