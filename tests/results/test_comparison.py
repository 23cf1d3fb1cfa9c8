import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from f5bench.cli import main
from f5bench.core import InputError, Sampling
from f5bench.core.types import MetricSpec
from f5bench.results import leaderboard, stored
from f5bench.results.records import Judge
from tests.results.made_up import JUDGES, judged_by, result, spoken_by, with_failures, with_scores


def gate(a, b, *options):
    for folder, scored in {"a": a, "b": b}.items():
        stored.save(scored if isinstance(scored, list) else [scored], Path(folder), None)
    return main(["compare", "a", "b", "--gate", *options])


@pytest.mark.parametrize(
    ("changes", "status"),
    [({}, 0), ({"sim": 0.65, "slips": 0.1}, 0), ({"sim": 0.595}, 0), ({"sim": 0.58}, 1), ({"slips": 0.4}, 1)],
)
def test_the_gate_holds_b_to_the_margins(changes, status, cli):
    assert gate(result("a", cases=600), result("b", cases=600, **changes)) == status


def test_the_gate_needs_evidence_unless_the_clips_are_the_same(cli):
    few = result(cases=1)
    assert gate(few, few) == 0
    assert gate(few, result("b", cases=1)) == 1
    assert gate(result("a", cases=100, slips=0), result("b", cases=100, slips=0, sim=0.9)) == 1
    assert main(["compare", "a", "b", "--gate", "--margin", "wer=3"]) == 0


def test_the_gate_allows_no_failed_clip(cli):
    a, b = result("a", cases=600), result("b", cases=600, slips=0, sim=0.7)
    assert gate(a, b) == 0
    assert gate(a, with_failures(b, "a copy of the prompt")) == 1
    assert "allows no failed clip" in cli.capsys.readouterr().out
    gate(with_failures(a, "missing"), b)
    assert not cli.json("compare", "a", "b")[0]["passed"]


def test_the_same_clips_pass_only_with_the_same_scores(cli):
    a = result(cases=600)
    assert gate(a, replace(a, system="copy")) == 0
    assert gate(a, replace(a, rows=[with_scores(row, sim=row.scores["sim"] - 0.1) for row in a.rows])) == 1


def own_metric(system, scores):
    scored = result(system, cases=len(scores))
    rows = [with_scores(row, Clicks=score) for row, score in zip(scored.rows, scores, strict=True)]
    return replace(scored, rows=rows, judges={"Clicks": Judge(MetricSpec("Clicks", False), "mine", {}, "CLICKS")})


def test_a_users_metric_passes_only_on_evidence(cli):
    assert gate(own_metric("a", [0] * 4), own_metric("b", [0] * 4)) == 1
    assert gate(own_metric("a", [1, 2] * 50), own_metric("b", [0, 1] * 50)) == 0
    rare = [own_metric(name, [1] + [0] * 99) for name in "ab"]
    assert [gate(*rare, "--margin", f"Clicks={margin}") for margin in (0.01, 0.1)] == [1, 0]


def test_a_metrics_margin_and_digits_come_from_its_stored_judge(cli):
    spec = MetricSpec("Clicks", False, digits=1, margin=0.1)
    assert gate(*(judged_by(own_metric(name, [1] + [0] * 99), "Clicks", spec=spec) for name in "ab")) == 0
    assert "0.010" not in cli.capsys.readouterr().out


def test_reading_results_needs_neither_torch_nor_the_systems(tmp_path):
    stored.save([result(cases=4)], tmp_path, None)
    code = f"import sys, pathlib, f5bench.results.comparison as c; c.stored.load(pathlib.Path(r'{tmp_path}'))"
    check = "assert not {'torch', 'f5bench.systems', 'f5bench.metrics'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", f"{code}; {check}"], check=True)


@pytest.mark.parametrize("value", [float("nan"), float("inf"), None])
def test_a_score_that_is_no_number_is_refused(value):
    with pytest.raises(InputError, match="Clicks has no value for case-1"):
        leaderboard.boards([own_metric("b", [0, value])])


def test_no_results_do_not_pass(cli):
    assert gate([], []) == 2


