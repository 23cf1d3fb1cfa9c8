"""What goes wrong around a command. `tests/random_kills.py` tries kills at random moments."""

import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from f5bench import testsets
from f5bench.core import store
from tests.support import MINI, scores, write_corpus

CASES = testsets.mini(None).cases
EVAL = ("eval", "--testset", "mini", "--limit", 3, "--metrics", "sim", "--nfe", 1, "--out", "out")


@contextmanager
def no_room_past(size):
    """A write beyond it fails part of the way through, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_names_the_file_and_a_rerun_gives_the_unbroken_result(cli, nano):
    unbroken = scores(cli.json(*EVAL, "--model", nano, "--out", "unbroken"))
    with no_room_past(5000):
        assert ".wav" in cli.error(*EVAL, "--model", nano)
    cli("synth", *EVAL[1:], "--model", nano)
    with no_room_past(5000):
        assert ".jsonl" in cli.error(*EVAL, "--model", nano)
    assert scores(cli.json(*EVAL, "--model", nano)) == unbroken
    assert not list(Path("out").rglob("*.partial"))


@pytest.mark.parametrize(("share", "file"), [(0.5, ".safetensors"), (1.2, "resume.pt")])
def test_a_full_disk_leaves_a_training_run_that_resumes(share, file, cli, nano, tmp_path):
    train = ("train", "--data", write_corpus(tmp_path / "corpus"), "--init", nano, "--sample-nfe", 0, "--resume")
    cli(*train, "--updates", 1, "--out", "run")
    with no_room_past(int(share * Path("run/update_00000001.safetensors").stat().st_size)):
        assert file in cli.error(*train, "--updates", 2, "--out", "run")
    cli(*train, "--updates", 2, "--out", "run")
    assert cli.json("info", "run")["update"] == 2


def test_a_second_command_is_kept_out_and_ctrl_c_exits_cleanly(cli, nano):
    words = [str(word) for word in (*EVAL, "--model", nano, "--nfe", 1024)]
    command = [sys.executable, "-m", "f5bench", *words]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job's children would ignore it
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        while process.poll() is None and not any(Path("out").rglob("run.json")):
            time.sleep(0.01)
        refusal = cli.error(*words)
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert "another f5bench command is writing to out" in refusal
    assert (process.returncode, said.splitlines()[-1]) == (130, "f5bench: interrupted; finished work is kept")
    assert "Traceback" not in said


def test_a_cut_result_is_named_and_written_again(cli, nano):
    first = cli.json(*EVAL, "--model", nano)
    [result] = Path("out/scores/results").iterdir()
    result.write_bytes(result.read_bytes()[:100])
    for note in store.cache_folder().glob("*/*"):
        note.write_text("")
    assert f"{result} is damaged" in cli.error("report", "--out", "out")
    assert cli.json(*EVAL, "--model", nano) == cli.json("report", "--out", "out") == first


def test_a_changed_recording_is_never_served_from_the_cache(cli):
    Path("list.lst").write_text(f"a|Hi.|{CASES[0].prompt_audio}|Say this.|said.flac")
    options = ("--testset", "list.lst", "--speaker", "ecapa_nano", "--arch", "f5_nano")
    found = []
    for name in ("john-0", "cori-0"):
        shutil.copy(MINI / f"{name}.flac", "said.flac")
        found += [row["sim"] for row in cli.json(*EVAL, *options, "--model", "ground-truth", "--model", "resynthesis")]
    assert len(set(found)) == 4


def test_paths_may_have_spaces_and_accents_and_any_working_folder(cli, nano, monkeypatch):
    folder = Path("mes données [1] 语音").absolute()
    store.write(folder / "voix é.flac", CASES[0].prompt_audio.read_bytes())
    store.write(folder / "modèle 1.safetensors", nano.read_bytes())
    store.write(folder / "ma liste.lst", f"déjà vu|{CASES[0].prompt_text}|voix é.flac|Say this.")

    def run(start):
        files = ("--testset", start / "ma liste.lst", "--model", start / "modèle 1.safetensors")
        return cli.json(*EVAL, *files, "--speaker", "ecapa_nano", "--out", start / "là bas")

    first = run(Path(folder.name))
    monkeypatch.chdir(folder)
    assert run(Path()) == first  # down to the time, so nothing was made again
    assert first[0]["system"] == "modèle 1"
