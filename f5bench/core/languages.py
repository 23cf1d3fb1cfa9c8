"""The table of languages that have a WER. To add a language, add one line to `LANGUAGES`."""

import re
from dataclasses import dataclass
from typing import Literal

from babel import Locale

from f5bench.core import InputError


@dataclass(frozen=True)
class Language:
    unit: Literal["words", "characters"]  # errors in words give a WER, and errors in characters give a CER
    asr: str | None = None  # the default recogniser; None means the protocol's Whisper large-v3
    numbers: Literal["english", "chinese"] | None = None  # the number normaliser for `wer_numbers`
    simplify_chinese: bool = False  # convert traditional characters to simplified ones


LANGUAGES = {  # by Whisper's language code
    "en": Language("words", numbers="english"),
    "zh": Language("characters", "funasr/paraformer-zh", numbers="chinese", simplify_chinese=True),
}
_NAMES = {"zh": "Mandarin", "jw": "Javanese"}  # where Babel has another name, or none


def name(code: str) -> str:
    """The English name of any language, such as "German" for "de". An unknown code is returned unchanged."""
    return _NAMES.get(code) or Locale("en").languages.get(code, code)


def check_code(code: str) -> None:
    """Raise `InputError` unless `code` is the code of a language. The language need not be in `LANGUAGES`."""
    if not re.fullmatch("[a-z]{2,3}", code) or name(code) == code:
        raise InputError(f"unknown language {code!r}; give its ISO 639-1 code, such as en, zh or de")
