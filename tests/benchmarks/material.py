"""What `against_upstream.py` needs torch for: full-size random weights, and the machine's matrix rate."""

import json
import sys
import time
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[2]))

from f5bench.cli import keep_freed_memory
from f5bench.core import devices, store
from f5bench.model import checkpoint, cost
from f5bench.model.arch import ARCHITECTURES
from f5bench.model.catalog import CheckpointInfo
from f5bench.model.layers import Linear
from f5bench.model.precision import DTYPES, Int8Linear
from f5bench.model.text import Vocabulary
from tests import stand_ins

VOCABULARY = Vocabulary([*map(chr, range(32, 127)), *(f"token{index}" for index in range(2450))])


def vocabulary(folder):
    store.write(Path(folder, "vocab.txt"), VOCABULARY.to_text())


def model(arch, folder):
    """`model.safetensors` in the released layout, with `vocab.txt`."""
    torch.manual_seed(0)
    network, ours = checkpoint.build(ARCHITECTURES[arch], len(VOCABULARY)), Path(folder, "ours.safetensors")
    for weight in network.parameters():
        if not weight.any():
            torch.nn.init.normal_(weight, std=0.02)
    checkpoint.save(ours, {"ema": network}, VOCABULARY)
    checkpoint.export(CheckpointInfo(ours, network.arch, VOCABULARY, "ema", ours=True), Path(folder))
    ours.unlink()


def vocos(folder):
    stand_ins.vocos_files(Path(folder), width=512, inner=1536, depth=8)


@torch.inference_mode()
def rates(arch, frames, precision):
    """The operations in one pass over `frames`, and those a second of the best of some large products."""
    keep_freed_memory()
    on = devices.device("auto")
    rows, width = (16_384, 8192) if on.type == "cuda" else (2048, 2048)
    layer, x = Linear(width, width, bias=False).to(on), torch.randn(rows, width, device=on)
    if precision == "int8":
        layer, x = Int8Linear(layer).multiply, (50 * x.abs()).to(torch.uint8)
    else:
        layer, x = layer.to(DTYPES[precision]), x.to(DTYPES[precision])
    times = []
    for _ in range(20):
        devices.synchronise(on)
        started = time.perf_counter()
        layer(x)
        devices.synchronise(on)
        times.append(time.perf_counter() - started)
    seconds = frames / ARCHITECTURES[arch].mel.frames_per_second
    return cost.evaluation_flops(ARCHITECTURES[arch], seconds), 2 * rows * width**2 / min(times)


if __name__ == "__main__":
    asked = json.loads(sys.argv[1])
    print(json.dumps(globals()[asked.pop("work")](**asked)))
