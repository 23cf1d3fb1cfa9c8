import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from f5bench.config import profile
from f5bench.core import InputError

ROOT = Path(__file__).parents[2]


def test_the_quick_profile_is_the_default():
    quick = profile.read(ROOT / "params.yaml")
    assert [(setting.nfe, setting.sway) for setting in quick.sweep.settings()] == [
        (nfe, sway) for nfe in (4, 8, 16) for sway in (-1, 0)
    ]
    assert (quick.testset.name, quick.reports) == ("mini", Path("reports/quick"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("sweep: {nfe: [4", "sweep: {nfes: [4", "unknown key 'nfes'; choose from nfe, sway"),
        ("[4, 8, 16]", "[4, eight]", "sweep.nfe.*'eight'"),
        ("  name: quick", "  name: quick\n  name: other", "duplicate key"),
        ("    f5_nano:", "    f5.nano:", "stage names"),
        ("{model: f5_nano,", "{model: params.yaml,", "DVC would not watch"),
        ("profile: *quick", "", "has no `profile`"),
    ],
)
def test_a_mistake_in_params_is_named(old, new, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "params.yaml").read_text()
    assert old in text
    Path("params.yaml").write_text(text.replace(old, new, 1))
    with pytest.raises(InputError, match=cause):
        profile.read(Path("params.yaml"))


def test_the_pipeline_does_only_what_is_new(tmp_path):
    for name in ("dvc.yaml", ".dvcignore", ".dvc/config"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "f5bench").symlink_to(ROOT / "f5bench")
    (tmp_path / ".dvc/config.local").write_text(f"[core]\nno_scm = true\nsite_cache_dir = {tmp_path / 'site'}\n")
    params = (ROOT / "params.yaml").read_text()
    for old, new in {
        "name: mini,": "name: mini, limit: 1,",
        "judges: {": "judges: {metrics: sim, ",
        "[4, 8, 16], sway: [-1, 0]": "[1]",
        "runs: 2": "runs: 1, seconds: 1",
        "updates: 60": "updates: 1",
    }.items():
        assert old in params
        params = params.replace(old, new, 1)

    def repro(text):
        (tmp_path / "params.yaml").write_text(text)
        environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        done = subprocess.run(
            [sys.executable, "-m", "dvc", "repro"], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        rows = json.loads((tmp_path / "reports/quick/leaderboard.json").read_text())["rows"]
        return rows, done.stdout

    first, _ = repro(params)
    assert [row["system"] for row in first] == ["ground-truth", "resynthesis", "f5_nano", "tuned@1"]
    assert all(row["rtf"] > 0 and row["latency_rtf"] > 0 for row in first[2:])
    assert "Running stage" not in repro(params)[1]
    wider, _ = repro(params.replace("nfe: [1]", "nfe: [1, 2]"))
    assert [row for row in wider if row["nfe"] != 2] == first  # down to the times, so none of these was redone
    assert len(wider) == len(first) + 1
