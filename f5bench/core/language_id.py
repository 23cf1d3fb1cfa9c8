"""Which language a text or a list is in. Imports no torch.

py3langid's model decides. It knows little from a few words, so an English dictionary is asked as well. A lead is the
natural logarithm of how many times likelier the model finds one language than another.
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

_WHISPER_CODES = {"jv": "jw"}
_HAN = regex.compile(r"\p{Han}")
_KANA_OR_HANGUL = regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Hangul}]")
_LATIN_WORD = regex.compile(r"\p{Latin}+(?:'\p{Latin}+)*")
_OTHER_LETTER = regex.compile(r"[^\P{L}\p{Han}\p{Latin}]")
# In the test sentences of the Lingua project, and in their parts, no language led English by 5, or Mandarin by 2.
_LEAD_OVER_ENGLISH = 5
_LEAD_OVER_MANDARIN = 2
_STRAY_LEAD = 7  # of a row's own language over that of its list, where that may be a close relative
_SENTENCE_WORDS = 5  # anything shorter may be a name or a borrowed phrase
_JOINED_TEXTS = 200
_CHECKED_ROWS = 1000  # of each kind


@dataclass(frozen=True)
class _Guess:
    code: str
    sure: bool
    chances: Mapping[str, float]

    def lead(self, other: str) -> float:
        return _lead(self.chances, self.code, other)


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
    rows = [(row, _plain(text)) for row, text in texts.items()]
    whole = _guess(_joined([text for _, text in rows]))
    refuse(
        f"the list mixes languages; split it by language, or give --lang. These texts are not in {name(whole.code)}",
        _strays(rows, whole.code),
    )
    if not whole.sure:
        raise InputError("the texts are too short or too mixed to tell their language: give --lang, such as --lang en")
    return whole.code


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).replace("’", "'")
    return text.lower() if text.isupper() else text


def _spread(count: int, most: int) -> slice:
    return slice(None, None, count // most + 1)


def _joined(texts: Sequence[str]) -> str:
    worded = [text for text in texts if any(map(str.isalpha, text))]
    return " ".join(map(_plain, worded[_spread(len(worded), _JOINED_TEXTS)]))


def _lead(chances: Mapping[str, float], code: str, other: str) -> float:
    return math.log((chances[code] + 1e-30) / (chances[other] + 1e-30))


def _chances(text: str) -> dict[str, float]:
    """Best first."""
    return {_WHISPER_CODES.get(code, code): chance for code, chance in _identifier().rank(text)}


def _english_share(words: Sequence[str]) -> float:
    """Of the words that the dictionary has. An unknown word that may be a name counts as half."""
    known = _english_words()
    points = (1 if word.lower() in known else (at > 0 and word.istitle()) / 2 for at, word in enumerate(words))
    return sum(points) / max(len(words), 1)


def _guess(text: str) -> _Guess:
    words, han, others = _LATIN_WORD.findall(text), len(_HAN.findall(text)), len(_OTHER_LETTER.findall(text))
    if han and (han + others >= len(words) or (2 * han >= len(words) and _HAN.match(text.strip()))):
        return _guess_with_han(text)
    chances = _chances(_HAN.sub("", text))
    best = next(iter(chances))
    lead = _lead(chances, best, "en")
    if others > len("".join(words)):
        return _Guess(best, lead > 0, chances)
    # The more words the dictionary has, the greater the lead that another language needs.
    is_english = lead < _LEAD_OVER_ENGLISH * (2 * _english_share(words) - 1) or best == "en"
    if is_english or lead < _LEAD_OVER_ENGLISH / 2:
        return _Guess("en", is_english and not _HAN.match(text.strip()), chances)
    return _Guess(best, lead >= _LEAD_OVER_ENGLISH, chances)


def _guess_with_han(text: str) -> _Guess:
    """The model takes English words for the language, and traditional characters for a sign of Cantonese."""
    import zhconv

    chances = _chances(text := _LATIN_WORD.sub("", text))
    best = next(iter(chances))
    is_other = _lead(chances, best, "zh") >= _LEAD_OVER_MANDARIN
    if 10 * len(_KANA_OR_HANGUL.findall(text)) >= len(_HAN.findall(text)):
        return _Guess(max("ja", "ko", key=chances.__getitem__), is_other, chances)
    if is_other and _lead(_chances(zhconv.convert(text, "zh-hans")), best, "zh") > 0:
        return _Guess(best, True, chances)
    return _Guess("zh", True, chances)


def _strays(rows: Sequence[tuple[str, str]], code: str) -> list[str]:
    """Of a long list, a part of each kind of row is checked, so that a few rows of a rare kind are still found."""
    kinds = defaultdict(list)
    for row, text in rows:
        words = text.lower().split()
        is_english = 2 * len(_english_words().intersection(words)) > len(words)
        kinds[is_english, *(bool(script.search(text)) for script in (_HAN, _OTHER_LETTER))].append((row, text))
    checked = [row for kind in kinds.values() for row in kind[_spread(len(kind), _CHECKED_ROWS)]]
    strays: list[str] = []
    phrases: list[str] = []
    for row, text in checked:
        if (own := _guess(text)).code == code:
            continue
        words = _LATIN_WORD.findall(text)
        common = sum(map(str.islower, words))  # words that are no names
        least_lead = _LEAD_OVER_ENGLISH if code == "en" else _STRAY_LEAD
        if _is_stray_by_script(text, own, code):
            strays.append(f"{row} ({name(own.code)})")
        elif own.sure and own.lead(code) >= least_lead and not (code == "zh" and _HAN.search(text)):
            is_sentence = not words or (len(words) >= _SENTENCE_WORDS and common >= 3)
            if is_sentence or common:
                (strays if is_sentence else phrases).append(f"{row} ({name(own.code)})")
    return strays + phrases if 4 * len(phrases) > max(len(checked), 8) else strays


def _is_stray_by_script(text: str, own: _Guess, code: str) -> bool:
    """However short, a row in another script cannot be scored as English or Mandarin. A lone "OK" can."""
    words, others = _LATIN_WORD.findall(text), len(_OTHER_LETTER.findall(text))
    if code == "zh" and _HAN.search(text):
        return own.code in ("ja", "ko") or (own.code == "yue" and own.lead(code) >= 2 * _LEAD_OVER_MANDARIN)
    if code == "zh":
        return others > 1 or len(words) > 1
    return code == "en" and (own.code in ("zh", "yue", "ja") or others > max(len("".join(words)), 1))
