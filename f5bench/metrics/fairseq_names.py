"""WavLM and wav2vec 2.0 were published under fairseq's names for their tensors, and are run by transformers."""

import re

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


def renamed(name: str) -> str:
    for pattern, replacement in _TO_TRANSFORMERS:
        name = re.sub(pattern, replacement, name)
    return name
