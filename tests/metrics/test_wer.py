import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from f5bench.metrics import wer

CASES = Path(__file__).parents[1] / "data" / "wer_cases.jsonl"  # model-written, with the original scripts' rates
WORDS = st.lists(st.sampled_from(["a", "boat", "it's", "Sea,"]), max_size=8).map(" ".join)


@pytest.mark.parametrize("protocol", ["f5", "seedtts"])
def test_rates_equal_the_original_scripts(protocol, cli):
    rows = cli.json("wer", CASES, "--protocol", protocol)
    assert len(rows) == 60
    assert [row["wer"] for row in rows] == [row[protocol] for row in rows]


@given(WORDS.filter(bool), WORDS)
def test_the_counts_add_up(reference, hypothesis):
    found = wer.errors(reference, hypothesis, "en", "f5")
    assert found.words - found.deletions + found.insertions == len(hypothesis.split())
    assert found.wer == (found.substitutions + found.deletions + found.insertions) / len(reference.split())


def test_a_file_saved_on_windows(cli):
    row = {"Lang": "EN", "Reference": "a b", "Hypothesis": "a c"}
    Path("rows.jsonl").write_bytes(f"\ufeff\r\n{json.dumps(row)}\r\n\r\n".encode())
    assert [row["wer"] for row in cli.json("wer", "rows.jsonl")] == [0.5]
    assert "50.00%" in cli("wer", "rows.jsonl").out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "line 2"),
        ('{"lang": "en"}', "needs reference"),
        ('{"lang":"fr","reference":"","hypothesis":""}', "en, zh"),
    ],
)
def test_a_bad_row_is_named(line, cause, cli):
    Path("rows.jsonl").write_text(f"\n{line}\n")
    assert cause in cli.error("wer", "rows.jsonl")
