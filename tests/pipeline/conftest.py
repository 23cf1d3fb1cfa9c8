import os
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML


@pytest.fixture
def write_profile(cli):
    """Writes `params.yaml` with the smallest experiment, in which the given sections replace the usual ones."""

    def write(**sections):
        smallest = {
            "name": "small",
            "testset": {"name": "mini", "limit": 1},
            "judges": {"metrics": "sim"},
            "sweep": {"nfe": 1},
            "timing": {"runs": 1, "seconds": 1},
            "training": {},
            "systems": {"nano": {"model": "f5_nano"}},
        }
        YAML().dump({"profile": smallest | sections}, Path("params.yaml"))

    return write


@pytest.fixture
def dvc(cli, tmp_path, tmp_path_factory, monkeypatch):
    """Runs DVC in a new Git repository from `f5bench init`."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path_factory.mktemp("site")))
    for words in (["init"], ["config", "user.name", "Tester"], ["config", "user.email", "tester@example.org"]):
        subprocess.run(["git", *words], check=True, capture_output=True)
    (tmp_path / ".gitignore").write_text("/cache\n")
    cli("init")

    def run(*words):
        done = subprocess.run([sys.executable, "-m", "dvc", *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
