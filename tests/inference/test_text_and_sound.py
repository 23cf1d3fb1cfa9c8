from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from f5bench.core import Audio, InputError
from f5bench.inference import chunking, upstream_toml, waveform


@given(
    st.lists(st.sampled_from(["word", " ", ". ", ", ", "你好", "。", "\n\n", "x" * 40]), max_size=40),
    st.integers(12, 60),
)
def test_splitting_loses_no_word_and_keeps_to_the_size(parts, most):
    text = "".join(parts)
    pieces = chunking.split(text, most)
    assert all(len(piece.encode()) <= most for piece in pieces)
    assert [*filter(str.isalnum, "".join(pieces))] == [*filter(str.isalnum, text)]


def test_text_is_split_at_sentence_ends():
    text = 'Mr. J. Grey paid 3.50 for it. "Why?" she asked,\nand left. 好的。走吧！'
    assert chunking.split(text, 32) == ["Mr. J. Grey paid 3.50 for it.", '"Why?" she asked, and left.', "好的。走吧！"]
    assert chunking.split("One. Two. Three.", 99, short_start=True) == ["One.", "Two. Three."]


@pytest.mark.parametrize(
    ("most", "pieces"),
    [
        (70, ["आज मौसम बहुत अच्छा है। ", "डॉ. शर्मा यहाँ आए, ", "और हम सब बाज़ार गए॥ ", "क्या तुम आओगे?"]),
        (33, ["今天天气很好,", "我们去公园散步,", "一共花了3.14元,", "Mr. Smith也带来了1,200人"]),
        (40, ["今日はいい天気ですね。", "散歩に行きましょうか、", "公園まで。"]),
        (44, ["آپ کیسے ہیں؟ ", "میں بالکل ٹھیک ہوں، ", "بہت شکریہ۔"]),
        (42, ["Das war gut. ", "Am 3. Mai kam z.B. Dr. Meier bei uns an."]),
        (32, ['"One is here and so. ', "Mr. Two is here too. ", 'Three is here." He left.']),
        (20, ["we went to see ", "Mr. Smith and paid ", "3.14 there"]),
        (16, ["A heading\n \n", "and its text"]),
    ],
)
def test_text_is_cut_at_its_own_punctuation(most, pieces):
    assert chunking.split("".join(pieces), most) == [piece.strip() for piece in pieces]


@given(
    st.lists(st.sampled_from(["क्षि", "का", "e\u0301\u0323", "น้ำ", "\u1112\u1161\u11ab"]), min_size=1),
    st.integers(1, 30),
)
def test_no_grapheme_is_cut(graphemes, most):
    pieces = chunking.split("".join(graphemes), most)
    assert set(accumulate(map(len, pieces))) <= set(accumulate(map(len, graphemes)))
    assert "".join(pieces) == "".join(graphemes)


def test_tags_change_the_voice():
    assert chunking.by_voice("A [1] [Town] b. [main]", ["main", "town"], "main") == [
        ("main", "A [1] "),
        ("town", " b. "),
    ]


@given(st.lists(st.integers(0, 40), min_size=1, max_size=6))
def test_a_cross_fade_keeps_a_steady_level(lengths):
    joined = np.concatenate(
        [part.samples for part in waveform.cross_faded([Audio(np.ones(n), 100) for n in lengths], 0.1)]
    )
    np.testing.assert_allclose(joined, 1)
    if min(lengths) >= 10:
        assert len(joined) == sum(lengths) - 10 * (len(lengths) - 1)


def test_only_long_silences_are_shortened():
    clip = Audio(np.repeat([1.0, 0, 1, 0, 1], [1000, 300, 1000, 3000, 1000]), 1000)
    short = waveform.without_long_silences(clip)
    assert (short.samples.sum(), short.seconds) == (3000, pytest.approx(3.8, abs=0.05))


def test_upstreams_toml_is_read_as_saved_on_windows(tmp_path):
    (tmp_path / "examples").mkdir()
    (tmp_path / "examples/a.wav").touch()
    lines = [
        'ref_audio = "examples/a.wav"',
        'gen_text = "Hi."',
        'gen_file = ""',
        "sway_sampling_coef = 0",
        "save_chunk = false",
    ]
    file = tmp_path / "examples/story.toml"
    file.write_text(
        "\n".join([*lines, "[voices.town]", 'ref_audio = "a.wav"', "speed = 0.8"]), "utf-8-sig", newline="\r\n"
    )
    config, clip = upstream_toml.read(file), tmp_path / "examples/a.wav"
    assert config.options() == {"ref_audio": str(clip), "text": "Hi.", "sway": 0, "remove_silence": False}
    assert config.voices == {"town": upstream_toml.Reference(clip, "", 0.8)}
    for line, cause in {
        "nfe = 3": "line 1: .*choose from .*nfe_step",
        'speed = 1\n[voices.a]\nref_audio = "a"\nspeed = "slow"': "line 4: .*speed.*slow",
        'ref_audio = "C:\\Users\\a.wav"': "line 1.*Windows path",
        "target_rms = 0.2": "nothing like",
        "a = ": "line 1",
    }.items():
        file.write_text(f"{line}\n")
        with pytest.raises(InputError, match=cause):
            upstream_toml.read(file)
