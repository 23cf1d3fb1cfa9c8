import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from f5bench.report import markdown, statistics


def test_intervals_cover_the_truth_when_speakers_differ():
    random, speakers = np.random.default_rng(1), np.repeat(np.arange(39), 10)
    covered = []
    for _ in range(300):
        low, high = statistics.interval(random.normal(size=39)[speakers] + random.normal(size=390), speakers)
        covered.append(low < 0 < high)
    assert 0.92 <= np.mean(covered) <= 0.98


def test_the_summary_is_the_mean_of_rates():
    rows = [{"id": "a", "speaker": "s", "wer": 1.0, "words": 1}, {"id": "b", "speaker": "s", "wer": 0.0, "words": 9}]
    summary = statistics.summarise(rows, ["wer"])
    assert (summary["wer"], summary["resampled"]) == (pytest.approx(50), "utterances")
    assert statistics.summarise(rows[:1], ["wer"])["wer_low"] is None
    assert statistics.interval([0, 0, 0], ["a", "b", "c"]) is None


@given(st.text(alphabet="a_*`|<>[]()\\&#;~!", min_size=1, max_size=12))
def test_any_name_stays_text_in_a_table(name):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(f"| {markdown.escape(name)} | b |\n|--|--|")
    cell = next(token for token in tokens if token.type == "inline")
    assert [(child.type, child.content) for child in cell.children] == [("text", name)]
