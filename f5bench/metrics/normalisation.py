"""Text normalisation for the WER."""

import functools
import re
import string
import unicodedata
import warnings

import regex
from whisper_normalizer.english import EnglishNumberNormalizer
from zhon.hanzi import punctuation as hanzi_punctuation

from f5bench.core.languages import Language

_PUNCTUATION = hanzi_punctuation + string.punctuation
_BUT_APOSTROPHES = str.maketrans("", "", _PUNCTUATION.replace("'", ""))
_DELETED = {"f5": str.maketrans("", "", _PUNCTUATION), "seedtts": _BUT_APOSTROPHES, "cv3": _BUT_APOSTROPHES}
_TO_ASCII = str.maketrans(dict.fromkeys("‘’‚‛ʼʻ′´\u05f3", "'") | {"″": '"', "−": "-"})
_SINGLE_QUOTES = regex.compile(r"(?<!\w)'(\w.{0,500}?)'(?!\w)")
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_DASH = regex.compile(r"\p{Dash}")
_NON_ASCII_PUNCTUATION = regex.compile(r"[^\P{Punctuation}\p{ASCII}]")
_TO_DIGITS = EnglishNumberNormalizer()
_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"


def simplified(text: str, locale: str = "zh-cn") -> str:
    import zhconv

    return str(zhconv.convert(text, locale))


def normalise_unicode(text: str, language: Language, protocol: str) -> str:
    """One spelling for all the ways to type or encode a text. All punctuation becomes ASCII."""
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text).translate(_TO_ASCII))
    text = re.sub(r"\s", " " if language.unit == "words" else "", text).replace("⁄", "/")
    text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)  # the digits of every script
    for pattern, spelling in language.spellings:
        text = regex.sub(pattern, spelling, text)
    text = text.replace("İ", "i")  # `lower` would leave its dot behind, as a character of its own
    if protocol == "cv3":  # which keeps apostrophes, and would take these quotation marks for them
        text = _SINGLE_QUOTES.sub(r'"\1"', text)
    if language.simplify_chinese:  # Characters come first, so that a word used in Taiwan does not become another word.
        text = simplified(simplified(text, "zh-hans"))
    if language.unit == "words":
        return _NON_ASCII_PUNCTUATION.sub('"', _DASH.sub("-", text))
    return _NON_ASCII_PUNCTUATION.sub('"', text).replace("'", '"').replace("°C", "℃").lower()


def apply_protocol(text: str, language: Language, protocol: str) -> str:
    """The papers' normalisation. Punctuation is deleted, not replaced by a space, and numbers stay as they are."""
    text = text.translate(_DELETED[protocol]).replace("  ", " ")
    return text.lower() if language.unit == "words" else " ".join(text)


@functools.lru_cache(1 << 16)
def normalise_numbers(text: str, language: Language, protocol: str) -> str:
    """Chinese digits become characters. English numbers become digits, because 1984 can be said in two ways."""
    if language.numbers == "chinese" and re.search(r"\d", text):
        import cn2an

        with warnings.catch_warnings(action="ignore"):  # it warns of digits that it cannot convert
            return str(cn2an.transform(text, "an2cn"))
    if language.numbers != "english":
        return text
    text = re.sub(rf"\b({_TENS})-", r"\1 ", text.lower())
    parts = re.split(r"(\$?\d+(?:,\d{3})*(?:\.\d+)?%?)", text)  # a number keeps its own punctuation
    parts[::2] = [apply_protocol(part, language, protocol) for part in parts[::2]]
    text = re.sub(r"\bone\b", "1", _TO_DIGITS("".join(parts).replace(",", "")))
    return re.sub(r"(?<=\d)(?=\d)", " ", text)  # each digit is a word, because "one two three" has become 123
