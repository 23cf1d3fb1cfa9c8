"""Record upstream's outputs. Run it from the repository's root, with a Python that has `f5-tts` and `s3prl`:

python -m tests.golden.make LIBRISPEECH_PC_LIST CLONE_OF_TAREPAN_SPEECHMOS
"""

import hashlib
import json
import sys
import tempfile
from functools import partial
from importlib.metadata import version
from unittest.mock import patch

import soundfile
import torch
import torchaudio
from f5_tts.eval import utils_eval
from f5_tts.eval.ecapa_tdnn import ECAPA_TDNN_SMALL
from f5_tts.model import CFM, DiT, MMDiT, UNetT, cfm
from f5_tts.model.modules import MelSpec
from f5_tts.model.utils import convert_char_to_pinyin
from s3prl.upstream.wavlm.expert import UpstreamExpert
from s3prl.upstream.wavlm.WavLM import WavLM, WavLMConfig
from safetensors.torch import save_file

from tests.golden import inputs

V0 = {"text_mask_padding": False, "pe_attn_head": 1}
BACKBONES = {
    "v1": partial(DiT, depth=2, ff_mult=2, text_dim=32, conv_layers=2),
    "v0": partial(DiT, depth=2, ff_mult=2, text_dim=32, conv_layers=2, **V0),
    "e2": partial(UNetT, depth=4, ff_mult=4, **V0),
    "mmdit": partial(MMDiT, depth=2, ff_mult=2),
}


def read(path):
    samples, rate = soundfile.read(path, dtype="float32")
    return torch.from_numpy(samples)[None], rate


def randomise(module):
    shapes = {name: list(tensor.shape) for name, tensor in module.state_dict().items()}
    module.load_state_dict(inputs.random_weights(shapes))
    return shapes


def sampled(model, language, **options):
    prompt_text, text = inputs.TEXTS[language]
    with patch.object(torchaudio, "load", read):
        [(_, _, mel, known, total, tokens)] = utils_eval.get_inference_prompt(
            [("id", prompt_text, inputs.PROMPT, text, "")]
        )
    out, _ = model.sample(mel, tokens, torch.tensor(total), lens=torch.tensor(known), **inputs.SAMPLING | options)
    return out[0, known[0] :][:: inputs.EVERY].clone()


def loss_and_gradients(model, draws):
    mel, ids, infill_mask, noise, times = inputs.training_batch()
    model.zero_grad()
    with (
        patch.object(cfm, "mask_from_frac_lengths", return_value=infill_mask),
        patch.object(cfm, "random", side_effect=draws),
        patch.object(torch, "randn_like", return_value=noise),
        patch.object(torch, "rand", return_value=times),
    ):
        loss = model.eval()(mel, ids)[0]
    loss.backward()
    gradients = [inputs.sketch(weight.grad) for _, weight in sorted(model.transformer.named_parameters())]
    return torch.cat([loss.detach()[None], *gradients])


def speaker_model():
    config = {
        "extractor_mode": "layer_norm",
        "conv_feature_layers": "[(24,10,5)] + [(24,3,2)] * 4 + [(24,2,2)] * 2",
        "encoder_layers": 3,
        "encoder_embed_dim": 32,
        "encoder_ffn_embed_dim": 48,
        "encoder_attention_heads": 2,
        **dict.fromkeys(("layer_norm_first", "normalize", "relative_position_embedding", "gru_rel_pos"), True),
        "num_buckets": 320,
        "max_distance": 800,
    }
    with tempfile.NamedTemporaryFile() as file:
        torch.save({"cfg": config, "model": WavLM(WavLMConfig(config)).state_dict()}, file.name)
        with patch.object(torch.hub, "load", return_value=UpstreamExpert(file.name)):
            return ECAPA_TDNN_SMALL(feat_dim=32, feat_type="wavlm_large").eval()


def main(listing, speechmos):
    tokens = convert_char_to_pinyin(inputs.TOKEN_CASES)
    vocabulary = [" ", *sorted({token for row in tokens[:2] for token in row} - {" ", "é"})]
    tensors, shapes = {}, {}
    for name, backbone in BACKBONES.items():
        network = backbone(dim=128, heads=2, text_num_embeds=len(vocabulary))
        shapes[name] = randomise(network)
        model = CFM(network, vocab_char_map={token: index for index, token in enumerate(vocabulary)})
        for language in inputs.TEXTS:
            tensors[f"{name}/{language}"] = sampled(model, language, use_epss=False)
        for dropped, draws in {"nothing": [1, 1], "speech": [0, 1], "all": [0, 0]}.items():
            tensors[f"{name}/drop_{dropped}"] = loss_and_gradients(model, draws)
        if name == "v1":
            tensors["v1/epss"] = sampled(model, "en", use_epss=True)
            tensors["v1/unguided"] = sampled(model, "en", use_epss=False, cfg_strength=0.0, sway_sampling_coef=0.0)
            for solver in ("midpoint", "heun3", "rk4"):
                model.odeint_kwargs = {"method": solver}
                tensors[f"v1/{solver}"] = sampled(model, "en", use_epss=False, steps=2)
    wave, rate = read(inputs.PROMPT)
    for style in ("vocos", "bigvgan"):
        mel = MelSpec(mel_spec_type=style)(torchaudio.transforms.Resample(rate, 24000)(wave))
        tensors[f"mel/{style}"] = mel[0].T[:: inputs.EVERY].contiguous()
    judge = speaker_model()
    shapes["wavlm_ecapa"] = randomise(judge)
    tensors["wavlm_ecapa"] = judge(wave)[0].detach()
    rater = torch.hub.load(speechmos, "utmos22_strong", source="local", pretrained=False)
    del rater.wav2vec2.encoder.layers[2:]
    shapes["utmos"] = randomise(rater)
    tensors["utmos"] = torch.cat([rater(wave[:, :length], rate).detach() for length in inputs.UTMOS_LENGTHS])

    rows = utils_eval.get_librispeech_test_clean_metainfo(listing, "")
    with patch.object(torchaudio, "load", return_value=(wave[:, :40_000], rate)):
        prompts = utils_eval.get_inference_prompt(rows, min_secs=0, max_secs=200)
    plans = sorted((ids[0], total[0], text[0]) for ids, _, _, _, total, text in prompts)
    facts = {
        "f5-tts": version("f5-tts"),
        "tokens": tokens,
        "vocabulary": vocabulary,
        "librispeech_pc": hashlib.sha256(json.dumps(plans).encode()).hexdigest(),
        "shapes": shapes,
    }
    save_file(tensors, inputs.FOLDER / "upstream.safetensors", {"facts": json.dumps(facts)})


if __name__ == "__main__":
    main(*sys.argv[1:])
