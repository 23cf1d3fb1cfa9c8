"""Time f5bench beside upstream on the same full-size random weights, in one run.

    python -m tests.benchmarks.against_upstream UPSTREAM_PYTHON sampling [--nfe 4] [--precision auto,int8]
    python -m tests.benchmarks.against_upstream UPSTREAM_PYTHON training

UPSTREAM_PYTHON is the interpreter of an environment that has `f5-tts`. Speed does not depend on the weights' values.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from f5bench import audio, store, timing
from f5bench.config.evaluation import Timing
from f5bench.model import checkpoint
from f5bench.model.arch import ARCHITECTURES
from f5bench.model.card import Card
from f5bench.model.text import Vocabulary
from f5bench.train import manifest

VOCABULARY = Vocabulary([*map(chr, range(32, 127)), *(f"token{index}" for index in range(2450))])


def run(*words):
    return subprocess.run([str(word) for word in words], check=True, stdout=subprocess.PIPE, text=True).stdout


def ours(*words):
    return run(sys.executable, "-m", "f5bench", *words)


def upstream(python, **job):
    return json.loads(
        run(python, Path(__file__).with_name("upstream_side.py"), json.dumps(job, default=str)).splitlines()[-1]
    )


def random_checkpoint(name, folder):
    """`folder/model.safetensors` in the released layout, with `vocab.txt`."""
    torch.manual_seed(0)
    network = checkpoint.build(ARCHITECTURES[name], len(VOCABULARY))
    for weight in network.parameters():
        if not weight.any():
            torch.nn.init.normal_(weight, std=0.02)
    checkpoint.save(folder / "ours.safetensors", {"ema": network}, VOCABULARY)
    checkpoint.export(Card(folder / "ours.safetensors", network.arch, VOCABULARY, "ema", ours=True), folder)


def sampling(options, folder):
    arch, lengths = options.arch or "F5TTS_v1_Base", Timing(seconds=options.seconds, runs=options.runs)
    random_checkpoint(arch, folder)
    clip, prompt_text, text = timing.material(lengths)
    store.write(folder / "prompt.wav", audio.encode_wav(clip))
    shared = {"nfe": options.nfe, "seconds": lengths.seconds, "runs": lengths.runs}
    theirs = upstream(options.python, work="sampling", arch=arch, folder=folder, text=f"{prompt_text} {text}", **shared)
    print(f"upstream: RTF {theirs:.3f}")
    for precision in options.precision.split(","):
        words = [word for key, value in shared.items() for word in (f"--{key}", value)]
        model = ("--model", folder / "model.safetensors", "--arch", arch, "--precision", precision)
        [row] = json.loads(ours("rtf", *model, *words, "--model-only", "--json"))
        print(f"f5bench, {row['precision']}: RTF {row['rtf']:.3f}, {theirs / row['rtf']:.2f}x, on {row['hardware']}")


def training(options, folder):
    arch, updates, clips = options.arch or "F5TTS_v1_Small", options.runs + 1, 2
    clip, text, _ = timing.material(Timing(prompt_seconds=options.seconds))
    store.write(folder / "prompt.wav", audio.encode_wav(clip))
    store.write(folder / "vocab.txt", VOCABULARY.to_text())
    rows = [manifest.Clip("prompt.wav", clip.seconds, text)] * clips
    manifest.write(folder / "manifest.arrow", rows, ARCHITECTURES[arch].tokeniser)
    theirs = upstream(
        options.python, work="training", arch=arch, folder=folder, text=text, clips=clips, runs=options.runs
    )
    print(f"upstream: {theirs:.0f} frames/s")
    for precision in options.precision.split(","):
        settings = ("--arch", arch, "--updates", updates, "--batch-samples", clips, "--precision", precision)
        ours("train", "--data", folder, "--out", folder / precision, *settings, "--sample-nfe", 0)
        log = store.Records(folder / precision / "log.jsonl")
        rate = options.runs / sum(1 / log[str(update)]["frames_per_second"] for update in range(2, updates + 1))
        print(f"f5bench, {precision}: {rate:.0f} frames/s, {rate / theirs:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python")
    parser.add_argument("work", choices=["sampling", "training"])
    parser.add_argument("--arch")
    parser.add_argument("--nfe", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=6.44, help="default: the mean LibriSpeech-PC target")
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--precision", default="auto")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"sampling": sampling, "training": training}[arguments.work](arguments, Path(scratch))
