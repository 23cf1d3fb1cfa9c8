"""The rows of a system on any subset of cases."""

import pytest

from f5bench.core import Sampling
from f5bench.core.settings.evaluation import EvalOptions
from f5bench.evaluation import steps
from f5bench.evaluation.evaluator import Evaluator
from f5bench.systems.flow import FlowSystem


def test_subsets_share_their_clips_with_each_other_and_with_eval(cli, monkeypatch):
    said, speak = [], FlowSystem.speak_batches

    def noted(self, batches, sampling):
        said.extend(case.id for batch in batches for case in batch if sampling.nfe == 2)  # a warm-up takes one step
        return speak(self, batches, sampling)

    monkeypatch.setattr(FlowSystem, "speak_batches", noted)
    evaluator = Evaluator(steps.plan(EvalOptions.of({"testset": "mini", "limit": 4, "metrics": "sim", "out": "out"})))
    [system], [testset] = evaluator.systems(["f5_nano"]), evaluator.testsets
    ids = [case.id for case in testset.cases]
    first, second = (evaluator.rows(system, Sampling(nfe=2), testset.subset(part)) for part in (ids[1::2], ids[:2]))
    assert first[0] == second[1]
    assert sorted(said) == [ids[0], ids[1], ids[3]]
    [whole] = cli.json("eval", "--testset", "mini", "--limit", 4, "--nfe", 2, "--metrics", "sim", "--out", "out")
    assert sorted(said) == ids
    assert whole["scored"] == 4


def test_a_subset_is_never_taken_for_the_whole_list(cli):
    [testset] = Evaluator(steps.plan(EvalOptions(testset="mini"))).testsets
    part = testset.subset({"john-0"})
    assert (testset.complete, part.complete, len(part.prompts)) == (True, False, 1)
    assert part.digest != testset.digest == testset.subset({case.id for case in testset.cases}).digest


@pytest.mark.parametrize(("limit", "is_told"), [(2, False), (3, True)])
def test_eval_says_what_long_work_will_take(limit, is_told, cli, monkeypatch):
    monkeypatch.setattr("f5bench.evaluation.preflight.LONG_WORK", 3)
    said = cli("eval", "--testset", "mini", "--limit", limit, "--nfe", 1, "--metrics", "sim").err
    assert [part in said for part in ("3 new clips need", "has 3 to make", "s in all")] == [is_told] * 3