def test_voices_are_fixed_by_the_option_or_by_both_results(cli):
    a, b = result("a", cases=600), spoken_by(result("b", cases=600, slips=0), 2)  # B gains 0 or 0.05 of SIM
    fixed = [replace(one, fixed_voices=True) for one in (a, b)]
    assert [gate(a, b), gate(fixed[0], b)] == [1, 1]
    assert "new speakers like these 2" in cli.capsys.readouterr().out
    assert [gate(a, b, "--fixed-voices"), gate(*fixed)] == [0, 0]
    assert cli.capsys.readouterr().out.count("only about these 2 voices") == 2


def test_a_comparison_says_what_moved_and_what_differs(cli):
    worse = result(sampling=Sampling(nfe=8), sim=0.5, precision="int8")
    worse.rows[7].scores["wer"] = 3.0
    gate(result(), worse)
    [found] = cli.json("compare", "a", "b")
    sim = found["metrics"]["sim"]
    assert (sim["better"], found["metrics"]["wer"]["moved"][0]["id"]) == ("a", "case-7")
    assert -0.11 < sim["difference_low"] < sim["difference"] < sim["difference_high"] < -0.09
    assert found["provenance"] == {"nfe": {"a": 32, "b": 8}, "precision": {"a": None, "b": "int8"}}
    assert "A is better" in cli("compare", "a", "b").out


def test_any_stored_result_can_be_picked(cli):
    old, new = (result("model", update=update, cases=20) for update in (100, 200))
    for scored in (result("first", cases=10, testset={"digest": "1"}), result("first", cases=20), old, new):
        stored.save([scored], Path("out"), None)

    def compared(*picks):
        [found] = cli.json("compare", "out", "out", *picks)
        return found["a"], found["b"], found["utterances"]

    assert compared() == compared("--pick-a", "model") == ("model nfe 32", "model nfe 32", 20)
    assert compared("--pick-a", "first") == ("first nfe 32", "model nfe 32", 20)
    assert compared("--pick-b", "model@100") == ("model nfe 32", "model@100 nfe 32", 20)
    assert compared("--pick-a", "first", "--pick-b", "model@100") == ("first nfe 32", "model@100 nfe 32", 20)
    assert "model@200 nfe 32" in cli.error("compare", "out", "out", "--pick-a", "second")


def test_sweeps_are_paired_by_setting_or_picked(cli):
    sweep = [
        result(kind="ground-truth"),
        *(result("m", Sampling(nfe=nfe, seed=seed)) for nfe in (4, 8) for seed in (0, 1)),
    ]
    assert gate(sweep, sweep) == 0
    assert {(found["a"], found["b"]) for found in cli.json("compare", "a", "b")} == {("m nfe 4",) * 2, ("m nfe 8",) * 2}
    assert len(cli.json("compare", "a", "b", "--pick-a", "m nfe 8", "--pick-b", "m nfe 4")) == 1
    assert "'m nfe 4'" in cli.error("compare", "a", "b", "--pick-a", "m nfe 8")
    assert "choose from" in cli.error("compare", "a", "b", "--pick-a", "m nfe 9")


@pytest.mark.parametrize(
    ("other", "options", "cause"),
    [
        (result(testset={"digest": "1"}), (), "prompts differ"),
        (replace(result(), judges={"sim": JUDGES["sim"]}), (), "they differ in wer"),
        (judged_by(result(), "sim", identity={"model": "other"}), (), "sim model"),
        (result(), ("--margin", "1"), "wer=1,sim=0.01"),
        (result(), ("--margin", "wer=nan"), "from 0 up"),
        (result(), ("--margin", "utmos=1"), "choose from wer"),
    ],
)
def test_what_cannot_be_compared_is_refused(other, options, cause, cli):
    assert gate(result(), other, *options) == 2
    assert cause in cli.capsys.readouterr().err


def test_the_gate_fails_the_bundled_model_at_one_step(cli):
    for nfe in (1, 16):
        cli("eval", "--testset", "mini", "--limit", 3, "--metrics", "sim", "--nfe", nfe, "--out", nfe)
    assert [main(["compare", "16", other, "--gate"]) for other in ("16", "1")] == [0, 1]
    assert cli.json("compare", "16", "1")[0]["metrics"]["sim"]["difference"] < -0.05  # and not only for want of data
