"""Builds networks, and loads, saves and exports their weights."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file

from f5bench.core import InputError, store, weights
from f5bench.model import configs, layouts
from f5bench.model.arch import Architecture
from f5bench.model.backbone import Backbone
from f5bench.model.catalog import METADATA_KEY, CheckpointInfo
from f5bench.model.dit import DiT
from f5bench.model.mmdit import MMDiT
from f5bench.model.text import Vocabulary
from f5bench.model.unett import UNetT

BACKBONES: dict[str, type[Backbone]] = {"dit": DiT, "unett": UNetT, "mmdit": MMDiT}


@dataclass(frozen=True)
class LoadedModel:
    network: Backbone
    layout: str


def build(arch: Architecture, vocabulary_size: int) -> Backbone:
    return BACKBONES[arch.backbone](arch, vocabulary_size)


def load(info: CheckpointInfo) -> LoadedModel:
    """Load the network that `catalog.find` described, in fp32 on the CPU. A missing or wrong tensor is an error."""
    stored = layouts.read(info.path, ours=info.ours)
    with torch.device("meta"):
        network = build(info.arch, len(info.vocabulary))
    expected = network.state_dict()
    found = stored.sets[info.weights]
    wanted = expected if info.ours else layouts.to_upstream(expected, info.arch)
    embedding = found.get(layouts.UPSTREAM_EMBEDDING)
    if embedding is not None and len(embedding) - 1 != len(info.vocabulary):
        raise InputError(
            f"{info.path} was trained with {len(embedding) - 1} tokens, and the vocabulary has "
            f"{len(info.vocabulary)}: give the vocab.txt that it was trained with as --vocab (to train, --init-vocab)"
        )
    weights.check(found, wanted, info.path)
    tensors = found if info.ours else layouts.from_upstream(found, list(expected), info.arch)
    network.load_state_dict({name: tensor.float() for name, tensor in tensors.items()}, assign=True)
    return LoadedModel(network.eval(), stored.layout)


def _write(path: Path, tensors: dict[str, torch.Tensor], metadata: dict[str, str] | None = None) -> None:
    with store.replacing(path) as partial:
        try:
            save_file(tensors, partial, metadata)
        except SafetensorError as error:
            raise OSError(f"{path} cannot be written: {error}") from error


def save(
    path: Path, networks: dict[str, Backbone], vocabulary: Vocabulary, update: int = 0, *, compact: bool = False
) -> None:
    """Store `networks` ("ema", "live" or both) with their architecture and vocabulary. `compact` uses fp16."""
    tensors = {
        f"{kind}.{name}": (tensor.half() if compact and tensor.ndim > 1 else tensor).cpu().contiguous()
        for kind, network in networks.items()
        for name, tensor in network.state_dict().items()
    }
    arch = next(iter(networks.values())).arch
    header = {"format": store.FORMAT, "arch": arch.stored(), "vocabulary": vocabulary.tokens, "update": update}
    _write(path, tensors, {METADATA_KEY: json.dumps(header)})


def export(info: CheckpointInfo, folder: Path) -> None:
    """Write the weights as upstream releases its own, with the vocabulary and the configuration beside them."""
    if info.arch.durations:
        raise InputError(f"{info.path} uses a duration predictor, which upstream cannot run")
    target, vocabulary, config = (folder / name for name in ("model.safetensors", "vocab.txt", "model.yaml"))
    if taken := [file for file in (target, vocabulary, config) if file.exists()]:
        raise InputError(f"{taken[0]} exists; export to another folder")
    renamed = layouts.to_upstream(load(info).network.state_dict(), info.arch)
    tensors = {f"ema_model.transformer.{name}": tensor.clone() for name, tensor in renamed.items()}
    _write(target, tensors | {"initted": torch.tensor(True), "step": torch.tensor(info.update or 0)})
    store.write(vocabulary, info.vocabulary.to_text())
    store.write(config, configs.to_yaml(info.arch, folder.resolve().name))
