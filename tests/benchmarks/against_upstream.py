"""Time f5bench beside upstream in one run, on a GPU if there is one.

    python -m tests.benchmarks.against_upstream UPSTREAM_PYTHON evaluation latency throughput scoring training

UPSTREAM_PYTHON is the interpreter of an environment that has `f5-tts`, and for scoring `s3prl`. The models, Vocos and
the speaker judge have their full sizes and random weights, since speed does not depend on the weights' values.
"""

import argparse
import functools
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from f5bench import testsets
from f5bench.core import audio, download, store
from f5bench.core.settings.evaluation import TestSetSpec, Timing
from f5bench.evaluation import timing
from f5bench.metrics.asr import files as asr_files
from f5bench.model.arch import ARCHITECTURES
from f5bench.train import manifest


@dataclass
class Finished:
    output: str
    seconds: float
    peak_gb: float  # resident on the host. It counts from this process's own size, so the weights are made by another


def run(*words):
    started = time.perf_counter()
    with subprocess.Popen([str(word) for word in words], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(map(str, words[:4]))} failed")
    return Finished(output, time.perf_counter() - started, usage.ru_maxrss / 1e6)


def ours(command, *flags, **options):
    words = [word for key, value in options.items() for word in (f"--{key.replace('_', '-')}", value)]
    return run(sys.executable, "-m", "f5bench", command, *flags, *words)


def beside(python, script, **job):
    finished = run(python, Path(__file__).with_name(script), json.dumps(job, default=str))
    return json.loads(finished.output.splitlines()[-1]), finished


def prepared(work, **job):
    return beside(sys.executable, "material.py", work=work, **job)[0]


def variants(options, arch, folder):
    """The options of each way of running our model."""
    for precision, compiling in itertools.product(options.precision.split(","), options.compile.split(",")):
        yield {"model": folder / "model.safetensors", "arch": arch, "precision": precision, "compile": compiling}


def models(options, folder):
    for arch in (options.arch or "F5TTS_v1_Base").split(","):
        if not (folder / arch).exists():
            prepared("model", arch=arch, folder=folder / arch)
        yield arch, folder / arch


def place(name, *files):
    """Put files into this run's own cache as the published `name`."""
    table = Path(os.environ["F5BENCH_TABLE"])
    entry = {name: {"files": {file.name: store.digest(file) for file in files}}}
    table.write_text(json.dumps(json.loads(table.read_text()) | entry))
    download.folder(name).mkdir(parents=True)
    for file in files:
        file.rename(download.folder(name) / file.name)
    return download.folder(name)


def latency(options, scratch):
    for (arch, folder), seconds in itertools.product(list(models(options, scratch)), options.seconds.split(",")):
        lengths = {"seconds": float(seconds), "runs": options.runs}
        clip, prompt_text, text = timing.material(Timing(**lengths))
        store.write(folder / "prompt.wav", audio.encode_wav(clip))
        job = {"arch": arch, "folder": folder, "text": f"{prompt_text} {text}", "nfe": options.nfe, **lengths}
        theirs, process = beside(options.python, "upstream_side.py", work="latency", **job)
        print(f"{arch}, {seconds} s, upstream: RTF {theirs:.3f}, {process.peak_gb:.2f} GB")
        for variant in variants(options, arch, folder):
            process = ours("rtf", "--model-only", "--json", nfe=options.nfe, **lengths, **variant)
            [row] = json.loads(process.output)
            frames = (clip.seconds + float(seconds)) * ARCHITECTURES[arch].mel.frames_per_second
            each, peak = prepared("rates", arch=arch, frames=frames, precision=row["precision"])
            share = 2 * options.nfe * each / row["stage_seconds"]["solve"] / peak
            print(
                f"  {row['precision']}{', compiled' * row['compiled']}: RTF {row['rtf']:.3f}, "
                f"{theirs / row['rtf']:.2f}x, {process.peak_gb:.2f} GB, {share:.0%} of {peak / 1e9:.0f} G operations/s"
            )


@functools.cache
def vocos_folder(scratch):
    prepared("vocos", folder=scratch)
    return place("vocos", scratch / "pytorch_model.bin", scratch / "config.yaml")


@functools.cache
def judging_job(python, asr, scratch):
    job = {"folder": scratch, "list": scratch / "pairs.lst", "asr": asr}
    beside(python, "upstream_side.py", work="speaker_files", **job)
    return job | {"speaker": place("wavlm_ecapa", scratch / "wavlm_large_finetune.pth") / "wavlm_large_finetune.pth"}


def evaluation(options, scratch):
    """From the list to WER and SIM, as whole commands with nothing stored before.

    Random weights make noise, on which Whisper's time says nothing about speech. So both sides synthesise and write
    every clip, and then judge the real recordings of the same sentences.
    """
    judging = judging_job(options.python, options.asr, scratch)
    for arch, folder in models(options, scratch):
        job = judging | {"arch": arch, "folder": folder, "vocos": vocos_folder(scratch), "nfe": options.nfe}
        jobs = {"synthesis": job, "wer": judging, "sim": judging}
        theirs = {work: beside(options.python, "upstream_side.py", work=work, **job) for work, job in jobs.items()}
        total = sum(process.seconds for _, process in theirs.values())
        parts = ", ".join(f"{work} {process.seconds:.1f}" for work, (_, process) in theirs.items())
        print(f"{arch}, upstream: {total:.1f} s ({parts}); WER {theirs['wer'][0]:.2f}, SIM {theirs['sim'][0]:.4f}")
        for variant in variants(options, arch, folder):
            asked = {"testset": job["list"], "out": tempfile.mkdtemp(dir=scratch)}
            made = ours("synth", nfe=options.nfe, **asked, **variant)
            scored = ours("score", "--json", audio=scratch / "wavs", asr=options.asr, **asked)
            [row], seconds = json.loads(scored.output), made.seconds + scored.seconds
            print(
                f"  {variant['precision']}, compile {variant['compile']}: {seconds:.1f} s "
                f"(synthesis {made.seconds:.1f}, scoring {scored.seconds:.1f}), {total / seconds:.2f}x; "
                f"WER {row['wer']:.2f}, SIM {row['sim']:.4f}"
            )


