"""Record upstream's outputs for random combinations of its options, and check that it loads our export of each.

Run it from the repository's root, with a Python that has both `f5-tts` and f5bench:

python -m tests.golden.make_options
"""

import json
import random
import tempfile
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

import soundfile
import torch
import torchaudio
from f5_tts import model as upstream
from f5_tts.infer.utils_infer import load_checkpoint
from f5_tts.model import cfm
from f5_tts.model.utils import get_tokenizer
from omegaconf import OmegaConf
from safetensors.torch import save_file

from f5bench.model import catalog, checkpoint
from tests.golden import inputs

COUNT = 18


def draw(number):
    """The `model` section of a configuration file. An option is left out as often as it has any one value."""
    rng, backbone = random.Random(number), ("DiT", "UNetT", "MMDiT")[number % 3]
    choices = {
        "heads": [1, 2, 3],
        "dim_head": [8, 16, 24],
        "ff_mult": [1, 2, 1.5],
        "qk_norm": ["rms_norm", "rms_norm", None],
        "text_mask_padding": [True, False, False],
        "attn_mask_enabled": [True, False],
    }
    if backbone != "MMDiT":
        choices |= {"text_dim": [16, 24], "conv_layers": [1, 2], "pe_attn_head": [0, 1, 2]}
    arch = {"dim": rng.choice([32, 48]), "depth": rng.choice([2, 4] if backbone == "UNetT" else [1, 2, 3])}
    arch |= {key: value for key, values in choices.items() if (value := rng.choice([*values, ...])) is not ...}
    if backbone == "UNetT":
        arch["skip_connect_type"] = ("concat", "add", "none")[number // 3 % 3]
    if backbone == "DiT":
        arch["long_skip_connection"] = rng.random() < 0.5
        if number % 2:
            arch |= {"text_embedding_average_upsampling": True, "text_mask_padding": True}
    fft = rng.choice([800, 1024, 2048])
    mel = {
        "target_sample_rate": rng.choice([16_000, 22_050, 24_000, 44_100]),
        "n_mel_channels": rng.choice([20, 40, 80]),
        "hop_length": rng.choice([200, 256, 275]),
        "win_length": rng.choice([fft, 640, 735]),
        "n_fft": fft,
        "mel_spec_type": rng.choice(["vocos", "bigvgan"]),
    }
    return {"backbone": backbone, "tokenizer": "char", "arch": arch, "mel_spec": mel}


def build(folder):
    """As upstream's training script does."""
    config = OmegaConf.load(folder / "model.yaml").model
    ids, size = get_tokenizer(str(folder / "vocab.txt"), "custom")
    network = getattr(upstream, config.backbone)(
        **config.arch, text_num_embeds=size, mel_dim=config.mel_spec.n_mel_channels
    )
    return upstream.CFM(network, mel_spec_kwargs=config.mel_spec, vocab_char_map=ids).eval()


@torch.no_grad()
def outputs(model):
    samples, rate = soundfile.read(inputs.PROMPT, dtype="float32", frames=inputs.OPTIONS_SAMPLES)
    wave = torchaudio.transforms.Resample(rate, model.mel_spec.target_sample_rate)(torch.from_numpy(samples)[None])
    prompt = model.mel_spec(wave)[0].T
    frames = len(prompt) + inputs.OPTIONS_FRAMES
    mel, _ = model.sample(prompt[None], [list(inputs.OPTIONS_TEXT)], frames, use_epss=False, **inputs.SAMPLING)
    clips, ids, infill_mask, noise, times = inputs.training_batch(model.num_channels)
    losses = []
    for draws in ([1, 1], [0, 1], [0, 0]):  # nothing is dropped, the prompt is, and the text is too
        with (
            patch.object(cfm, "mask_from_frac_lengths", return_value=infill_mask),
            patch.object(cfm, "random", side_effect=draws),
            patch.object(torch, "randn_like", return_value=noise),
            patch.object(torch, "rand", return_value=times),
        ):
            losses.append(model(clips, ids)[0])
    every = 2 * inputs.EVERY
    parts = {"prompt": prompt[::every], "mel": mel[0, len(prompt) :: every], "losses": torch.stack(losses)}
    return {name: tensor.contiguous().clone() for name, tensor in parts.items()}


def main():
    tensors, cases = {}, []
    for number in range(COUNT):
        with tempfile.TemporaryDirectory() as name:
            folder, config = Path(name), draw(number)
            inputs.describe_model(folder, config)
            model = build(folder)
            shapes = {key: list(tensor.shape) for key, tensor in model.transformer.state_dict().items()}
            model.transformer.load_state_dict(inputs.random_weights(shapes))
            expected = outputs(model)
            torch.save({"model_state_dict": model.state_dict()}, folder / "model.pt")
            checkpoint.export(catalog.find(str(folder / "model.pt")), out := folder / "export")
            exported = outputs(load_checkpoint(build(out), str(out / "model.safetensors"), "cpu"))
            assert all(torch.equal(exported[key], expected[key]) for key in expected), number
            tensors |= {f"{number}/{key}": tensor for key, tensor in expected.items()}
            cases.append({"model": config, "shapes": shapes, "export": (out / "model.yaml").read_text()})
    print(f"Upstream loaded all {COUNT} exports, and gave the same outputs")
    facts = json.dumps({"f5-tts": version("f5-tts"), "cases": cases}, separators=(",", ":"))
    save_file(tensors, inputs.FOLDER / "options.safetensors", {"facts": facts})


if __name__ == "__main__":
    main()
