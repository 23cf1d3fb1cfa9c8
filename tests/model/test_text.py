import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from f5bench.core import InputError
from f5bench.model.text import TOKENISERS, Vocabulary, composed, letters, pinyin


@pytest.mark.parametrize(
    "content",
    [b" \na\n\xe3\x80\x80\nb\n", b"\xef\xbb\xbf \r\na\r\n\xe3\x80\x80\r\nb", b" \na\n\xe3\x80\x80\nb\n\n  \n"],
)
def test_a_vocabulary_is_read_whole_however_it_was_saved(content, tmp_path):
    (tmp_path / "vocab.txt").write_bytes(content)
    vocabulary = Vocabulary.read(tmp_path / "vocab.txt").fitted(4)
    assert vocabulary.tokens == (" ", "a", "\u3000", "b")
    assert vocabulary.ids(["b", "?", " "]) == [4, 1, 1]


@pytest.mark.parametrize(
    ("content", "tokens"),
    [(" \na\nb\nc\n\n\n", (" ", "a", "b", "c", "")), (" \n\na\n", (" ", "", "a")), (" \n\na\n\n", (" ", "", "a"))],
)
def test_an_empty_line_is_a_token_as_upstream_counts(content, tokens, tmp_path):
    (tmp_path / "vocab.txt").write_text(content)
    vocabulary = Vocabulary.read(tmp_path / "vocab.txt")
    assert vocabulary.tokens == tokens
    (tmp_path / "vocab.txt").write_text(vocabulary.to_text())
    assert Vocabulary.read(tmp_path / "vocab.txt").tokens == tokens


def test_only_blank_or_repeated_lines_give_way_to_a_checkpoint():
    assert [len(Vocabulary([" ", "a", "b", ""]).fitted(size)) for size in (2, 3, 4, 5)] == [4, 3, 4, 4]
    assert Vocabulary(" aab").fitted(3).ids("a") == [3]


@pytest.mark.parametrize("tokeniser", TOKENISERS)
def test_decomposed_text_gives_the_same_tokens(tokeniser):
    text = "Ein café für Việt, 한국 が 你好"
    assert TOKENISERS[tokeniser](unicodedata.normalize("NFD", text)) == TOKENISERS[tokeniser](text)


def test_composed_text_keeps_its_characters_and_their_order():
    text = "\u095b \u0628\u0651\u064e"  # NFC would split the first, and swap the marks of the second
    assert TOKENISERS["char"](text) == list(text)


def test_a_vocabulary_of_decomposed_letters_reads_composed_text():
    vocabulary = Vocabulary(" e\u0301")
    assert (vocabulary.ids("éè"), vocabulary.unknown("éè")) == ([2, 3, 1], ["è"])
    assert vocabulary.extended("à").ids("é") == [1]  # any other vocabulary reads it as upstream does


@pytest.mark.parametrize("content", ["a\nb\n", "\n \na\n", ""])
def test_a_vocabulary_whose_ids_would_shift_is_refused(content, tmp_path):
    (tmp_path / "vocab.txt").write_text(content)
    with pytest.raises(InputError, match="one space"):
        Vocabulary.read(tmp_path / "vocab.txt")


def test_the_published_vocabulary(real_data):
    assert len(Vocabulary.read(real_data / "vocab.txt")) == 2545


def test_letters():
    tokens = letters("“Well-known,” he said -- it’s the sailors' café... (really)?")
    assert "".join(tokens) == ",well known,he said,it's the sailors cafe,really,"


@given(st.text(max_size=40))
def test_any_text_can_be_tokenised(text):
    tokens = letters(text)
    assert tokens[0] == tokens[-1] == ","
    assert len(pinyin(text)) >= len(composed(text))
