"""Error rates beyond English and Mandarin."""

from pathlib import Path

import pytest
from faster_whisper.tokenizer import _LANGUAGE_CODES
from hypothesis import given
from hypothesis import strategies as st

from f5bench.core.languages import LANGUAGES
from f5bench.core.settings.judges import Judges
from f5bench.metrics import wer

# Model-written pairs, with the rates that `process_one` in CV3-Eval's utils/run_wer.py returned under jiwer 3.0.4.
# Mandarin transcripts were simplified first, as that script does. A rate is null where it raised an error.
CASES = Path(__file__).parents[1] / "data/cv3_cases.jsonl"


def test_rates_equal_those_of_cv3_evals_script(cli):
    rows = cli.json("wer", CASES, "--protocol", "cv3")
    assert len(rows) >= 100 and len({row["lang"] for row in rows}) == 9
    assert [row["wer"] for row in rows] == [row["cv3"] for row in rows]


def test_the_default_protocol_follows_each_rows_language(cli):
    named = {name: cli.json("wer", CASES, "--protocol", name) for name in ("f5", "cv3")}
    expected = [f5 if f5["lang"] in ("en", "zh") else cv3 for f5, cv3 in zip(*named.values(), strict=True)]
    assert cli.json("wer", CASES) == expected not in named.values()


def test_the_table_has_whispers_languages():
    assert set(LANGUAGES) == set(_LANGUAGE_CODES)
    by_characters = {code for code in LANGUAGES if wer.title(code) == "CER %"}
    assert by_characters == {"zh", "yue", "ja", "ko", "th", "lo", "km", "my", "bo"}
    defaults = [wer.WordErrorRate.downloads(Judges(), code) for code in ("de", "yue", "zh")]
    assert defaults == [["Systran/faster-whisper-large-v3"]] * 2 + [["funasr/paraformer-zh"]]


@pytest.mark.parametrize(
    ("language", "plain", "typed"),
    [
        ("de", "Er sagte ja zum Mädchen", "Er sagte »ja« zum Ma\u0308d\u00adchen…"),
        ("de", "Wie geht's sagte er", "‚Wie geht’s?‘, sagte er"),
        ("de", "große Straße", "GROẞE STRAẞE"),
        ("fr", "l'oeuf est là", "«\u202fL’œuf est\u00a0là\u202f!\u202f»"),
        ("es", "dónde está", "¿Dónde está?"),
        ("ru", "еще замок", "«Ещё» — за\u0301мок"),
        ("tr", "ışık için izmir", "IŞIK İÇİN I\u0307zmir"),
        ("ro", "și țara", "Şi ţara"),
        ("hi", "\u095bरा 25 दिन है", "ज\u093cरा २५ दिन है।"),
        ("ar", "كتب الولد 3", "كَتَبَ، الولـــدُ ٣؟"),
        ("fa", "کی میرود", "كي می\u200cرود؟"),
        ("he", "שלום ג'ון", "שָׁלוֹם ג׳ון"),
        ("am", "ሰላም ነው", "ሰላም፡ነው።"),
        ("th", "น้ำดี", "น\u0e4d\u0e49\u0e32\u200b ดี"),
        ("ja", "ガラスのtv", "「ｶﾞﾗｽ」の\u3000ＴＶ。"),
        ("ko", "한글 공부", "\u1112\u1161\u11ab글공부!"),
        ("yue", "佢哋学广东话", "佢哋學廣東話。"),
    ],
)
def test_a_text_scores_alike_however_it_is_typed(language, plain, typed):
    for pair in ((plain, typed), (typed, plain)):
        assert wer.errors(*pair, language, "cv3").wer == wer.number_normalised(*pair, language, "cv3") == 0
    assert wer.errors(typed, plain[1:], language, "cv3") == wer.errors(plain, plain[1:], language, "cv3")


@pytest.mark.parametrize(
    ("language", "text", "other", "units"),
    [
        ("de", "Maße", "Masse", 1),
        ("de", "schön", "schon", 1),
        ("da", "være", "vaere", 1),
        ("is", "Æði", "Aeði", 1),
        ("tr", "SIK", "sik", 1),
        ("hi", "दिन", "दीन", 1),
        ("ar", "سأل", "سال", 1),
        ("fa", "می\u200cرود", "رود", 1),
        ("uk", "мій", "міи", 1),
        ("mk", "ѓ", "г", 1),
        ("th", "น้ำ", "นำ", 3),
        ("lo", "ນ້ຳ", "ນຳ", 3),
        ("ja", "図書", "図书", 2),
        ("ja", "ビール", "ビル", 3),
        ("bo", "བོད་སྐད།", "བད་སྐད།", 6),
    ],
)
def test_what_a_language_tells_apart_stays_one_error(language, text, other, units):
    found = wer.errors(text, other, language, "cv3")
    assert (found.words, found.wer) == (units, 1 / units)


@given(st.text(max_size=30), st.sampled_from(list(LANGUAGES)))
def test_any_text_equals_itself_in_any_language(text, language):
    assert not wer.errors(text, text, language, "cv3").wer
