"""Identify the language of a text or a list, with py3langid and, for short texts, an English dictionary.

"Log odds" is the natural logarithm of how many times more likely py3langid finds one language than another.
"""

import functools
import math
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import regex
from py3langid.langid import MODEL_FILE, LanguageIdentifier
from spellchecker import SpellChecker

from f5bench.core import InputError, refuse
from f5bench.core.languages import name

_HAN = regex.compile(r"\p{Han}")
_KANA_OR_HANGUL = regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Hangul}]")
_LATIN_WORD = regex.compile(r"\p{Latin}+(?:'\p{Latin}+)*")
_OTHER_LETTER = regex.compile(r"[^\P{L}\p{Han}\p{Latin}]")
# In log odds. In the Lingua project's test sentences and their parts, no wrong language won by these margins.
_ENGLISH_MARGIN = 5
_MANDARIN_MARGIN = 2
_OUTLIER_MARGIN = 7  # for a row against the language of its list, which may be a close relative
_RUNNER_UP_MARGIN = 1  # for a list's language over the next likeliest, because Whisper is forced to hear it
_SENTENCE_WORDS = 5  # anything shorter may be a name or a borrowed phrase
_JOINED_TEXTS = 200
_CHECKED_ROWS = 1000  # of each kind


@dataclass(frozen=True)
class _Guess:
    code: str
    confident: bool
    probs: Mapping[str, float]


@functools.cache
def _identifier() -> LanguageIdentifier:
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages([code for code in identifier.labels if len(code) == 2 or code == "yue"])
    return identifier


@functools.cache
def _english_words() -> frozenset[str]:
    return frozenset(SpellChecker(language="en").word_frequency.keys())


def identify(texts: Sequence[str]) -> str:
    """The likeliest language of the texts together, as Whisper writes it: ISO 639-1, but `yue` for Cantonese."""
    return _guess(_joined(texts)).code


def of_list(texts: Mapping[str, str]) -> str:
    """The one language of the texts, which are given by id. A list that is mixed or unclear is refused."""
    rows = [(row, _normalise(text)) for row, text in texts.items()]
    whole = _guess(_joined([text for _, text in rows]))
    refuse(
        f"the list mixes languages; split it by language, or give --lang. These texts are not in {name(whole.code)}",
        _outliers(rows, whole.code),
    )
    if not whole.confident:
        raise InputError("the texts are too short or too mixed to tell their language: give --lang, such as --lang en")
    other = next(code for code in whole.probs if code != whole.code)
    if whole.code not in ("en", "zh") and _log_odds(whole.probs, whole.code, other) < _RUNNER_UP_MARGIN:
        raise InputError(
            f"the texts could be in {name(whole.code)} ({whole.code}) or {name(other)} ({other}): give --lang"
        )
    return whole.code


def _normalise(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).replace("’", "'")
    return text.lower() if text.isupper() else text


def _subsample(count: int, size: int) -> slice:
    return slice(None, None, count // size + 1)


def _joined(texts: Sequence[str]) -> str:
    worded = [text for text in texts if any(map(str.isalpha, text))]
    return " ".join(map(_normalise, worded[_subsample(len(worded), _JOINED_TEXTS)]))


def _log_odds(probs: Mapping[str, float], code: str, other: str) -> float:
    return math.log((probs[code] + 1e-30) / (probs[other] + 1e-30))


def _probs(text: str) -> dict[str, float]:
    """The probability of each language, most likely first."""
    return {"jw" if code == "jv" else code: prob for code, prob in _identifier().rank(text)}  # Whisper's Javanese


def _english_share(words: Sequence[str]) -> float:
    """The share of the words that are in the dictionary. An unknown word that may be a name counts as half."""
    known = _english_words()
    points = (1 if word.lower() in known else (at > 0 and word.istitle()) / 2 for at, word in enumerate(words))
    return sum(points) / max(len(words), 1)


def _guess(text: str) -> _Guess:
    words, han, others = _LATIN_WORD.findall(text), len(_HAN.findall(text)), len(_OTHER_LETTER.findall(text))
    if han and (han + others >= len(words) or (2 * han >= len(words) and _HAN.match(text.strip()))):
        return _guess_with_han(text)
    probs = _probs(_HAN.sub("", text))
    best = next(iter(probs))
    log_odds = _log_odds(probs, best, "en")
    if others > len("".join(words)):
        return _Guess(best, log_odds > 0, probs)
    # The more words the dictionary has, the higher the log odds that another language needs.
    is_english = log_odds < _ENGLISH_MARGIN * (2 * _english_share(words) - 1) or best == "en"
    if is_english or log_odds < _ENGLISH_MARGIN / 2:
        return _Guess("en", is_english and not _HAN.match(text.strip()), probs)
    return _Guess(best, log_odds >= _ENGLISH_MARGIN, probs)


def _guess_with_han(text: str) -> _Guess:
    """Latin words would mislead py3langid, and so would traditional characters, which it reads as Cantonese."""
    import zhconv

    text = _LATIN_WORD.sub("", text)
    probs = _probs(text)
    best = next(iter(probs))
    is_other = _log_odds(probs, best, "zh") >= _MANDARIN_MARGIN
    if 10 * len(_KANA_OR_HANGUL.findall(text)) >= len(_HAN.findall(text)):
        return _Guess(max("ja", "ko", key=probs.__getitem__), is_other, probs)
    is_other = is_other and _log_odds(_probs(zhconv.convert(text, "zh-hans")), best, "zh") > 0
    return _Guess(best if is_other else "zh", True, probs)


def _outliers(rows: Sequence[tuple[str, str]], code: str) -> list[str]:
    """The rows in another language. A long list is sampled by kind of row, so that a rare kind is still checked."""
    kinds = defaultdict(list)
    for row, text in rows:
        words = text.lower().split()
        is_english = 2 * len(_english_words().intersection(words)) > len(words)
        kinds[is_english, *(bool(script.search(text)) for script in (_HAN, _OTHER_LETTER))].append((row, text))
    checked = [row for kind in kinds.values() for row in kind[_subsample(len(kind), _CHECKED_ROWS)]]
    outliers: list[str] = []
    phrases: list[str] = []
    for row, text in checked:
        if (own := _guess(text)).code == code:
            continue
        words = _LATIN_WORD.findall(text)
        common = sum(map(str.islower, words))  # words that are not names
        margin = _ENGLISH_MARGIN if code == "en" else _OUTLIER_MARGIN
        if _is_in_other_script(text, own, code):
            outliers.append(f"{row} ({name(own.code)})")
        elif (
            own.confident
            and _log_odds(own.probs, own.code, code) >= margin
            and not (code == "zh" and _HAN.search(text))
        ):
            is_sentence = not words or (len(words) >= _SENTENCE_WORDS and common >= 3)
            if is_sentence or common:
                (outliers if is_sentence else phrases).append(f"{row} ({name(own.code)})")
    return outliers + phrases if 4 * len(phrases) > max(len(checked), 8) else outliers


def _is_in_other_script(text: str, own: _Guess, code: str) -> bool:
    """Even a short row in another script cannot be scored as English or Mandarin. A single "OK" is allowed."""
    words, others = _LATIN_WORD.findall(text), len(_OTHER_LETTER.findall(text))
    if code == "zh" and _HAN.search(text):
        return own.code in ("ja", "ko") or (
            own.code == "yue" and _log_odds(own.probs, own.code, code) >= 2 * _MANDARIN_MARGIN
        )
    if code == "zh":
        return others > 1 or len(words) > 1
    return code == "en" and (own.code in ("zh", "yue", "ja") or others > max(len("".join(words)), 1))
