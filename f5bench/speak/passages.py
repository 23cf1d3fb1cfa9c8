"""From a text to pieces that a model can say in one go."""

import re
from collections.abc import Collection, Iterator

from num2words import num2words

from f5bench.core import InputError, check_name

MAX_CHARACTERS = 100_000
_TAG = re.compile(r"\[([^\W\d]\w*)\]")
_TITLES = {"Mr": "mister", "Mrs": "missus", "Ms": "miz", "Dr": "doctor", "Prof": "professor"}
_ABBREVIATIONS = "".join(rf"(?<!\b{word}\.)" for word in (*_TITLES, "St", "[A-Z]"))
_SENTENCE_END = rf"""(?<=[.!?…]){_ABBREVIATIONS}(?=\s)|(?<=[.!?…]["”’')])(?=\s)|(?<=[。！？])(?![”」])|(?=\n\s*\n)"""
# Where a text is split, from the best place to the last resort.
_BREAKS = (_SENTENCE_END, r"(?<=[,;:—])(?=\s)|(?<=[，；：、])", r"(?=\s)", r"(?=.)")
_CURRENCIES = {"$": "dollar", "£": "pound", "€": "euro"}
_SIGNS = {"%": " percent", "&": " and ", "+": " plus ", "=": " equals ", "@": " at ", "°": " degrees"}
_LONGEST_NUMBER = 15  # digits; a longer one is read out digit by digit


def has_words(text: str) -> bool:
    return any(character.isalnum() for character in text)


def check(text: str, most: int = MAX_CHARACTERS) -> None:
    if len(text) > most:
        raise InputError(f"the text has {len(text)} characters; the limit is {most}")
    if not has_words(text):
        raise InputError("the text is empty, or has no word to say")


def by_voice(text: str, voices: Collection[str], first: str) -> list[tuple[str, str]]:
    """Each stretch of `text` with its voice, which a `[name]` changes."""
    parts, names = [f"{first}", *_TAG.split(text)], {name.casefold(): name for name in voices}
    for name in parts[2::2]:
        check_name("voice in square brackets,", name.casefold(), names)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [(names[name.casefold()], stretch) for name, stretch in pairs if has_words(stretch)]


def _units(text: str, most_bytes: int, level: int = 0) -> Iterator[str]:
    for unit in re.split(_BREAKS[level], text):
        if len(unit.encode()) > most_bytes and level + 1 < len(_BREAKS):
            yield from _packed(_units(unit, most_bytes, level + 1), most_bytes)
        elif unit:
            yield unit


def _packed(units: Iterator[str], most_bytes: int) -> list[str]:
    pieces: list[str] = []
    for unit in units:
        if pieces and len((pieces[-1] + unit).encode()) <= most_bytes:
            pieces[-1] += unit
        else:
            pieces.append(unit)
    return pieces


def split(text: str, most_bytes: int, *, short_start: bool = False) -> list[str]:
    """Whole sentences, as many as fit. With `short_start` the first stands alone, so that it is heard soon."""
    units = _units(re.sub(r"[^\S\n]+", " ", text), most_bytes)
    pieces = [*([next(units, "")] if short_start else []), *_packed(units, most_bytes)]
    return [" ".join(piece.split()) for piece in pieces if has_words(piece)]


def _number(written: str) -> str:
    whole, _, fraction = written.replace(",", "").partition(".")
    if len(whole) > _LONGEST_NUMBER or (whole[0] == "0" and len(whole) > 1):
        words = " ".join(map(num2words, map(int, whole)))
    else:
        words = num2words(int(whole), to="year" if re.fullmatch(r"1[1-9]\d\d|20\d\d", written) else "cardinal")
    return " ".join([words.replace(",", ""), *(["point", *map(num2words, map(int, fraction))] if fraction else [])])


def _money(found: re.Match[str]) -> str:
    sign, whole, fraction, scale = found.groups()
    unit = _CURRENCIES[sign] + ("" if whole == "1" and not scale else "s")
    amount = f"{int(whole.replace(',', '')):,}"  # with its comma, 1,984 is no year
    if scale or len(fraction or "") not in (0, 3):
        return f"{amount}{fraction or ''}{scale or ''} {unit}"
    return f"{amount} {unit}" + (f" {int(fraction[1:])}" if fraction and int(fraction[1:]) else "")


def spell_out(text: str) -> str:
    """Digits, signs and titles as English words, for a model that has learnt from words alone."""
    text = re.sub(rf"\b({'|'.join(_TITLES)})\.? (?=[A-Z])", lambda m: f"{_TITLES[m[1]]} ", text)
    text = re.sub(r"([$£€])(\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(\.\d+)?( (?:thousand|[mb]illion))?", _money, text)
    text = re.sub(r"\b(\d\d?):00\b", r"\1 o'clock", text)
    text = re.sub(r"\b(\d\d?):(0?)(\d\d?)\b", lambda m: f"{m[1]} {'oh ' * len(m[2])}{m[3]}", text)
    text = re.sub(r"\b(\d{1,9})(?:st|nd|rd|th)\b", lambda m: num2words(int(m[1]), to="ordinal"), text)
    text = re.sub(r"(?<![^\s(])[-−](?=\d)", "minus ", text)
    text = re.sub(r"(?<=[^\W\d])(?=\d)|(?<=\d)(?=[^\W\d])", " ", text)
    text = re.sub(r"\d+(?:,\d{3})*(?:\.\d+)?", lambda m: _number(m[0]), text)
    return text.translate(str.maketrans(_SIGNS))
