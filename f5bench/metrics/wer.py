"""Word error rates under the papers' two text protocols. For Mandarin a word is a character."""

import functools
import re
import string
import unicodedata
import warnings
from dataclasses import dataclass

import jiwer
import regex
from whisper_normalizer.english import EnglishNumberNormalizer
from zhon.hanzi import punctuation as hanzi_punctuation

from f5bench.core import check_name
from f5bench.core.languages import LANGUAGES
from f5bench.core.settings.evaluation import PROTOCOLS

_PUNCTUATION = hanzi_punctuation + string.punctuation
_DELETED = {"f5": str.maketrans("", "", _PUNCTUATION), "seedtts": str.maketrans("", "", _PUNCTUATION.replace("'", ""))}
_TYPED = str.maketrans(
    dict.fromkeys("‘’‚‛ʼʻ′´", "'") | {"″": '"', "−": "-", "æ": "ae", "Æ": "Ae", "œ": "oe", "Œ": "Oe"}
)
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_DASH = regex.compile(r"\p{Dash}")
_RARE_MARK = regex.compile(r"[^\P{Punctuation}\p{ASCII}]")
_TO_DIGITS = EnglishNumberNormalizer()
_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"


@dataclass(frozen=True)
class Errors:
    wer: float | None  # a fraction; None where the protocol's own script fails
    words: int
    substitutions: int
    deletions: int
    insertions: int


def _plain(text: str, language: str) -> str:
    """One spelling for all the ways to type or encode a text. Each mark becomes one that the protocols know."""
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text).translate(_TYPED))
    text = re.sub(r"\s", " ", text).replace("⁄", "/")
    if language != "zh":
        return _RARE_MARK.sub('"', _DASH.sub("-", text))
    import zhconv

    # The first conversion is of characters alone, so that a word of Taiwan is not replaced by one that was not said.
    text = zhconv.convert(zhconv.convert(text.replace(" ", ""), "zh-hans"), "zh-cn")
    return _RARE_MARK.sub('"', text).replace("'", '"').replace("°C", "℃").lower()


def normalise(text: str, language: str, protocol: str) -> str:
    """Punctuation is deleted, not spaced, and numbers stay as they are written."""
    text = text.translate(_DELETED[protocol]).replace("  ", " ")
    return " ".join(text) if language == "zh" else text.lower()


def align(
    reference: str, hypothesis: str, language: str, protocol: str, *, published: bool = False
) -> jiwer.WordOutput:
    """`published` is exactly what the papers' scripts do. Otherwise it does not matter how either text was typed."""
    check_name("language", language, LANGUAGES)
    check_name("protocol", protocol, PROTOCOLS)
    if not published:
        reference, hypothesis = _plain(reference, language), _plain(hypothesis, language)
    elif language == "zh":
        import zhconv

        hypothesis = zhconv.convert(hypothesis, "zh-cn")
    return jiwer.process_words(normalise(reference, language, protocol), normalise(hypothesis, language, protocol))


def errors(reference: str, hypothesis: str, language: str, protocol: str, *, published: bool = False) -> Errors:
    found = align(reference, hypothesis, language, protocol, published=published)
    words = found.hits + found.substitutions + found.deletions
    rate = None if words == 0 and protocol == "seedtts" else float(found.wer)
    return Errors(rate, words, found.substitutions, found.deletions, found.insertions)


@functools.lru_cache(1 << 16)
def _numbers_alike(text: str, language: str, protocol: str) -> str:
    """English numbers go to digits, since 1984 is said in two ways. Mandarin digits go to characters."""
    if language == "zh":
        import cn2an

        with warnings.catch_warnings(action="ignore"):  # of digits that it leaves as they are
            return str(cn2an.transform(text, "an2cn")) if re.search(r"\d", text) else text
    text = re.sub(rf"\b({_TENS})-", r"\1 ", text.lower())
    parts = re.split(r"(\$?\d+(?:,\d{3})*(?:\.\d+)?%?)", text)  # a figure keeps its own marks
    parts[::2] = [normalise(part, language, protocol) for part in parts[::2]]
    text = re.sub(r"\bone\b", "1", _TO_DIGITS("".join(parts).replace(",", "")))
    return re.sub(r"(?<=\d)(?=\d)", " ", text)  # each digit is a word, since "one two three" has become 123


def number_normalised(
    reference: str, hypothesis: str, language: str, protocol: str, *, published: bool = False
) -> float | None:
    """The rate when "25" and "twenty-five" are the same."""
    texts = (text if published else _plain(text, language) for text in (reference, hypothesis))
    alike = (_numbers_alike(text, language, protocol) for text in texts)
    return errors(next(alike), next(alike), language, protocol, published=published).wer
