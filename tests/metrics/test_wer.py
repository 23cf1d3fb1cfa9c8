import json
import os
import subprocess
import sys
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


def test_words_that_the_scripts_would_join_are_pointed_out(cli):
    rows = [{"lang": "en", "reference": text, "hypothesis": "a b"} for text in ("a b", "a\u00a0b")]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert "line 2 (1 in all)" in cli("wer", "rows.jsonl").err


def test_json_is_utf8_in_any_locale():
    command = [sys.executable, "-m", "f5bench", "wer", CASES, "--json"]
    printed = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True).stdout
    assert "山" in printed.decode()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "line 2"),
        ("[", "each line holds one"),
        ('{"lang": "en"}', "needs reference"),
        ('{"lang":"fr","reference":"","hypothesis":""}', "en, zh"),
    ],
)
def test_a_bad_row_is_named(line, cause, cli):
    Path("rows.jsonl").write_text(f"\n{line}\n")
    assert cause in cli.error("wer", "rows.jsonl")


@pytest.mark.parametrize(
    ("language", "written", "said"),
    [
        ("en", "It cost $1,200 in 1984.", "it cost twelve hundred dollars in nineteen eighty-four"),
        ("en", "Twenty-five, or 3.5%, on the 21st!", "25 or three point five percent on the twenty first"),
        ("en", "Count 1, 2, 5.", "count one two five"),
        ("zh", "他有25本书", "他有二十五本书"),
    ],
)
def test_numbers_can_be_normalised(language, written, said):
    assert wer.number_normalised(written, said, language, "f5") == 0 < wer.errors(written, said, language, "f5").wer
    assert wer.number_normalised(written.replace("5", "6").replace("4", "6"), said, language, "f5") > 0


def test_normalising_numbers_changes_nothing_else():
    pair = "A well-known baker's shop, Mr. Grey.", "a well known bakers shop mister grey", "en"
    assert all(wer.number_normalised(*pair, name) == wer.errors(*pair, name).wer > 0 for name in ("f5", "seedtts"))
