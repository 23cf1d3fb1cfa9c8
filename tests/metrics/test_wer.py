import json
import os
import string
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
        ('{"lang": "en", "reference": "a \\ud83d", "hypothesis": "a"}', "half of a character"),
        ('{"lang":"zu","reference":"","hypothesis":""}', "in Zulu"),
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


@pytest.mark.parametrize("protocol", ["f5", "seedtts"])
@pytest.mark.parametrize(
    ("language", "plain", "typed"),
    [
        ("en", "I don't think it's so, isn't it?", "I don’t think itʼs so, isn´t it?"),
        ("en", "\"Say 'no' twice.\"", "«Say ‘no’ twice.»"),
        ("en", "A café", "A cafe\u0301"),
        ("en", "The first oeuvre, 25 in all", "Ｔｈｅ ﬁrst œuvre， ２５ in all"),
        ("en", "Twenty-five - or so... well--no", "Twenty\u2011five \u2012 or so… well\u2015no"),
        ("en", "A wonderful day out", "\ufeffA won\u00adder\u200bful\u00a0day\u2060\tout"),
        ("zh", "这个软体很难学，头发乱了。", "這個軟體很難學，頭髮亂了。"),
        ("zh", "他看着计程车", "他看著計程車"),
        ("zh", "请打开wifi,说“好”25次", "请 打开\u3000ＷiFi，说'好'２５次\u200b"),
    ],
)
def test_a_text_scores_alike_however_it_is_typed(language, plain, typed, protocol):
    for pair in ((typed, plain), (plain, typed)):
        assert wer.errors(*pair, language, protocol).wer == wer.number_normalised(*pair, language, protocol) == 0
    misheard = plain[:-3]
    assert wer.errors(typed, misheard, language, protocol) == wer.errors(plain, misheard, language, protocol)
    assert wer.errors(typed, misheard, language, protocol).wer > 0


def test_published_text_is_scored_as_it_was_typed():
    assert wer.errors("I don’t go", "I don't go", "en", "seedtts", published=True).wer == 1 / 3
    assert wer.errors("這個好", "這個好", "zh", "f5", published=True).wer == 2 / 3


@given(st.data(), st.sampled_from(["f5", "seedtts"]), st.sampled_from(["en", "zh"]))
def test_plain_text_scores_as_in_the_papers_scripts(data, protocol, language):
    alphabet = {"en": "abAB15 " + string.punctuation, "zh": "今天气很好后面发干25℃，。！？、“”‘’《》—…·"}[language]
    texts = [data.draw(st.text(alphabet, max_size=12)) for _ in range(2)]
    for score in (wer.errors, wer.number_normalised):
        assert score(*texts, language, protocol) == score(*texts, language, protocol, published=True)


def test_differences_are_stretches_of_words_or_characters():
    assert wer.differences("A red boat, here.", "a goat here", "en", "f5")[-1] == wer.Stretch("equal", "here", "here")
    assert wer.differences("今天很好", "今天不好", "zh", "f5") == [
        wer.Stretch("equal", "今天", "今天"),
        wer.Stretch("substitute", "很", "不"),
        wer.Stretch("equal", "好", "好"),
    ]


@given(WORDS.filter(bool), WORDS)
def test_differences_hold_both_texts_whole(reference, transcript):
    found = wer.differences(reference, transcript, "en", "seedtts")
    assert " ".join(part.reference for part in found).split() == reference.lower().replace(",", "").split()
    assert " ".join(part.transcript for part in found).split() == transcript.lower().replace(",", "").split()
