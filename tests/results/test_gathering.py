"""`f5bench report A B --out C`."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pytest

from f5bench.cli import main
from f5bench.core import Sampling, store
from f5bench.results import comparison, gathering, stored
from tests.results.made_up import result

FORMAT_1 = Path(__file__).parents[1] / "data" / "format_1" / "out"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(folder, *results):
    """As if scored in `out`, which was then renamed."""
    stored.save(results, Path(folder), None)
    for row in results[0].rows:
        store.write(Path(folder, row.audio.removeprefix("out/")), folder)


def contents(*folders):
    return {file: file.read_bytes() for folder in folders for file in Path(folder).rglob("*") if file.is_file()}


def labels(folder):
    return sorted(row["system"] for row in store.read_json(Path(folder, "leaderboard.json"))["rows"])


def links(folder):
    found = re.findall(r'"audio": "([^"]+)"', Path(folder, "listen.html").read_text())
    return [Path(folder, unquote(link)) for link in found]


def test_folders_join_into_one_that_works_like_any_other(capsys):
    both = result("base", cases=8)
    saved("ann", both, result("tuned", cases=8, sim=0.7, weights="raw"))
    saved("bo", both, result("tuned", cases=8, sim=0.5))
    before = contents("ann", "bo")
    for words in (["ann", "bo"], ["bo", "ann", "ann"], []):
        assert main(["report", *words, "--out", "all"]) == 0
        assert labels("all") == ["base", "tuned (ann)", "tuned (bo)"]
    assert main(["report", "all", "--out", "deep/er"]) == 0
    for folder in ("all", "deep/er"):
        assert {link.read_text() for link in links(folder)} == {"ann", "bo"}
    capsys.readouterr()
    assert main(["compare", "all", "all", "--pick-a", "tuned (bo)", "--pick-b", "tuned (ann)", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)[0]["metrics"]["sim"]["difference"] == pytest.approx(0.2, abs=0.02)
    assert main(["remove", "tuned (bo)", "--out", "all"]) == 0
    assert labels("all") == ["base", "tuned (ann)"]
    assert contents("ann", "bo") == before


def test_a_claim_about_fixed_voices_holds_only_if_every_folder_made_it():
    saved("a", replace(result("one", cases=8), fixed_voices=True))
    saved("b", result("two", cases=8))
    assert not any(one.fixed_voices for one in gathering.gather([Path("a"), Path("b")], Path("c")))


def test_a_released_folder_joins_with_its_clips_and_observations():
    shutil.copytree(FORMAT_1, "old")
    assert main(["report", "old", "--out", "new"]) == 0
    assert [link.is_file() for link in links("new")] == [True, True]
    for file in Path("old/scores").glob("*.jsonl"):
        assert dict(store.Records(Path("new/scores", file.name)).items()) == dict(store.Records(file).items())


@pytest.mark.parametrize(("words", "cause"), [("a --out a", "left unchanged"), ("a b --out c", "holds no scores")])
def test_a_bad_join_writes_nothing(words, cause, capsys):
    saved("a", result(cases=8))
    before = contents(".")
    assert main(["report", *words.split()]) == 2
    assert cause in capsys.readouterr().err
    assert contents(".") == before


def test_the_sweeps_of_two_models_pair_setting_by_setting():
    for name, steps in (("old", (4, 8)), ("new", (8, 4))):
        saved(name, *(result(name, Sampling(nfe=nfe), cases=8) for nfe in steps))
    found = sorted((a.label, b.label) for a, b in comparison.pairs(Path("old"), Path("new")))
    assert found == [("old nfe 4", "new nfe 4"), ("old nfe 8", "new nfe 8")]


def test_joining_again_renews_the_copies_and_keeps_the_folders_own_results():
    saved("c", result("own", cases=8))
    saved("p", result("tuned", cases=8, sim=0.7, weights="raw"))
    saved("q", result("tuned", cases=8, sim=0.5))
    for folders, expected in ((["p"], ["tuned"]), (["q"], ["tuned (p)", "tuned (q)"])):
        assert main(["report", *folders, "--out", "c"]) == 0
        assert labels("c") == ["own", *expected]
    shutil.rmtree("p")
    assert main(["report", "q", "--out", "c"]) == 0
    assert "tuned (p)" in labels("c")
