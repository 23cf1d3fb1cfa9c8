import pytest
from hypothesis import given
from hypothesis import strategies as st

from f5bench.core import InputError
from f5bench.model.text import Vocabulary, letters, pinyin


@pytest.mark.parametrize(
    "content",
    [b" \na\n\xe3\x80\x80\nb\n", b"\xef\xbb\xbf \r\na\r\n\xe3\x80\x80\r\nb", b" \na\n\xe3\x80\x80\nb\n\n  \n"],
)
def test_a_vocabulary_is_read_whole_however_it_was_saved(content, tmp_path):
    (tmp_path / "vocab.txt").write_bytes(content)
    vocabulary = Vocabulary.read(tmp_path / "vocab.txt")
    assert vocabulary.tokens == (" ", "a", "\u3000", "b")
    assert vocabulary.ids(["b", "?", " "]) == [4, 1, 1]


@pytest.mark.parametrize(("content", "cause"), [("a\nb\n", "one space"), (" \n\na\n", "line 2"), ("", "one space")])
def test_a_vocabulary_whose_ids_would_shift_is_refused(content, cause, tmp_path):
    (tmp_path / "vocab.txt").write_text(content)
    with pytest.raises(InputError, match=cause):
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
    assert len(pinyin(text)) >= len(text)
