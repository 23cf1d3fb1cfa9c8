"""Reads every layout of weight file that upstream writes, and maps our tensor names to upstream's and back."""

import re
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from f5bench.core import weights
from f5bench.model.arch import Architecture

_WRAPPERS = re.compile(r"^(?:(?:ema_model|module|_orig_mod|transformer)\.)*")
UPSTREAM_EMBEDDING = "text_embed.text_embed.weight"
_NOT_WEIGHTS = {"initted", "step", "update", "mel_spec.mel_stft.mel_scale.fb", "mel_spec.mel_stft.spectrogram.window"}

# Our names to upstream's, applied in order. A `*` stands for q, k and v, which we hold as one matrix.
_SHARED = (
    (r"^time\.up", "time_embed.time_mlp.0"),
    (r"^time\.down", "time_embed.time_mlp.2"),
    (r"^text\.embedding", "text_embed.text_embed"),
    (r"^text\.blocks\.(\d+)\.conv", r"text.blocks.\1.dwconv"),
    (r"^text\.blocks\.(\d+)\.up", r"text.blocks.\1.pwconv1"),
    (r"^text\.blocks\.(\d+)\.down", r"text.blocks.\1.pwconv2"),
    (r"response_gain", "grn.gamma"),
    (r"response_bias", "grn.beta"),
    (r"^text\.blocks", "text_embed.text_blocks"),
    (r"^input", "input_embed.proj"),
    (r"^positions\.convs\.0", "input_embed.conv_pos_embed.conv1d.0"),
    (r"^positions\.convs\.1", "input_embed.conv_pos_embed.conv1d.2"),
    (r"^rotary", "rotary_embed"),
    (r"^output", "proj_out"),
    (r"^last_modulation", "norm_out.linear"),
    (r"^last_norm", "norm_out"),
    (r"attention\.qkv", "attn.to_*"),
    (r"attention\.out", "attn.to_out.0"),
    (r"attention\.([qk]_norm)", r"attn.\1"),
    (r"^long_skip", "long_skip_connection"),
    (r"ff\.up", "ff.ff.0.0"),
    (r"ff\.down", "ff.ff.2"),
    (r"\.modulation", ".attn_norm.linear"),
)
_BY_BACKBONE = {
    "dit": ((r"^blocks", "transformer_blocks"),),
    "unett": (
        (r"\.skip\.", ".0."),
        (r"\.attention_norm\.", ".1."),
        (r"\.attn\.", ".2."),
        (r"\.ff_norm\.", ".3."),
        (r"\.ff\.ff\.", ".4.ff."),
        (r"^blocks", "layers"),
    ),
    "mmdit": (
        (r"^input_embed\.proj", "audio_embed.linear"),
        (r"^input_embed", "audio_embed"),
        (r"\.audio\.(attn_norm|ff)\.", r".\1_x."),
        (r"\.text\.(attn_norm|ff)\.", r".\1_c."),
        (r"\.audio\.attn", ".attn"),
        (r"\.text\.attn\.([qk]_norm)", r".attn.c_\1"),
        (r"\.text\.attn\.to_(\*|out)(?:\.0)?", r".attn.to_\1_c"),
        (r"^blocks", "transformer_blocks"),
    ),
}


@dataclass(frozen=True)
class WeightFile:
    layout: str
    sets: dict[str, dict[str, Tensor]]  # "ema", "live" or both, in that order


def _upstream_names(name: str, arch: Architecture) -> list[str]:
    for pattern, replacement in (*_SHARED, *_BY_BACKBONE[arch.backbone]):
        name = re.sub(pattern, replacement, name)
    return [name.replace("*", part) for part in "qkv"] if "*" in name else [name]


def to_upstream(tensors: dict[str, Tensor], arch: Architecture) -> dict[str, Tensor]:
    renamed = ((_upstream_names(name, arch), tensor) for name, tensor in tensors.items())
    return {name: part for names, tensor in renamed for name, part in zip(names, tensor.chunk(len(names)), strict=True)}


def from_upstream(tensors: dict[str, Tensor], names: list[str], arch: Architecture) -> dict[str, Tensor]:
    """Build our tensors `names` from upstream's `tensors`, which are removed as they are used."""
    groups = ((name, [tensors.pop(theirs) for theirs in _upstream_names(name, arch)]) for name in names)
    return {name: torch.cat(parts) if len(parts) > 1 else parts[0] for name, parts in groups}


def read(path: Path, *, ours: bool) -> WeightFile:
    content = weights.read(path)
    if ours:
        layout = "f5bench"
        sets = {
            kind: {name.removeprefix(f"{kind}."): value for name, value in content.items() if name.startswith(kind)}
            for kind in ("ema", "live")
        }
    elif "model_state_dict" in content:
        layout = "upstream training checkpoint"
        sets = {"ema": content.get("ema_model_state_dict", {}), "live": content["model_state_dict"]}
    else:
        tensors = content.get("ema_model_state_dict", content)
        kind = "ema" if any("ema_model." in str(name) for name in tensors) else "live"
        layout = f"upstream, {'flat' if tensors is content else 'under ema_model_state_dict'}"
        sets = {kind: tensors}
    return WeightFile(layout, {kind: _bare(tensors) for kind, tensors in sets.items() if tensors})


def _bare(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    bare = {_WRAPPERS.sub("", str(name)).replace("._orig_mod", ""): value for name, value in tensors.items()}
    return {name: value for name, value in bare.items() if name not in _NOT_WEIGHTS}
