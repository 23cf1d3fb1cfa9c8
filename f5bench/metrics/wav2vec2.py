"""What WavLM and UTMOS share from wav2vec 2.0: fairseq's tensor names, and the convolutional feature encoder."""

import re
from collections.abc import Callable

import torch
from torch import Tensor

_WINDOW, _HOP = 400, 320  # the samples that one frame sees, and the samples between frames
_CHUNK = 1500 * _HOP  # 30 s; the first convolution's output takes 6.5 MB for each second
_TO_TRANSFORMERS = (
    (r"^mask_emb", "masked_spec_embed"),
    (r"(conv_layers\.\d+)\.0\.", r"\1.conv."),
    (r"(conv_layers\.\d+)\.2(\.1)?\.", r"\1.layer_norm."),
    (r"^layer_norm", "feature_projection.layer_norm"),
    (r"^post_extract_proj", "feature_projection.projection"),
    (r"pos_conv\.0", "pos_conv_embed.conv"),
    (r"weight_g$", "parametrizations.weight.original0"),
    (r"weight_v$", "parametrizations.weight.original1"),
    (r"self_attn_layer_norm", "layer_norm"),
    (r"self_attn", "attention"),
    (r"grep_linear", "gru_rel_pos_linear"),
    (r"grep_a", "gru_rel_pos_const"),
    (r"relative_attention_bias", "rel_attn_embed"),
    (r"fc1", "feed_forward.intermediate_dense"),
    (r"fc2", "feed_forward.output_dense"),
)


def transformers_name(name: str) -> str:
    for pattern, replacement in _TO_TRANSFORMERS:
        name = re.sub(pattern, replacement, name)
    return name


def chunks(waves: Tensor, window: int, hop: int) -> list[Tensor]:
    """Split (batch, samples) into overlapping chunks, so that each window lies in exactly one chunk."""
    return [waves[:, start : start + _CHUNK + window - hop] for start in range(0, waves.shape[1] - window + 1, _CHUNK)]


def frames(convolve: Callable[[Tensor], Tensor], waves: Tensor) -> Tensor:
    """(batch, samples) to (batch, frame, channel), in bounded memory. `convolve` gives (batch, channel, frame)."""
    return torch.cat([convolve(chunk) for chunk in chunks(waves, _WINDOW, _HOP)], 2).mT
