"""The inputs that upstream and f5bench are both given. Needs neither of them."""

import json
import zlib
from pathlib import Path

import numpy as np
import torch

FOLDER = Path(__file__).parent
PROMPT = FOLDER.parents[1] / "f5bench/assets/mini/john-prompt-0.flac"
TEXTS = {
    "en": ("My brother keeps a boat.", " A well-known baker's “café”; it opens."),
    "zh": ("我们一起去银行取钱。", "你好，不要用wifi看3个视频！"),
}
TOKEN_CASES = [
    *(" ".join(pair) for pair in TEXTS.values()),
    'He said:"Stop...now" (twice), e.g. 3.14 & co-op.',
    "一个不对的展览馆里，老鼠很少；「𠮷田」说：ＯＫ…… こんにちは T恤 naïve —— ㄅㄆ",
]
SAMPLING = {"steps": 6, "cfg_strength": 2.0, "sway_sampling_coef": -1.0, "seed": 7}
UTMOS_LENGTHS = (8000, 8320, 32_000)  # samples; the original pads an odd number of frames
EVERY = 8  # only so many frames apart are stored
OPTIONS_TEXT = "my brother keeps a boat"
OPTIONS_SAMPLES, OPTIONS_FRAMES = 12_000, 49  # of the prompt, and to generate


def describe_model(folder, model):
    """Write the `model` section of a configuration, and a vocabulary, beside the weights."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.yaml").write_text(json.dumps({"model": model}))
    (folder / "vocab.txt").write_text("".join(f"{token}\n" for token in " abcdefghijklmnopqrstuvwxyz"))


def random_tensor(name, shape, scale=1.0):
    values = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(tuple(shape), dtype=np.float32)
    return torch.from_numpy(np.asarray(values * np.float32(scale)))


def random_weights(shapes):
    """Values that follow from each tensor's name, so that no weights need storing."""
    weights = {}
    for name, shape in shapes.items():
        if name.endswith("inv_freq"):
            weights[name] = 1.0 / 10000 ** (torch.arange(shape[0]).float() / shape[0])
        elif name.endswith("num_batches_tracked"):
            weights[name] = torch.tensor(0)
        elif len(shape) > 1:
            weights[name] = random_tensor(name, shape, float(np.prod(shape[1:])) ** -0.5)
        else:
            weights[name] = random_tensor(name, shape, 0.1) + name.endswith((".weight", ".g", "running_var"))
    return weights


def training_batch(bands=100):
    """Mel, token ids from 0, hidden frames, noise and times."""
    infill_mask = torch.zeros(2, 40, dtype=torch.bool)
    infill_mask[0, 5:35] = infill_mask[1, 10:] = True
    ids = torch.arange(24).reshape(2, 12) % 7
    return (
        random_tensor("mel", (2, 40, bands)),
        ids,
        infill_mask,
        random_tensor("noise", (2, 40, bands)),
        torch.tensor([0.3, 0.8]),
    )


def sketch(gradient):
    """A few of a gradient's values, and its norm."""
    flat = gradient.flatten()
    return torch.cat([flat[:: len(flat) // 13 + 1], flat.norm()[None]])