def throughput(options, scratch):
    vocos = vocos_folder(scratch)
    for arch, folder in models(options, scratch):
        job = {"arch": arch, "folder": folder, "list": scratch / "pairs.lst", "vocos": vocos, "nfe": options.nfe}
        theirs, whole = beside(options.python, "upstream_side.py", work="throughput", **job)
        print(f"{arch}, upstream: {theirs:.1f} s in the loop, {whole.seconds:.1f} s in all, {whole.peak_gb:.2f} GB")
        for variant in variants(options, arch, folder):
            out = Path(tempfile.mkdtemp(dir=scratch))
            process = ours("synth", testset=job["list"], nfe=options.nfe, out=out, **variant)
            [records] = out.rglob("clips.jsonl")
            loop = sum(json.loads(line)["value"]["elapsed"] for line in records.read_text().splitlines())
            print(
                f"  {variant['precision']}, compile {variant['compile']}: {loop:.1f} s in the loop, "
                f"{theirs / loop:.2f}x; {process.seconds:.1f} s in all, {process.peak_gb:.2f} GB"
            )


def scoring(options, scratch):
    """Whole commands, with nothing judged before. The clips are the test set's real recordings."""
    job = judging_job(options.python, options.asr, scratch)
    for metric in ("wer", "sim"):
        theirs, whole = beside(options.python, "upstream_side.py", work=metric, **job)
        asked = {"testset": job["list"], "audio": scratch / "wavs", "asr": options.asr}
        process = ours("score", "--json", metrics=metric, out=scratch / metric, **asked)
        print(
            f"{metric}: upstream {whole.seconds:.1f} s, f5bench {process.seconds:.1f} s, "
            f"{whole.seconds / process.seconds:.2f}x; {theirs:.4f} and {json.loads(process.output)[0][metric]:.4f}"
        )


def training(options, scratch):
    arch, updates, clips, folder = options.arch or "F5TTS_v1_Small", options.runs + 1, 2, scratch / "training"
    prepared("vocabulary", folder=folder)
    clip, text, _ = timing.material(Timing(prompt_seconds=float(options.seconds)))
    store.write(folder / "prompt.wav", audio.encode_wav(clip))
    rows = [manifest.Clip("prompt.wav", clip.seconds, text)] * clips
    manifest.write(folder / "manifest.arrow", rows, ARCHITECTURES[arch].tokeniser)
    job = {"arch": arch, "folder": folder, "text": text, "clips": clips, "runs": options.runs}
    theirs, _ = beside(options.python, "upstream_side.py", work="training", **job)
    print(f"upstream: {theirs:.0f} frames/s")
    for precision in options.precision.split(","):
        settings = {"arch": arch, "updates": updates, "batch_samples": clips, "precision": precision, "sample_nfe": 0}
        ours("train", data=folder, out=folder / precision, **settings)
        log = store.Records(folder / precision / "log.jsonl")
        rate = options.runs / sum(1 / log[str(update)]["frames_per_second"] for update in range(2, updates + 1))
        print(f"  {precision}: {rate:.0f} frames/s, {rate / theirs:.2f}x")


def write_pairs(options, scratch):
    """In Seed-TTS's layout, which both sides read."""
    cases = testsets.load(
        TestSetSpec(options.testset, data_root=options.data_root, limit=options.limit), recordings=True
    ).cases
    rows = []
    for case in cases[:: options.every]:
        rows.append(f"{case.id}|{case.prompt_text}|{case.prompt_audio.resolve()}|{case.text.strip()}\n")
        store.write(scratch / "wavs" / f"{case.id}.wav", audio.encode_wav(audio.read(case.recording)))
    store.write(scratch / "pairs.lst", "".join(rows))
    print(f"{len(rows)} pairs of {options.testset}")


WORKS = {work.__name__: work for work in (evaluation, latency, throughput, scoring, training)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python")
    parser.add_argument("works", nargs="+", choices=WORKS)
    for option, default in {"--arch": None, "--precision": "auto", "--compile": "auto", "--seconds": "6.44"}.items():
        parser.add_argument(option, default=default, help="several are separated by commas")
    parser.add_argument("--nfe", type=int, default=32)
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--testset", default="librispeech_pc")
    parser.add_argument("--data-root", type=Path)
    parser.add_argument("--limit", type=int, help="only the first N pairs")
    parser.add_argument("--every", type=int, default=1, help="only every Nth pair")
    parser.add_argument("--asr", default="openai/whisper-base")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as name:
        if {"evaluation", "throughput", "scoring"} & set(arguments.works):
            write_pairs(arguments, Path(name))
        if {"evaluation", "scoring"} & set(arguments.works):
            arguments.asr = asr_files.locate(arguments.asr).folder
        store.write(Path(name, "table.yaml"), "{}")
        os.environ |= {"F5BENCH_CACHE": f"{name}/cache", "F5BENCH_TABLE": f"{name}/table.yaml"}
        for work in arguments.works:
            WORKS[work](arguments, Path(name))
