"""Several processes, on one node and on two."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from f5bench import testsets
from f5bench.core import store
from f5bench.results import stored
from tests.support import scores, two_processes, write_tone

CASES = testsets.mini(None).cases


@pytest.fixture
def nodes():
    """Starts one command under two launchers, each of which is a node with one worker."""
    started = []

    def start(*words):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes", 2, "--master-addr", "127.0.0.1"]
        for node in range(2):
            command = map(str, [*launcher, "--master-port", port, "--node-rank", node, "-m", "f5bench", *words])
            started.append(subprocess.Popen([*command], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return started[-2:]

    yield start
    for launcher in started:
        kill(launcher)


def kill(launcher):
    with suppress(psutil.NoSuchProcess):
        for process in [*psutil.Process(launcher.pid).children(recursive=True), launcher]:
            process.kill()


def digests(out):
    return [row.digest for row in stored.load(Path(out))[0].rows]


def test_two_nodes_give_the_rows_of_one_process_after_one_is_killed(cli, nodes, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    options = ("eval", "--testset", "mini", "--metrics", "sim", "--model", "f5_nano", "--nfe", 1, "--json")
    survivor, victim = nodes(*options, "--out", "two")
    while victim.poll() is None and not any(f.stat().st_size for f in Path("two").rglob("clips.worker-1.jsonl")):
        time.sleep(0.01)
    kill(victim)
    assert "f5bench: another worker stopped" in survivor.communicate(timeout=300)[1]
    assert not Path("two/leaderboard.md").exists()
    first, second = nodes(*options, "--out", "two")
    printed, said = first.communicate(timeout=600)
    assert (first.returncode, second.communicate()[0], second.returncode) == (0, "", 0), said
    alone = subprocess.check_output([sys.executable, "-m", "f5bench", *map(str, options), "--out", "one"])
    [ours], [lone] = (scores(json.loads(text)) for text in (printed, alone))
    assert ours == pytest.approx(lone, abs=1e-5)  # a judge's rounding follows its number of threads
    assert digests("two") == digests("one")
    assert list(Path("two/scores").glob("*.worker-1.jsonl"))


def test_bad_input_in_one_of_two_workers_gives_one_message(cli):
    short = write_tone(Path("short.wav"), seconds=0.1)
    rows = [f"{number}|Hi.|{CASES[0].prompt}|Say this.|{short}" for number in range(64)]  # the first worker's batch
    Path("list.lst").write_text("\n".join([*rows, f"bad|Hi.|{CASES[0].prompt}|Say this.|empty.wav"]))
    store.write(Path("empty.wav"), "")
    options = ("--testset", "list.lst", "--model", "resynthesis", "--arch", "f5_nano", "--out", "out")
    done = subprocess.run([*two_processes(), "synth", *options], capture_output=True, text=True, env=os.environ)
    assert done.returncode
    assert done.stderr.count("empty.wav cannot be read") == 1
    assert "/f5bench/evaluation/" not in done.stderr  # the launcher prints a traceback of its own
