import csv
import shutil
import subprocess
from pathlib import Path

import pytest

from f5bench.cli import profile
from f5bench.core import InputError, store

ROOT = Path(__file__).parents[2]
TEMPLATES = ROOT / "f5bench/templates"
SMALL = """\
profile:
  name: small
  testset: {name: mini}
  sweep: {nfe: [4, 8]}
  device: auto
  systems:
    nano: {model: f5_nano}
"""
CIRCLE = "  training: {a: {corpus: {kind: csv, source: a.csv}, settings: {updates: 1, init: models/small/a}}}"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("{nfe:", "{nfes:", "line 4: unknown key 'nfes'; choose from nfe, sway"),
        ("[4, 8]", "[4, eight]", "line 4: sweep.nfe.*'eight'"),
        ("{model:", "{precision: half, model:", "line 7: unknown precision 'half'; choose from"),
        ("  device: auto", "  device: gpu", "line 5: unknown device 'gpu'"),
        ("  device: auto", "\tdevice: auto", "line 5: not valid YAML"),
        ("  device: auto", "# " + "x" * 2**20, "limit for such a file, 1 MiB"),
        ("  device: auto", "  name: other", "line 5: .*duplicate key"),
        ("  device: auto", CIRCLE, "cannot be trained from itself: a -> a"),
        ("    nano:", "    f5.nano:", "stage names"),
        ("profile:", "other:", "has no `profile`"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_in_params_is_named(old, new, cause, tmp_path):
    (tmp_path / "params.yaml").write_text(SMALL.replace(old, new))
    with pytest.raises(InputError, match=cause):
        profile.read(tmp_path / "params.yaml")


@pytest.mark.parametrize(
    "file", [ROOT / "params.yaml", ROOT / "recipes/profile_nano.yaml", *TEMPLATES.glob("profile*")]
)
def test_a_shipped_profile_is_valid(file):
    assert profile.read(file).systems


def test_the_paper_profile_has_every_published_setting():
    paper = profile.read(TEMPLATES / "profile_paper.yaml")
    ours = {(spec.model, s.nfe, s.solver, s.sway) for spec in paper.systems.values() for s in paper.settings(spec)}
    with (store.ASSETS / "published_figures.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["nfe"]]
    assert {(row["system"], int(row["nfe"]), row["solver"], float(row["sway"])) for row in rows} < ours


@pytest.mark.skipif(not shutil.which("make"), reason="make is not on the PATH")
def test_make_chooses_a_profile_and_keeps_an_edited_one(tmp_path):
    for name in ("Makefile", "f5bench", "recipes"):
        (tmp_path / name).symlink_to(ROOT / name)
    params = tmp_path / "params.yaml"

    def choose(name):
        return subprocess.run(["make", "profile", f"PROFILE={name}"], cwd=tmp_path, capture_output=True, text=True)

    for name in ("quick", "nano", "paper"):
        assert choose(name).returncode == 0
        assert profile.read(params).name == name
    assert "must be one of" in choose("papers").stderr
    params.write_text(SMALL)
    refusal = choose("paper")
    assert refusal.returncode and "was edited" in refusal.stderr
    assert params.read_text() == SMALL
