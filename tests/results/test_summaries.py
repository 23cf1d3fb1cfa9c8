"""The means, intervals and ranks of a leaderboard."""

from hypothesis import given, settings
from hypothesis import strategies as st

from f5bench.results import cheapest, summaries
from f5bench.results.records import Row
from tests.results.made_up import JUDGES


def summarise(rows, metrics, **options):
    typed = [Row.from_columns({"silent": False} | row) for row in rows]
    return summaries.summarise(typed, {name: JUDGES[name] for name in metrics}, **options).columns()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 30), st.integers(-100, 100)), min_size=2, max_size=12),
    st.booleans(),
)
def test_an_interval_holds_its_mean_and_stays_in_range(cases, fixed_voices):
    rows = [{"speaker": speaker, "wer": errors / 20, "sim": sim / 100} for speaker, errors, sim in cases]
    found = summarise(rows, ["wer", "sim"], fixed_voices=fixed_voices)
    assert found["wer_low"] is None or 0 <= found["wer_low"] <= found["wer"] <= found["wer_high"] + 1e-9
    assert found["sim_low"] is None or -1 <= found["sim_low"] <= found["sim"] <= found["sim_high"] <= 1


def test_the_summary_leads_with_the_mean_of_rates():
    clean = {"speaker": "s", "silent": False, "substitutions": 0, "deletions": 0, "insertions": 0}
    rows = [clean | {"id": "a", "wer": 1.0, "words": 1, "deletions": 1}, clean | {"id": "b", "wer": 0.0, "words": 9}]
    summary = summarise(rows, ["wer"])
    assert [summary[name] for name in ("wer", "wer_pooled", "deletions", "insertions", "failed")] == [50, 10, 10, 0, 50]
    assert summary["resampled"] == "utterances"
    assert summarise(rows[:1], ["wer"])["wer_low"] is None


def test_no_errors_in_a_sample_do_not_prove_a_rate_of_zero():
    rows = [{"speaker": f"s{at % 2}", "wer": 0.0, "sim": 0.5} for at in range(100)]
    summary = summarise(rows, ["wer", "sim"])
    assert [summary[key] for key in ("resampled", "wer_low", "wer_high", "sim_low")] == ["speakers", 0, 3, None]


def test_the_pareto_front_keeps_what_nothing_cheaper_beats():
    points = [(3, 1.0), (1, 5.0), (2, 5.0), (1, 6.0), (4, 2.0)]
    assert cheapest.pareto_front(points, 1) == [(1, 5.0), (3, 1.0)]
    assert cheapest.pareto_front(points, -1) == [(1, 6.0)]
