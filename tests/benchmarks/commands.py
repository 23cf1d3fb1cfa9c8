"""python -m tests.benchmarks.commands [ROWS]: each command's seconds and peak memory, from start to exit.

The made-up lists have a tenth of ROWS and all of them, by default 20,000. Their clips are half a second of noise.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from f5bench import testsets
from f5bench.core import Audio, audio, store
from tests.benchmarks.against_upstream import run

CASES = testsets.mini(None).cases
TEXTS = [case.text for case in CASES]
MINI = "--testset mini --nfe 4"
EDIT = str(CASES[0].recording), CASES[0].text.replace(CASES[0].text.split()[2], "lady", 1)


def show(label, *words):
    finished = run(sys.executable, *words)
    print(f"| {label} | {finished.seconds:.1f} | {finished.peak_gb:.2f} |", flush=True)


def command(line, *more, note=""):
    show(f"`{line.split()[0]}`{note and ', '}{note}", "-m", "f5bench", *line.split(), *more)


def python(call, note):
    show(f"Python, {note}", "-c", f"import f5bench; f5bench.{call}")


def make_up(rows):
    random, lines = np.random.default_rng(0), {"list.lst": [], "said.jsonl": [], "corpus.csv": ["audio_file|text"]}
    for row in range(rows):
        case, text = CASES[row % len(CASES)], " ".join(random.choice(" ".join(TEXTS).split(), 15))
        store.write(Path(f"clips/{row}.wav"), audio.encode_wav(Audio(random.normal(0, 0.1, 8000), 16_000)))
        lines["list.lst"].append(f"{row}|{case.prompt_text}|{case.prompt_audio}|{text}")
        lines["said.jsonl"].append(json.dumps({"lang": "en", "reference": text, "hypothesis": case.text}))
        lines["corpus.csv"].append(f"clips/{row}.wav|{text}")
    for name, content in lines.items():
        store.write(Path(name), "\n".join(content))


def on_rows(rows):
    make_up(rows)
    size, options = f"{rows} rows", {"audio": "clips", "metrics": "sim", "speaker": "ecapa_nano", "out": f"out{rows}"}
    scoring = "--testset list.lst " + " ".join(f"--{key} {value}" for key, value in options.items())
    command("prepare --testset list.lst", note=f"a list of {size}")
    command(f"prepare --corpus csv --source corpus.csv --out corpus{rows}", note=f"a corpus of {size}")
    command("wer said.jsonl", note=size)
    command(f"eval {scoring}", note=f"SIM of {size}")
    command(f"eval {scoring}", note="the same again")
    python(f"evaluate('list.lst', **{options})", "the same again")
    command(f"report --out out{rows}", note=size)
    command(f"compare out{rows} out{rows}", note=size)


def with_models():
    command("--help")
    command("init pipeline")
    command("info F5TTS_v1_Base")
    command("export", Path(__file__).parents[1] / "data/format_1/tiny.safetensors", "exported", note="a tiny model")
    command(f"download {MINI}", note="all at hand")
    command(f"doctor {MINI}")
    command(f"eval {MINI} --limit 2 --out few", note="2 pairs")
    python("evaluate('mini', nfe=4, limit=2, out='python')", "2 pairs")
    command(f"synth {MINI}", note="24 pairs")
    command(f"score {MINI}", note="24 pairs")
    command("rtf --nfe 4")
    for text in ("Hello there.", " ".join(TEXTS)):
        note = f"{len(text.split())} words"
        command("say --nfe 4 --out said.wav --text", text, note=note)
        python(f"Speaker(nfe=4).say({text!r})", note)
    command("edit --nfe 4 --out edited.wav", EDIT[0], "--new-text", EDIT[1], note="one word")
    python(f"Speaker(nfe=4).edit({EDIT[0]!r}, 'other.wav', {EDIT[1]!r})", "one word")
    command(
        "prepare --corpus csv --for-model f5_nano --out tuning --source",
        store.ASSETS / "tuning/clips.csv",
        note="30 rows",
    )
    for updates in (1, 10):
        command(f"train --data tuning --init f5_nano --updates {updates} --out run{updates}", note=f"{updates} updates")


if __name__ == "__main__":
    most = int(sys.argv[1]) if sys.argv[1:] else 20_000
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        with_models()
        on_rows(most // 10)
        on_rows(most)
