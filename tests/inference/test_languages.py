import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from f5bench import InputError, Speaker
from f5bench.core import Audio, audio, devices
from f5bench.inference import alignment, durations, normalisation, transcriber, voices
from f5bench.metrics.asr.base import Transcription
from f5bench.model import prompting
from tests.support import MINI

MANDARIN = Path(os.environ.get("F5BENCH_TEST_DATA", ""), "seedtts_layout/zh/prompt-wavs/BAC009S0150W0130.wav")


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("In 1984, 25% of 1,200", "In nineteen eighty-four, twenty-five percent of one thousand two hundred"),
        ("$1 or $3.50 or £2.5 million", "one dollar or three dollars fifty or two point five million pounds"),
        ("the 21st at 7:05, -3", "the twenty-first at seven oh five, minus three"),
        ("20 ms. Then", "twenty ms. Then"),
        ("Mrs. B12 007", "missus B twelve zero zero seven"),
    ],
)
def test_numbers_are_spelled(written, said):
    assert normalisation.in_words(written, "en") == said


@given(st.text(alphabet="0189$.,:%- sth", max_size=40))
def test_no_digit_is_left(text):
    assert not any(map(str.isdigit, normalisation.in_words(text, "en")))


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("今天有23个人参加会议。", "今天有二十三个人参加会议。"),
        ("2024年3月5日增长了12.5%", "二零二四年三月五日增长了百分之十二点五"),
        ("1990-1995年涨了10-20％，用了100年", "一九九零到一九九五年涨了百分之十到百分之二十，用了一百年"),
        ("第2名有2个人，共1,200元和２３本书", "第二名有两个人，共一千二百元和二十三本书"),
        ("请在10:30打13800138000，外面是-5℃", "请在十点三十分打一三八零零一三八零零零，外面是零下五摄氏度"),
        ("I have 3 cats. 今天有23个人参加会议。", "I have 3 cats. 今天有二十三个人参加会议。"),
        (
            "Er zahlte 1984 für 1.200 Bücher 3,5 % mehr.",
            "Er zahlte neunzehnhundertvierundachtzig für eintausendzweihundert Bücher drei Komma fünf Prozent mehr.",
        ),
        ("J'ai 1 200 chats.", "J'ai mille deux cents chats."),
        ("मेरे पास २३ किताबें और 1,00,000 रुपये हैं।", "मेरे पास तेईस किताबें और एक लाख रुपये हैं।"),
        ("猫が23匹います。", "猫が二十三匹います。"),
    ],
)
def test_numbers_are_spelled_in_the_language_around_them(written, said):
    assert normalisation.spell_out(written, english=False) == said


def test_a_bare_number_is_in_the_language_of_the_reference():
    assert normalisation.spell_out("23", "今天天气很好。") == "二十三"


@pytest.mark.filterwarnings("error")  # cn2an only warns of a number that it cannot read
@given(st.text(alphabet="0129$.,:%-/ 年月个", max_size=40), st.sampled_from(["zh", "de", "hi"]))
def test_no_digit_is_left_in_other_languages(text, code):
    assert not any(map(str.isdigit, normalisation.in_words(text, code)))


def test_the_model_gets_no_english_numbers_for_another_language(nano):
    speaker = Speaker(nano)
    assert [piece.text for piece in speaker.chunks("Ich habe 23 Katzen.", None, 1, tags=True)] == [
        "Ich habe dreiundzwanzig Katzen."
    ]
    with pytest.raises(InputError, match=r"Bangla.*write them as words"):
        speaker.say("আমার কাছে 23 টি বই আছে।")


@pytest.mark.parametrize(
    ("text", "joint"),
    [
        ("आज मौसम अच्छा है", ". "),
        ("अच्छा है।", ". "),
        ("你好", ". "),
        ("你好。", ""),
        ("你好？", ". "),
        ("ですね", ". "),
        ("привет", ". "),
        ("café", ". "),
        ("Yes,", ". "),
        ("Yes.", " "),
    ],
)
def test_a_reference_is_joined_to_the_text_as_in_upstreams_inference(text, joint):
    voice, arch = voices.read(MINI / "john-prompt-0.flac", text, None), SimpleNamespace(tokeniser="char")
    assert "".join(prompting.tokens(voice.text, "नमस्ते", arch)) == f"{text}{joint}नमस्ते"


@pytest.mark.parametrize(
    ("asr", "language", "spoken", "device", "last"),
    [
        (None, None, "en", "cuda:0", ("openai/whisper-base", None)),
        (None, None, "zh", "cpu", ("openai/whisper-small", "zh")),
        (None, None, "hi", "cuda:0", ("Systran/faster-whisper-large-v3", "hi")),
        (None, "de", "en", "cpu", ("openai/whisper-small", "de")),
        ("mine", None, "zh", "cpu", ("mine", None)),
    ],
)
def test_the_recogniser_suits_the_spoken_language(asr, language, spoken, device, last, monkeypatch):
    def recogniser(name, code, *_):
        return lambda _: [Transcription(f"{(name, code)}", language=spoken)]

    monkeypatch.setattr(transcriber, "_recogniser", recogniser)
    monkeypatch.setattr(devices, "choose", lambda _: device)
    assert transcriber.Transcriber(asr, language, "auto")(Audio(np.ones(10, np.float32), 8000)) == f"{last}"


@pytest.mark.skipif(not MANDARIN.exists(), reason="needs real Mandarin speech in F5BENCH_TEST_DATA")
def test_a_mandarin_reference_is_transcribed_in_mandarin(nano, whisper):
    assert "安全" in Speaker(nano, asr=whisper).voice(MANDARIN).text


def test_lang_is_any_of_whispers_languages(nano, whisper):
    assert Speaker(nano, asr=whisper, lang="de").voice(MINI / "john-0.flac").text
    with pytest.raises(InputError, match="no language with the code 'german'"):
        Speaker(nano, asr=whisper, lang="german").voice(MINI / "john-0.flac")


def test_only_english_is_aligned():
    with pytest.raises(InputError, match="seems to be German; give the spans"):
        alignment.changes(audio.read(MINI / "john-0.flac"), "Der Mann sitzt am Feuer.", "Der Mann sitzt am Tor.", "cpu")


@pytest.mark.parametrize(
    ("old", "new", "spans", "transcribed", "lengths"),
    [
        ("aa bb cc dd", "aa ww xx yy zz cc dd", [(1, 2)], False, [4]),
        ("今天很好", "今年夏日里很好", [(1, 2)], False, [4]),
        ("एक दो सौ नौ", "एक आज कल घर जा सौ नौ", [(1, 2)], False, [4]),
        ("aa bb cc dd", "xx yy bb zz", [(0, 1), (2, 4)], False, [2, 1]),
        ("aa bb cc dd", "Aa, bb cc dd!", [(1, 2)], False, [1]),
        ("這個問題", "这个问题", [(1, 2)], True, [1]),
        ("aa bb cc dd", "xx yy bb cc misheard", [(0, 1)], True, [2]),
    ],
)
def test_a_span_gets_the_time_that_its_words_need(old, new, spans, transcribed, lengths):
    clip = Audio(np.ones(4000, np.float32), 1000)  # four words of a second each
    assert durations.lengths(clip, spans, old, new, transcribed=transcribed) == pytest.approx(lengths)
