"""The texts are model-written."""

import pytest

from f5bench.core import InputError, language_id, languages

ENGLISH = ["The morning train was late again, so we walked to the village.", "She closed the gate behind her."]
MANDARIN = ["今天早上的火车又晚点了。", "我们只好走路去村里。"]
GERMAN = "Der Zug fährt heute später, weil es über Nacht geschneit hat."


def of(*texts):
    return language_id.of_list({f"row{index}": text for index, text in enumerate(texts)})


@pytest.mark.parametrize(
    ("code", "name", "text"),
    [
        ("de", "German", GERMAN),
        ("de", "German", GERMAN.upper()),
        ("es", "Spanish", "El tren de la mañana llegó tarde otra vez, así que fuimos a pie."),
        ("nl", "Dutch", "De trein was vanochtend weer te laat, dus zijn we gaan lopen."),
        ("ja", "Japanese", "東京へ行く"),
        ("ko", "Korean", "오늘은 날씨가 좋습니다."),
        ("yue", "Cantonese", "我唔知道佢哋喺邊度食飯。"),
        ("hi", "Hindi", "आज मौसम अच्छा है"),
        *(("zh", "Mandarin", text) for text in ("你好", "你們過得好嗎", "打开Visual Studio Code", "α粒子")),
        *(("en", "English", text) for text in ("Say this.", "Hello.", "One", "C'est la vie, he said.")),
        ("en", "English", "The word 你好 means hello."),
    ],
)
def test_one_text(code, name, text):
    assert of(text) == language_id.identify([text]) == code
    assert languages.name(code) == name


def test_names_and_borrowed_phrases_do_not_mix_a_list():
    assert of(*ENGLISH, "Giuseppe Verdi", "Guten Morgen.", "Hasta la vista!", "No.", "1984") == "en"
    assert of(*MANDARIN, "OK", "我喜欢 machine learning and deep learning", "他说 I will be back tomorrow") == "zh"


@pytest.mark.parametrize(
    ("texts", "stray"),
    [
        (ENGLISH, GERMAN),
        (ENGLISH, "你好"),
        (ENGLISH, "Открой окно"),
        (MANDARIN, "Open the window."),
        (MANDARIN, "東京へ行く"),
        (MANDARIN, "我唔知道佢哋喺邊度食飯，你講乜嘢呀？"),
        ([GERMAN], ENGLISH[0]),
    ],
)
def test_a_row_in_another_language_is_named(texts, stray):
    with pytest.raises(InputError, match=r"(?s)mixes languages.*:\n  row1 \(\w+\)$"):
        of(texts[0], stray, *texts * 4)


def test_one_such_row_is_found_in_a_long_list():
    with pytest.raises(InputError, match=r"row1 \(German\)"):
        of(ENGLISH[0], GERMAN, *ENGLISH * 1000)


@pytest.mark.parametrize("text", ["Hola.", "Bonjour", "123"])
def test_a_text_that_cannot_be_told_needs_lang(text):
    with pytest.raises(InputError, match="give --lang"):
        of(text)


def test_every_text_of_librispeech_pc_is_english(real_data):
    rows = (real_data / "librispeech_pc_test_clean_cross_sentence.lst").read_text().splitlines()
    texts = [row.split("\t")[5] for row in rows]
    assert {of(text) for text in texts} == {of(*texts)} == {"en"}


@pytest.mark.parametrize("code", ["english", "EN", "zz", "zh-cn"])
def test_an_unknown_code_is_refused(code):
    languages.check_code("de")
    with pytest.raises(InputError, match="ISO 639-1"):
        languages.check_code(code)


def test_a_close_call_between_two_languages_asks_for_lang():
    with pytest.raises(InputError, match=r"could be in .*Danish \(da\).*give --lang"):
        language_id.of_list({"a": "Toget er forsinket i dag fordi det har snødd."})
