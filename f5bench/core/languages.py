"""The table of the languages that Whisper hears, with the way in which each is scored."""

import re
from dataclasses import dataclass
from typing import Literal

from babel import Locale

from f5bench.core import InputError

Spelling = tuple[str, str]  # a regular expression, and the one spelling that replaces whatever it matches


@dataclass(frozen=True)
class Language:
    unit: Literal["words", "characters"] = "words"  # errors in words give a WER, and errors in characters give a CER
    asr: str | None = None  # the default recogniser; None means the protocol's Whisper large-v3
    protocol: str = "cv3"  # the default protocol
    numbers: Literal["english", "chinese"] | None = None  # the number normaliser for `wer_numbers`
    simplify_chinese: bool = False  # convert traditional characters to simplified ones
    spellings: tuple[Spelling, ...] = ()  # for a user's own text, and applied before it is put in lower case


_LIGATURES = (("æ", "ae"), ("Æ", "Ae"), ("œ", "oe"), ("Œ", "Oe"))  # in Danish or Icelandic, æ is a letter
_DOTLESS_I = (("I", "ı"),)
_STRESS_MARKS = ((r"(?<=\p{Cyrillic})\u0301", ""),)
_ARABIC_MARKS = (
    (r"[\u064b-\u0652\u0670\u0640]", ""),
)  # the optional vowel marks, and the stroke that stretches a word
_PERSIAN_LETTERS = (("\u064a", "\u06cc"), ("\u0643", "\u06a9"))  # yeh and kaf from an Arabic keyboard
_HEBREW_MARKS = ((r"(?=\p{Hebrew})\p{Mn}", ""),)
_THAI_AM = ((r"\u0e4d([\u0e48-\u0e4b]?)\u0e32", "\\1\u0e33"),)  # one character, which NFKC splits in two
_LAO_AM = ((r"\u0ecd([\u0ec8-\u0ecb]?)\u0eb2", "\\1\u0eb3"),)
_WHISPER_CODES = """
    af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha haw he hi hr ht hu hy id is
    it ja jw ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my ne nl nn no oc pa pl ps pt ro ru sa sd si sk
    sl sn so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz vi yi yo yue zh
"""

LANGUAGES = {  # by Whisper's language code; a later entry replaces the first
    **dict.fromkeys(_WHISPER_CODES.split(), Language()),
    "en": Language(protocol="f5", numbers="english", spellings=_LIGATURES),
    "zh": Language("characters", "funasr/paraformer-zh", "f5", "chinese", simplify_chinese=True, spellings=_LIGATURES),
    "yue": Language("characters", numbers="chinese", simplify_chinese=True),
    **dict.fromkeys(["ja", "ko", "km", "my", "bo"], Language("characters")),
    "th": Language("characters", spellings=_THAI_AM),
    "lo": Language("characters", spellings=_LAO_AM),
    **dict.fromkeys(["fr", "la"], Language(spellings=_LIGATURES)),
    **dict.fromkeys(["tr", "az"], Language(spellings=_DOTLESS_I)),
    "ro": Language(spellings=(("[şŞ]", "ș"), ("[ţŢ]", "ț"))),
    "ru": Language(spellings=(*_STRESS_MARKS, ("[ёЁ]", "е"))),
    **dict.fromkeys(["uk", "be", "bg"], Language(spellings=_STRESS_MARKS)),
    "ar": Language(spellings=_ARABIC_MARKS),
    **dict.fromkeys(["fa", "ur"], Language(spellings=(*_ARABIC_MARKS, *_PERSIAN_LETTERS))),
    "he": Language(spellings=_HEBREW_MARKS),
    "am": Language(spellings=(("\u1361", " "),)),  # the mark between words
}
_NAMES = {"zh": "Mandarin", "jw": "Javanese"}  # where Babel has another name, or none


def name(code: str) -> str:
    """The English name of any language, such as "German" for "de". An unknown code is returned unchanged."""
    return _NAMES.get(code) or Locale("en").languages.get(code, code)


def check_code(code: str) -> None:
    """Raise `InputError` unless `code` is the code of a language. The language need not be in `LANGUAGES`."""
    if not re.fullmatch("[a-z]{2,3}", code) or name(code) == code:
        raise InputError(f"unknown language {code!r}; give its ISO 639-1 code, such as en, zh or de")


def scored(code: str) -> Language:
    """The entry of a language, as in `scored("ja").unit`. A language that has none is refused by its name."""
    check_code(code)
    if code not in LANGUAGES:
        raise InputError(
            f"the text is in {name(code)} ({code}), which Whisper does not know, so it has no error rate. "
            "Use --metrics sim, or give --lang if Whisper has another code for the language"
        )
    return LANGUAGES[code]
