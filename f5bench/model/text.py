"""Tokenisers and vocabularies. Imports no torch."""

import re
import string
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from f5bench import store
from f5bench.core import InputError

PAUSE = ","
LETTERS = (" ", PAUSE, "'", *string.ascii_lowercase)  # the vocabulary of the `letters` tokeniser
_STRAIGHTEN = str.maketrans(";“”‘’", ",\"\"''")


def _is_han(character: str) -> bool:
    return 0x3100 <= ord(character) <= 0x9FFF


def _spell_han(word: str) -> list[str]:
    """Each Han character as a space and its tone-numbered syllable; other characters as they are."""
    from pypinyin import Style, lazy_pinyin

    # `errors=list` gives one entry for each character that has no reading, so the two stay in step.
    syllables = lazy_pinyin(word, style=Style.TONE3, tone_sandhi=True, errors=list)  # type: ignore[arg-type]
    return [
        token
        for character, syllable in zip(word, syllables, strict=True)
        for token in ((" ", syllable) if _is_han(character) else (character,))
    ]


def pinyin(text: str) -> list[str]:
    """The published models' tokens: characters, but pinyin syllables for Mandarin."""
    import rjieba

    tokens: list[str] = []
    for word in rjieba.cut(text.translate(_STRAIGHTEN)):
        if word.isascii():
            if len(word) > 1 and tokens and tokens[-1] not in (" ", ":", "'", '"'):
                tokens.append(" ")
            tokens += word
        elif len(word.encode()) == 3 * len(word):  # readings and tone sandhi depend on the whole word
            tokens += _spell_han(word)
        else:
            tokens += [token for character in word for token in _spell_han(character)]
    return tokens


def letters(text: str) -> list[str]:
    """The bundled models' tokens: lower-case letters, with a pause at each end and for each run of punctuation."""
    text = unicodedata.normalize("NFKD", text.translate(_STRAIGHTEN)).lower()
    text = re.sub(r"""[\u0300-\u036f"]|(?<![a-z])'|'(?![a-z])""", "", text)
    text = re.sub(r"\s*(?:(?:[,.:!?()\[\]—–]|--+| - )\s*)+", PAUSE, f"{PAUSE}{text}{PAUSE}")
    return list(re.sub(r"[\s-]+", " ", text))


TOKENISERS: dict[str, Callable[[str], list[str]]] = {"pinyin": pinyin, "char": list, "letters": letters}


class Vocabulary:
    """Tokens in embedding order. Row 0 of the embedding is the filler, so ids start at 1."""

    def __init__(self, tokens: Iterable[str]) -> None:
        self.tokens = tuple(tokens)
        self._ids = {token: index for index, token in enumerate(self.tokens, 1)}

    def __len__(self) -> int:
        return len(self.tokens)

    def ids(self, tokens: Sequence[str]) -> list[int]:
        """An unknown token reads as a space, as it did when the published models were trained."""
        return [self._ids.get(token, 1) for token in tokens]

    def unknown(self, tokens: Sequence[str]) -> list[str]:
        return [token for token in tokens if token not in self._ids]

    def extended(self, tokens: Iterable[str]) -> "Vocabulary":
        return Vocabulary([*self.tokens, *sorted(set(tokens) - set(self.tokens))])

    def to_text(self) -> str:
        return "".join(f"{token}\n" for token in self.tokens)

    @classmethod
    def read(cls, path: Path) -> "Vocabulary":
        """One token a line. Only line endings are removed, since white space can be a token."""
        tokens = re.sub(r"(?m)^ {2,}$", "", store.read_text(path)).rstrip("\n").split("\n")
        if tokens[0] != " ":
            raise InputError(f"{path}: the first line of a vocabulary must be exactly one space")
        if "" in tokens:
            raise InputError(f"{path}, line {tokens.index('') + 1}: an empty line would shift every later token's id")
        return cls(tokens)
