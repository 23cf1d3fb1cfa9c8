"""A real program and a real server beside a model."""

import json
import shutil
import socket
import threading
from pathlib import Path

import pytest

from f5bench import Speaker
from f5bench.inference import server

pytestmark = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is not on the PATH")

ESPEAK = "espeak-ng -v {lang} -w {out} {text}"


@pytest.fixture
def served():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        running = server.build(Speaker("f5_nano", nfe=1), "127.0.0.1")
        thread = threading.Thread(target=running.run, args=([listening],))
        thread.start()
        yield f"http://127.0.0.1:{listening.getsockname()[1]}/v1"
        running.should_exit = True
        thread.join()


def check_board(rows, folder):
    assert {row["system"]: row.get("nfe") for row in rows} == {"f5_nano": 1, "espeak": None, "served": None}
    assert all(row["rtf"] > 0 for row in rows)
    assert [row["system"] for row in rows if row.get("first_audio_seconds") and not row.get("nfe")] == ["served"]
    assert "espeak: The program is started for each clip" in Path(folder, "leaderboard.md").read_text()


def test_eval_puts_them_on_one_board(cli, served):
    words = ["--testset", "mini", "--limit", 2, "--metrics", "sim", "--model", "f5_nano", "--nfe", 1, "--out", "out"]
    engines = ["--command", ESPEAK, "--name", "espeak", "--endpoint", served, "--name", "served"]
    check_board(cli.json("eval", *words, *engines), "out")


def test_the_pipeline_puts_them_on_one_board(dvc, write_profile, served):
    engines = {"espeak": {"command": ESPEAK}, "served": {"endpoint": served, "voice": {"*": "{speaker}"}}}
    write_profile(systems={"f5_nano": {"model": "f5_nano"}} | engines)
    dvc("repro")
    check_board(json.loads(Path("reports/small/leaderboard.json").read_text())["rows"], "reports/small")
