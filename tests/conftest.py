import json
import os
import shutil
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from f5bench.cli import main
from f5bench.core import store
from f5bench.metrics.asr import files as asr_files
from tests import stand_ins, support

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("F5BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("F5BENCH_TABLE", raising=False)


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("F5BENCH_TEST_DATA")):
        pytest.skip("F5BENCH_TEST_DATA names no folder of real speech")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def whisper(tmp_path_factory):
    """The folder of openai/whisper-tiny, converted."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("F5BENCH_CACHE", str(tmp_path_factory.mktemp("whisper")))
        return asr_files.locate("openai/whisper-tiny").folder


@pytest.fixture(scope="session")
def nano(tmp_path_factory):
    """A self-describing checkpoint with random weights."""
    return support.tiny_checkpoint("nano", tmp_path_factory.mktemp("model")).path


class Commands:
    def __init__(self, capsys):
        self.capsys = capsys

    def _run(self, words, status):
        self.capsys.readouterr()
        found = main([str(word) for word in words])
        captured = self.capsys.readouterr()
        assert found == status, captured.err
        return captured

    def __call__(self, *words):
        return self._run(words, 0)

    def json(self, *words):
        return json.loads(self(*words, "--json").out)

    def error(self, *words):
        return self._run(words, 2).err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs commands in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    return Commands(capsys)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A stand-in for the hub, on loopback."""
    with ThreadingHTTPServer(("127.0.0.1", 0), stand_ins.Hub) as running:
        running.folder, running.requests = tmp_path / "hub", []
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{running.server_port}")
        yield running
        running.shutdown()


@pytest.fixture
def hub(server):
    """The folder that the stand-in serves."""
    return server.folder


@pytest.fixture
def publish(hub, tmp_path, monkeypatch):
    """Puts files on the stand-in hub, and in a table that replaces the published one."""
    table, path = {}, tmp_path / "table.yaml"
    monkeypatch.setenv("F5BENCH_TABLE", str(path))

    def add(name, *files, **entry):
        folder = hub / "someone" / name / "resolve" / "main"
        for file in files:
            store.write(folder / file.name, file.read_bytes())
        table[name] = {"repo": f"someone/{name}", "files": {file.name: store.digest(file) for file in files}} | entry
        path.write_text(json.dumps(table))
        return folder

    return add


@pytest.fixture
def everything_published(whisper, publish, hub, tmp_path):
    (tmp_path / "made").mkdir()
    stand_ins.publish_everything(publish, hub, tmp_path / "made", whisper)


@pytest.fixture
def page():
    """A tab of headless Chromium. A script's error or a failed load fails the test."""
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        tab, problems = playwright.chromium.launch(executable_path=browser, args=["--disable-quic"]).new_page(), []
        tab.on("pageerror", problems.append)
        tab.on("console", lambda message: message.type == "error" and problems.append(message.text))
        yield tab
    assert not problems
