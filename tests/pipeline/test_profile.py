import csv
import json
import os
import shlex
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

from f5bench.cli import profile
from f5bench.core import InputError, store
from tests.support import two_processes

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
        ("sweep: {nfe: [4", "sweep: {nfes: [4", "line 7: unknown key 'nfes'; choose from nfe, sway"),
        ("[4, 8, 16]", "[4, eight]", "line 7: sweep.nfe.*'eight'"),
        ("{model: f5_nano,", "{precision: half, model: f5_nano,", "line 18: unknown precision 'half'; choose from"),
        ("  device: auto", "  device: gpu", "line 9: unknown device 'gpu'"),
        ("  device: auto", "\tdevice: auto", "line 9: not valid YAML"),
        ("quick: &quick", "# " + "x" * 2**20, "limit for such a file, 1 MiB"),
        ("  name: quick", "  name: quick\n  name: other", "line 5: .*duplicate key"),
        ("    f5_nano:", "    f5.nano:", "stage names"),
        ("{model: f5_nano,", "{model: params.yaml,", "DVC would not watch"),
        ("profile: *quick", "", "has no `profile`"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_in_params_is_named(old, new, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "params.yaml").read_text()
    assert old in text
    Path("params.yaml").write_text(text.replace(old, new, 1))
    with pytest.raises(InputError, match=cause):
        profile.read(Path("params.yaml"))


@pytest.fixture
def dvc(cli, tmp_path):
    """Runs DVC in a folder from `f5bench init`, with `params.yaml` edited by pairs of old and new text."""
    cli("init")
    (tmp_path / ".dvc/config.local").write_text(f"[core]\nno_scm = true\nsite_cache_dir = {tmp_path / 'site'}\n")
    written = (tmp_path / "params.yaml").read_text()

    def run(edits, *words, params=written):
        for old, new in edits.items():
            assert old in params
            params = params.replace(old, new)
        (tmp_path / "params.yaml").write_text(params)
        environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        command = [sys.executable, "-m", "dvc", *words]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def rows_of(folder):
    return json.loads((folder / "leaderboard.json").read_text())["rows"]


def test_the_paper_profile_has_every_published_setting():
    paper = profile.Profile.of(store.read_yaml(ROOT / "params.yaml")["paper"])
    ours = {(spec.model, s.nfe, s.solver, s.sway) for spec in paper.systems.values() for s in paper.settings(spec)}
    with (store.ASSETS / "published_figures.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["nfe"]]
    assert {(row["system"], int(row["nfe"]), row["solver"], float(row["sway"])) for row in rows} < ours


def test_the_paper_profile_runs_on_stand_ins(dvc, everything_published, tmp_path):
    smaller = {
        "profile: *quick": "profile: *paper",
        "name: librispeech_pc,": "name: librispeech_pc, limit: 1,",
        "[0, 1, 2]": "[0, 1]",
        "[16, 32]": "[1]",
        "nfe: 16,": "nfe: 1,",
        "nfe: 32,": "nfe: 1,",
        "sway: [-1, -0.8]": "sway: -1",
        "seconds: 10,": "seconds: 1, runs: 1,",
        "[wer, sim, utmos]": "[sim]",
    }
    dvc(smaller, "repro")
    rows = rows_of(tmp_path / "reports/paper")
    sets, systems = (
        ("librispeech_pc", "seedtts_en", "seedtts_zh"),
        ("ground-truth", "resynthesis", "f5_v1", "f5_v0", "e2"),
    )
    assert {(row["testset"], row["system"]) for row in rows} == set(product(sets, systems))
    assert (tmp_path / "reports/paper/leaderboard.md").read_text().count("# Leaderboard") == 3


def test_the_nano_profile_starts_from_the_recipes(dvc):
    store.write(Path("recipes/dvc.yaml"), (ROOT / "recipes/dvc.yaml").read_text())
    ours = (ROOT / "params.yaml").read_text()
    graph = dvc({"profile: *quick": "profile: *nano"}, "dag", "--dot", "report", params=ours)
    assert all(stage in graph for stage in ("dvc.yaml:align", "dvc.yaml:ecapa", "train@f5", "train@e2"))


def test_the_pipeline_does_only_what_is_new(dvc, tmp_path):
    smaller = {
        "name: mini,": "name: mini, limit: 1,",
        "judges: {asr": "judges: {metrics: sim, asr",
        "[4, 8, 16], sway: [-1, 0]": "[1]",
        "runs: 2": "runs: 1, seconds: 1",
        "sweep: {nfe: 16}, depends": "sweep: {nfe: 1}, depends",
        "updates: 60": "updates: 1",
    }
    dvc(smaller, "repro")
    first = rows_of(tmp_path / "reports/quick")
    assert [row["system"] for row in first] == ["ground-truth", "resynthesis", "f5_nano", "e2_nano", "tuned@1"]
    assert all(row["rtf"] > 0 and row["latency_rtf"] > 0 for row in first[2:])
    assert "Running stage" not in dvc(smaller, "repro")
    smaller["[4, 8, 16], sway: [-1, 0]"] = "[1, 2]"
    dvc(smaller, "repro")
    wider = rows_of(tmp_path / "reports/quick")
    assert [row for row in wider if row["nfe"] != 2] == first  # down to the times, so none of these was redone
    assert len(wider) == len(first) + 1
    assert "f5_nano nfe 2" in dvc(smaller, "metrics", "show", "--json")
    assert "mini-nfe.png" in dvc(smaller, "plots", "show", "--json")


def test_a_profiles_launcher_spreads_its_stages(cli):
    cli("init")
    launcher = shlex.join(two_processes()[:-2])
    text = Path("params.yaml").read_text().replace("  device: auto", f"  launcher: {launcher}", 1)
    Path("params.yaml").write_text(text.replace("[4, 8, 16], sway: [-1, 0]", "1").replace("mini,", "mini, limit: 8,"))
    subprocess.run(
        [sys.executable, "-m", "f5bench", "synth", "--params", "params.yaml", "--name", "f5_nano"], check=True
    )
    assert len(list(Path("data").rglob("*.wav"))) == 8
    assert len(list(Path("data").rglob("clips*.jsonl"))) == 2
