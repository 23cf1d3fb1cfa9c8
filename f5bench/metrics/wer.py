"""Word error rates under the papers' two text protocols. For Mandarin a word is a character."""

import string
from dataclasses import dataclass

import jiwer
from zhon.hanzi import punctuation as hanzi_punctuation

from f5bench.core import LANGUAGES, PROTOCOLS, check_name

_PUNCTUATION = hanzi_punctuation + string.punctuation
_DELETED = {"f5": str.maketrans("", "", _PUNCTUATION), "seedtts": str.maketrans("", "", _PUNCTUATION.replace("'", ""))}


@dataclass(frozen=True)
class Errors:
    wer: float | None  # a fraction; None where the protocol's own script fails
    words: int
    substitutions: int
    deletions: int
    insertions: int


def normalise(text: str, language: str, protocol: str) -> str:
    """Punctuation is deleted, not spaced, and numbers stay as they are written."""
    text = text.translate(_DELETED[protocol]).replace("  ", " ")
    return " ".join(text) if language == "zh" else text.lower()


def errors(reference: str, hypothesis: str, language: str, protocol: str) -> Errors:
    check_name("language", language, LANGUAGES)
    check_name("protocol", protocol, PROTOCOLS)
    if language == "zh":
        import zhconv

        hypothesis = zhconv.convert(hypothesis, "zh-cn")
    found = jiwer.process_words(normalise(reference, language, protocol), normalise(hypothesis, language, protocol))
    words = found.hits + found.substitutions + found.deletions
    rate = None if words == 0 and protocol == "seedtts" else float(found.wer)
    return Errors(rate, words, found.substitutions, found.deletions, found.insertions)
