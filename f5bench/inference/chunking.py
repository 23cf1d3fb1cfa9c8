"""Splitting a long text into chunks that a model can say in one pass."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise

import regex
import sentencex

from f5bench.core import InputError, check_name, language_id

MAX_CHARACTERS = 100_000
_LONGEST_GRAPHEME = 32  # code points
_Finder = Callable[[str], Iterable[int]]  # the places where a text may be cut
_GRAPHEME = regex.compile(r"\X")
_TAG = re.compile(r"\[([^\W\d]\w*)\]")
_TITLE = r"(?<![A-Za-z])(?:Mrs?|Ms|Dr|Prof|डॉ)\.\s*\K"  # the segmenter misses these, as in "元,Mr. Smith"
_OPENING = regex.compile(r"""[\p{Ps}\p{Pi}]|(?<!\S)["']""")
_PUNCTUATION_ENDS = r"""(?![\p{Term}\p{Pe}\p{Pf}—…]|["']\s)"""
# Where a sentence that is too long is split, from the best place to the last resort.
_BREAKS = (
    rf"(?<=[\p{{Term}}—…])(?<!\.){_PUNCTUATION_ENDS}(?!(?<=\d[,:])\d)",  # after a clause, but not inside 1,200 or 7:05
    r"(?<!\.)(?=\s)",  # a full stop inside a sentence belongs to an abbreviation, such as "Mr."
    rf"(?w)\b(?<!\.\s?){_PUNCTUATION_ENDS}",  # Unicode's word boundaries, for scripts that have no spaces
    r"",
)


def has_words(text: str) -> bool:
    return any(character.isalnum() for character in text)


def check(text: str, limit: int = MAX_CHARACTERS, name: str = "the text") -> None:
    if len(text) > limit:
        raise InputError(f"{name} has {len(text)} characters; the limit is {limit}")
    if broken := regex.search(r"\p{Surrogate}", text):
        raise InputError(f"{name} is not valid Unicode: character {broken.start() + 1} is {broken[0]!a}")
    if any(len(grapheme) > _LONGEST_GRAPHEME for grapheme in _GRAPHEME.findall(text)):
        raise InputError(f"a letter of {name} is made of more than {_LONGEST_GRAPHEME} characters")
    if not has_words(text):
        raise InputError(f"{name} is empty, or has no word to say")


def by_voice(text: str, voices: Collection[str], first: str) -> list[tuple[str, str]]:
    """Split `text` at each `[name]` tag, into pairs of a voice and its text. `first` is the voice before any tag."""
    parts, names = [first, *_TAG.split(text)], {name.casefold(): name for name in voices}
    for name in parts[2::2]:
        check_name("voice in square brackets,", name.casefold(), names)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [(names[name.casefold()], stretch) for name, stretch in pairs if has_words(stretch)]


def _cut(text: str, places: Iterable[int]) -> list[str]:
    """`text` cut at those of `places` that are not inside a grapheme."""
    allowed = set(places).intersection(accumulate(map(len, _GRAPHEME.findall(text))))
    return [text[start:end] for start, end in pairwise(sorted({0, *allowed, len(text)}))]


def sentences(text: str, code: str) -> list[str]:
    """Split `text` by the rules of the language `code`. No character is lost."""
    return _cut(text, _sentence_ends(code, text))


def _sentence_ends(code: str, text: str) -> set[int]:
    """Any language may quote an English abbreviation, so a sentence ends only where the English rules agree."""
    own, english = (set(accumulate(map(len, sentencex.segment(rules, text)))) for rules in (code, "en"))
    return (own & english).difference(_matches(_TITLE, text))


def _quoted_sentence_ends(code: str, text: str) -> set[int]:
    """The segmenter keeps a quotation whole, unless its opening mark is hidden."""
    return _sentence_ends(code, _OPENING.sub("A", text))


def _matches(pattern: str, text: str) -> list[int]:
    return [found.start() for found in regex.finditer(pattern, text)]


def _units(text: str, max_bytes: int, finders: Sequence[_Finder]) -> Iterator[str]:
    """`text` cut by the first of `finders`, and whatever is still too long by the later ones."""
    for unit in _cut(text, finders[0](text)):
        if len(unit.encode()) > max_bytes and finders[1:]:
            yield from _packed(_units(unit, max_bytes, finders[1:]), max_bytes)
        else:
            yield unit


def _packed(units: Iterator[str], max_bytes: int) -> list[str]:
    chunks: list[str] = []
    for unit in units:
        if chunks and len((chunks[-1] + unit).encode()) <= max_bytes:
            chunks[-1] += unit
        else:
            chunks.append(unit)
    return chunks


def split(text: str, max_bytes: int, *, short_start: bool = False) -> list[str]:
    """Pack whole sentences into chunks. With `short_start`, the first is alone, so that a stream starts soon."""
    code = language_id.identify([text])
    finders: list[_Finder] = [partial(_sentence_ends, code), partial(_quoted_sentence_ends, code)]
    finders += [partial(_matches, pattern) for pattern in _BREAKS]
    units = _units(re.sub(r"\s+", lambda m: "\n\n" if m[0].count("\n") > 1 else " ", text), max_bytes, finders)
    first = next(units, "") if short_start else ""
    return [" ".join(chunk.split()) for chunk in [first, *_packed(units, max_bytes)] if has_words(chunk)]
