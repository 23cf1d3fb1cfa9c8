import csv
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from f5bench import report
from f5bench.core import InputError, Sampling
from f5bench.core.settings.report import ReportOptions
from f5bench.report import tables
from f5bench.results import breakdown, leaderboard
from f5bench.results.records import Row
from f5bench.stats.intervals import Statistic
from tests.results.made_up import result, spoken_by, with_failures


def with_field(scored, values):
    rows = [
        row._replace(fields={"x": str(one)} if one != "" else {}) for row, one in zip(scored.rows, values, strict=True)
    ]
    return replace(scored, rows=rows)


def groups(*scored, by="x"):
    [board] = leaderboard.boards(scored, by=[by])
    return {group.label: group for group in board.breakdowns[0].groups}


def test_a_group_has_the_figures_of_its_utterances_alone():
    seeds = [with_field(spoken_by(result(sampling=Sampling(seed=seed), cases=60), 7), "abc" * 20) for seed in (0, 1)]
    [alone] = leaderboard.boards([replace(one, rows=one.rows[1::3]) for one in seeds])
    group = groups(*seeds)["b"]
    assert (group.speakers, group.resampled) == (7, "speakers")
    for metric, found in group.intervals[0].items():
        assert found == pytest.approx(alone.entries[0].summary.intervals[metric])
    assert {one.resampled for one in groups(*seeds, by="speaker").values()} == {"utterances"}


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([10, 5, "", -5], ["-5", "5", "10", "(none)"]),
        (["b", 1, "", "a"], ["1", "a", "b", "(none)"]),
        (range(12, 0, -1), ["1 to 3", "4 to 6", "7 to 9", "10 to 12"]),
        ([0] * 30 + [*range(1, 10)], ["0", "1 to 9"]),
        (["inf", 0], ["0", "inf"]),
    ],
)
def test_groups_are_values_or_quartiles(values, labels):
    assert list(groups(with_field(result(cases=len(values)), values))) == labels


@given(st.lists(st.floats() | st.integers(0, 12) | st.just(""), min_size=1, max_size=30))
def test_every_utterance_is_in_exactly_one_group(values):
    found = groups(with_field(result(cases=len(values) + 1), [1, *values])).values()
    assert sorted(at for group in found for at in group.places) == list(range(len(values) + 1))


@pytest.mark.parametrize("by", ["x", "speaker"])
def test_intervals_keep_their_level_when_speakers_differ(by):
    random, hits = np.random.default_rng(0), []
    rows = [Row(str(at), str(at // 10), "a", True, fields={"x": str(at % 2)}) for at in range(60)]
    for _ in range(150):
        voices = random.normal(0, 3, 6)
        scores = Statistic((voices.repeat(10) + random.normal(0, 1, 60))[None], np.ones(60))
        found = breakdown.break_down(by, [replace(result(cases=1), rows=rows)], [{"sim": scores}])
        for group in found.groups:
            _, low, high = group.intervals[0]["sim"]
            hits.append(low <= (voices[int(group.label)] if by == "speaker" else 0) <= high)
    assert 0.92 < np.mean(hits) < 0.995


def test_of_many_groups_the_worst_are_shown_and_the_file_has_all(tmp_path):
    failing = with_failures(with_field(result(cases=50), [f"=g|{50 - at}" for at in range(50)]), "lost")
    [board] = report.write([failing], tmp_path, tmp_path, None, options=ReportOptions(by=["X"]))
    cells, remarks = tables.breakdown(board, board.breakdowns[0])
    assert cells[1] == ["=g|50", "f5 nfe 32", "1", "1", "100.00", "0.000", "1"]
    assert len(cells) == 21 and "20 of 50" in remarks[0]
    assert r"| =g\|50 |" in (tmp_path / "leaderboard.md").read_text()
    with (tmp_path / "breakdown.csv").open() as file:
        assert {line["group"] for line in csv.DictReader(file)} == {f"'=g|{at + 1}" for at in range(50)}
    with pytest.raises(InputError, match="speaker, text_length, x"):
        report.write([failing], tmp_path, tmp_path, None, options=ReportOptions(by=["prompt_length"]))
    report.write([failing], tmp_path, tmp_path, None)
    assert not (tmp_path / "breakdown.csv").exists()
