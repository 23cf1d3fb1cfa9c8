"""Kill commands at random moments, run them again, and compare with the unbroken run.

    python -m tests.random_kills [--eval 12] [--workers 2] [--dvc 5] [--train 6] [--download 5] [--signal INT]

A trial passes if the results are equal and nothing that was finished before the kill was done again.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from http.server import ThreadingHTTPServer
from pathlib import Path

import psutil
from safetensors.numpy import load_file

from f5bench.core import store, weights
from f5bench.results import stored
from tests import stand_ins, support

F5BENCH = [sys.executable, "-m", "f5bench"]
EVAL = ["eval", "--testset", "mini", "--limit", "10", "--nfe", "2,4", "--asr", "openai/whisper-tiny", "--out", "out"]
PARAMS = """\
profile:
  name: quick
  testset: {name: mini, limit: 4}
  judges: {metrics: sim}
  sweep: {nfe: [2, 4]}
  timing: {runs: 1, seconds: 1}
  training:
    tuned:
      corpus: {kind: csv, source: .f5bench/assets/tuning/clips.csv, for_model: f5_nano}
      settings: {init: f5_nano, updates: 4, batch_frames: 1600, save_every: 4, sample_nfe: 4}
  systems:
    ground-truth: {model: ground-truth}
    resynthesis: {model: resynthesis, arch: f5_nano}
    f5_nano: {model: f5_nano}
    tuned: {model: models/quick/tuned, sweep: {nfe: 4}}
