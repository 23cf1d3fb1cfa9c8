"""Tokenisers and vocabularies. Imports no torch."""

import re
import string
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import regex

from f5bench.core import InputError, store

PAUSE = ","
LETTERS = (" ", PAUSE, "'", *string.ascii_lowercase)  # the vocabulary of the `letters` tokeniser
_HAN = range(0x3100, 0xA000)
_IDEOGRAPHS = range(0x4E00, 0xA000)
_SYLLABLE = re.compile("[a-z]+[1-4]")
_STRAIGHTEN = str.maketrans(";“”‘’", ",\"\"''")


def composed(text: str) -> str:
    """Join each letter and its accents into one character, where Unicode has one.

    Unlike NFC, this never splits a character or reorders marks, so composed text keeps upstream's tokens.
    """
    if unicodedata.is_normalized("NFC", text):
        return text
    return regex.sub(r"\X", lambda letter: min(letter[0], unicodedata.normalize("NFC", letter[0]), key=len), text)


def _han_to_pinyin(word: str) -> list[str]:
    """Each Han character as a space and its tone-numbered syllable; other characters as they are."""
    from pypinyin import Style, lazy_pinyin

    # `errors=list` gives one entry for each character that has no reading, so the two stay in step.
    syllables = lazy_pinyin(word, style=Style.TONE3, tone_sandhi=True, errors=list)  # type: ignore[arg-type]
    pairs = zip(word, syllables, strict=True)
    return [token for char, syllable in pairs for token in ((" ", syllable) if ord(char) in _HAN else (char,))]


def pinyin(text: str) -> list[str]:
    """The published models' tokens: characters, but pinyin syllables for Mandarin."""
    import rjieba

    tokens: list[str] = []
    for word in rjieba.cut(composed(text).translate(_STRAIGHTEN)):
        if word.isascii():
            if len(word) > 1 and tokens and tokens[-1] not in (" ", ":", "'", '"'):
                tokens.append(" ")
            tokens += word
        elif len(word.encode()) == 3 * len(word):  # readings and tone sandhi depend on the whole word
            tokens += _han_to_pinyin(word)
        else:
            tokens += [token for character in word for token in _han_to_pinyin(character)]
    return tokens


def letters(text: str) -> list[str]:
    """The bundled models' tokens: lower-case letters, with a pause at each end and for each run of punctuation."""
    text = unicodedata.normalize("NFKD", text.translate(_STRAIGHTEN)).lower()
    text = re.sub(r"""[\u0300-\u036f"]|(?<![a-z])'|'(?![a-z])""", "", text)
    text = re.sub(r"\s*(?:(?:[,.:!?()\[\]—–]|--+| - )\s*)+", PAUSE, f"{PAUSE}{text}{PAUSE}")
    return list(re.sub(r"[\s-]+", " ", text))


def characters(text: str) -> list[str]:
    return list(composed(text))


TOKENISERS: dict[str, Callable[[str], list[str]]] = {"pinyin": pinyin, "char": characters, "letters": letters}


def _length_without_blanks(lines: Sequence[str]) -> int:
    """How many lines there are before the blank ones at the end. A single space is a token."""
    return max(count for count, line in enumerate(lines, 1) if line == " " or line.strip(" "))


class Vocabulary:
    """Tokens in embedding order. Row 0 of the embedding is the filler, so ids start at 1."""

    def __init__(self, tokens: Iterable[str]) -> None:
        self.tokens = tuple(tokens)
        self._ids = {token: index for index, token in enumerate(self.tokens, 1)}
        self._is_decomposed = all(unicodedata.is_normalized("NFD", token) for token in self.tokens)

    def __len__(self) -> int:
        return len(self.tokens)

    def ids(self, tokens: Sequence[str]) -> list[int]:
        """An unknown token gets the id of the space, as it did when the published models were trained."""
        return [self._ids.get(part, 1) for token in tokens for part in self._parts(token)]

    def encode(self, text: str, tokeniser: str) -> list[int]:
        return self.ids(TOKENISERS[tokeniser](text))

    def unknown(self, tokens: Sequence[str]) -> list[str]:
        return [token for token in tokens if self._parts(token)[0] not in self._ids]

    def tokenisers(self) -> list[str]:
        """The tokenisers that can have made it: pinyin if it has syllables, char if it has what pinyin replaces.

        It is empty if there is no sign of either. A pinyin vocabulary that was extended with kanji shows both.
        """
        han = (token for token in self.tokens if len(token) == 1 and ord(token) in _IDEOGRAPHS)
        signs = {
            "pinyin": any(_SYLLABLE.fullmatch(token) for token in self.tokens),
            "char": any(token not in _han_to_pinyin(token) for token in han),
        }
        return [name for name, is_shown in signs.items() if is_shown]

    def _parts(self, token: str) -> list[str]:
        """Split an accented letter into the letter and its accents, if the vocabulary has only those."""
        if token in self._ids or len(token) != 1 or not self._is_decomposed:
            return [token]
        parts = list(unicodedata.normalize("NFD", token))
        return parts if all(part in self._ids for part in parts) else [token]

    def fitted(self, size: int) -> "Vocabulary":
        """Cut the vocabulary to a checkpoint's `size`, if blank or repeated lines explain the difference.

        Blank lines at the end may have been added after training, and upstream counts a repeated line once.
        """
        sizes = (_length_without_blanks(self.tokens), len(self._ids))
        return Vocabulary(self.tokens[:size]) if size in sizes else self

    def extended(self, tokens: Iterable[str]) -> "Vocabulary":
        return Vocabulary([*self.tokens, *sorted(set(tokens) - set(self.tokens))])

    def to_text(self) -> str:
        return "".join(f"{token}\n" for token in self.tokens)

    @classmethod
    def read(cls, path: Path) -> "Vocabulary":
        """One token a line, as upstream reads it: white space can be a token, and so can an empty line."""
        lines = store.read_text(path).removesuffix("\n").split("\n")
        if lines[0] != " ":
            raise InputError(f"{path}: the first line of a vocabulary must be exactly one space")
        end = _length_without_blanks(lines)
        return cls([*lines[:end], *(blank for blank in dict.fromkeys(lines[end:]) if blank not in lines[:end])])
