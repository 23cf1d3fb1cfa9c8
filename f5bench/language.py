"""Which language a text is in. Imports no torch."""

import functools
from collections.abc import Sequence

from babel import Locale
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from f5bench.core import LANGUAGES

_NAMES = {"zh": "Mandarin", "jw": "Javanese"}
_PRIOR_ODDS = 8


@functools.cache
def _identifier() -> LanguageIdentifier:
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages([code for code in identifier.labels if len(code) == 2 or code == "yue"])
    return identifier


def name(code: str) -> str:
    """The language's name in English."""
    return _NAMES.get(code) or Locale("en").languages.get(code, code)


def identify(texts: Sequence[str]) -> str:
    """The language of the texts together, as Whisper writes it: ISO 639-1, but `yue` for Cantonese."""
    ranked = _identifier().rank(" ".join(texts[:: len(texts) // 200 + 1]))
    code, _ = max(ranked, key=lambda pair: (pair[1] * (_PRIOR_ODDS if pair[0] in LANGUAGES else 1), pair[0] == "en"))
    return "jw" if code == "jv" else code