"""


class Evaluation:
    command, out = (*F5BENCH, *EVAL), "out"

    def begin(self):
        pass

    def victims(self, family):
        return family

    def finished(self):
        """Each finished piece of work, with a mark that changes if it is done again."""
        lines = [line for file in Path().rglob("*.jsonl") for line in file.read_bytes().splitlines(keepends=True)]
        records = [json.loads(line) for line in lines if line.endswith(b"}}\n")]
        return {
            (record["value"]["digest"], record["value"].get("elapsed"))
            for record in records
            if "digest" in record["value"]
        }

    def result(self):
        keys = [
            line.split(b'"value"')[0] for file in Path(self.out, "scores").glob("sim-*") for line in file.open("rb")
        ]
        assert len(keys) == len(set(keys)), "a clip was judged twice"
        kept = stored.load(Path(self.out))
        return [
            (support.scores([one.summary.columns()]), [row._replace(audio=None) for row in one.rows]) for one in kept
        ]


class Workers(Evaluation):
    """One of two workers is killed."""

    @property
    def command(self):
        return (*support.two_processes(), *EVAL)

    def victims(self, family):
        return [random.choice(family[1:] or family)]


class Pipeline(Evaluation):
    command, out = (sys.executable, "-m", "dvc", "repro"), "data/quick"

    def begin(self):
        subprocess.run([*F5BENCH, "init"], check=True, capture_output=True)
        Path("params.yaml").write_text(PARAMS)


class Training(Evaluation):
    command = (
        *F5BENCH,
        "train",
        "--data",
        "corpus",
        "--init",
        "f5_nano",
        "--out",
        "run",
        "--resume",
        "--updates",
        "16",
    )
    command += ("--save-every", "2", "--keep", "2", "--batch-frames", "600", "--sample-nfe", "1")

    def begin(self):
        source = ["--source", store.ASSETS / "tuning" / "clips.csv", "--for-model", "f5_nano"]
        subprocess.run(
            [*F5BENCH, "prepare", "--corpus", "csv", *source, "--out", "corpus"], check=True, capture_output=True
        )

    def finished(self):
        """The updates that were saved."""
        log = store.Records(Path("run/log.jsonl"))
        saved = weights.read(state)["update"] if (state := Path("run/resume.pt")).exists() else 0
        return {(n, log[str(n)]["frames_per_second"]) for n in range(1, saved + 1)}

    def result(self):
        return {name: tensor.tobytes() for name, tensor in load_file("run/update_00000016.safetensors").items()}


class SlowHub(stand_ins.Hub):
    wbufsize = 0

    def answer(self, status, body, headers):
        with suppress(ConnectionError):
            send, self.wfile.write = self.wfile.write, lambda data: self.trickle(send, data)
            super().answer(status, body, headers)

    def trickle(self, send, data):
        for start in range(0, len(data), 1 << 20):
            send(data[start : start + (1 << 20)])
            time.sleep(0.03)


class Download(Evaluation):
    """From a server of its own, on loopback."""

    command = (*F5BENCH, "download", "--testset", "mini", "--metrics", "sim", "--speaker", "wavlm_ecapa")

    def __init__(self):
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), SlowHub)
        self.server.folder, self.server.requests = Path("hub").absolute(), []
        store.write(file := self.server.folder / "weights.pth", random.randbytes(100 << 20))
        entry = {"url": f"http://127.0.0.1:{self.server.server_port}", "files": {file.name: store.digest(file)}}
        store.write(Path("table.yaml"), json.dumps({"wavlm_ecapa": entry}))
        self.command = ("env", f"F5BENCH_TABLE={Path('table.yaml').absolute()}", "F5BENCH_CACHE=cache", *self.command)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def begin(self):
        self.held = 0

    def finished(self):
        self.held = self.held or sum(file.stat().st_size for file in Path("cache").rglob(".incoming/*"))
        return set()

    def result(self):
        assert not self.held or self.server.requests[-1][1]["Range"] == f"bytes={self.held}-", "it began afresh"
        return store.digest(Path("cache/published/wavlm_ecapa/weights.pth"))


def finish(kind):
    done = subprocess.run(kind.command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return kind.result()


def kill_after(kind, seconds, number):
    """Did that stop it?"""
    with tempfile.TemporaryFile("w+") as said:
        process = psutil.Popen(kind.command, stdout=said, stderr=said)
        with suppress(psutil.TimeoutExpired):
            process.wait(seconds)
            return False
        family = [process, *process.children(recursive=True)]
        for victim in kind.victims(family):
            with suppress(psutil.NoSuchProcess):
                victim.send_signal(number)
        status = process.wait(120)
        said.seek(0)
        assert number != signal.SIGINT or "Traceback" not in (text := said.read()), text
    return status != 0


def trials(name, kind, count, number):
    def afresh():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        os.chdir(folder)
        kind.begin()

    folder = Path(name).absolute()
    afresh()
    started = time.perf_counter()
    unbroken, seconds = finish(kind), time.perf_counter() - started
    for trial in range(count):
        # One moment in each equal part of the run, or an earlier one if the run has ended by then.
        moment = (trial + random.random()) / count * seconds
        afresh()
        while not kill_after(kind, moment, number):
            moment *= 0.9
            afresh()
        kept = kind.finished()
        assert finish(kind) == unbroken, f"{name}: the result differs after a kill at {moment:.1f} s"
        assert kept <= kind.finished(), f"{name}: finished work was redone after a kill at {moment:.1f} s"
        print(
            f"{name}: equal after a kill at {moment:.1f} of {seconds:.1f} s, with {len(kept)} pieces kept", flush=True
        )


KINDS = {"eval": (Evaluation, 12), "workers": (Workers, 2), "dvc": (Pipeline, 5), "train": (Training, 6)}
KINDS |= {"download": (Download, 5)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, (_, count) in KINDS.items():
        parser.add_argument(f"--{name}", type=int, default=count)
    parser.add_argument("--signal", choices=["KILL", "INT"], default="KILL")
    options = vars(parser.parse_args())
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would its children
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for name, (build, _) in KINDS.items():
        if options[name]:
            with tempfile.TemporaryDirectory() as scratch:
                os.chdir(scratch)
                trials(name, build(), options[name], signal.Signals[f"SIG{options['signal']}"])
