"""Text normalisation: numbers as words, in the language of the text around them."""

import functools
import re
import unicodedata

import cn2an
from babel import Locale
from babel.numbers import get_group_symbol
from babel.units import format_unit
from num2words import num2words
from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import NoRuleForNumberError

from f5bench.core import language_id
from f5bench.inference import chunking

_TITLES = {"Mr": "mister", "Mrs": "missus", "Ms": "miz", "Dr": "doctor", "Prof": "professor"}
_CURRENCIES = {"$": "dollar", "£": "pound", "€": "euro"}
_SIGNS = {"%": " percent", "&": " and ", "+": " plus ", "=": " equals ", "@": " at ", "°": " degrees"}
_LONGEST_NUMBER = 15  # digits; a longer one is read out digit by digit
_YEAR = r"1[1-9]\d\d|20\d\d"
_RELIABLE_BYTES = 60  # a shorter sentence is too short to show that it is in another language than its text
_CLDR_CODES = {"tl": "fil"}  # where the Unicode locale data (CLDR) and Whisper differ
_MANDARIN_CURRENCIES = {"¥": "元", "￥": "元", "$": "美元", "£": "英镑", "€": "欧元"}
_rules = functools.cache(RbnfEngine.for_language)
_MEASURE_WORDS = "个個位只隻条條张張本件次天种種块塊元岁歲倍名家台辆輛人周点點千万萬亿億"


def _number(written: str) -> str:
    whole, _, fraction = written.replace(",", "").partition(".")
    if len(whole) > _LONGEST_NUMBER or (whole[0] == "0" and len(whole) > 1):
        words = " ".join(map(num2words, map(int, whole)))
    else:
        words = num2words(int(whole), to="year" if re.fullmatch(_YEAR, written) else "cardinal")
    return " ".join([words.replace(",", ""), *(["point", *map(num2words, map(int, fraction))] if fraction else [])])


def _money(found: re.Match[str]) -> str:
    sign, whole, fraction, scale = found.groups()
    unit = _CURRENCIES[sign] + ("" if whole == "1" and not scale else "s")
    amount = f"{int(whole.replace(',', '')):,}"  # with its comma, 1,984 is not read as a year
    if scale or len(fraction or "") not in (0, 3):
        return f"{amount}{fraction or ''}{scale or ''} {unit}"
    return f"{amount} {unit}" + (f" {int(fraction[1:])}" if fraction and int(fraction[1:]) else "")


def _english(text: str) -> str:
    """Signs and titles are spelled out too."""
    text = re.sub(rf"\b({'|'.join(_TITLES)})\.? (?=[A-Z])", lambda m: f"{_TITLES[m[1]]} ", text)
    text = re.sub(r"([$£€])(\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(\.\d+)?( (?:thousand|[mb]illion))?", _money, text)
    text = re.sub(r"\b(\d\d?):00\b", r"\1 o'clock", text)
    text = re.sub(r"\b(\d\d?):(0?)(\d\d?)\b", lambda m: f"{m[1]} {'oh ' if m[2] else ''}{m[3]}", text)
    text = re.sub(r"\b(\d{1,9})(?:st|nd|rd|th)\b", lambda m: num2words(int(m[1]), to="ordinal"), text)
    text = re.sub(r"(?<![^\s(])[-−](?=\d)", "minus ", text)
    text = re.sub(r"(?<=[^\W\d])(?=\d)|(?<=\d)(?=[^\W\d])", " ", text)
    text = re.sub(r"\d+(?:,\d{3})*(?:\.\d+)?", lambda m: _number(m[0]), text)
    return text.translate(str.maketrans(_SIGNS))


def _mandarin(text: str) -> str:
    """cn2an reads quantities, decimals, percentages and fractions. What it would misread is rewritten first."""

    def digit_by_digit(found: re.Match[str]) -> str:
        return "".join(cn2an.an2cn(digit, "direct") for digit in found[0] if digit != "-")

    text = re.sub(r"(?<=\d)．(?=\d)", ".", text.replace("％", "%"))
    text = re.sub(r"(?<!\d)\d{1,3}(?:,\d{3})+(?!\d)", lambda m: m[0].replace(",", ""), text)
    text = re.sub(r"(?<=\d) (?=[^\x00-\x7f]|%)", "", text)
    text = re.sub(r"(?<!\d)(\d{4})([-/.])(\d\d?)\2(\d\d?)(?!\d)日?", r"\1年\3月\4日", text)
    text = re.sub(r"(?<!\d)(\d\d?)[:：]([0-5]\d)(?!\d)分?", r"\1点\2分", text).replace("点00分", "点")
    text = re.sub(r"(?<![\d.])0(?=\d[月日点])", "", text)
    text = re.sub(r"([¥￥$£€])(\d+(?:\.\d+)?[万亿]*)元?", lambda m: m[2] + _MANDARIN_CURRENCIES[m[1]], text)
    # Telephone numbers and codes, then the fractions that are too long for cn2an.
    text = re.sub(r"(?<![\d.])(?:0\d+(?:-\d+)*|1[3-9]\d{9}(?![\d元])|\d{13,})|(?<=\.\d{8})\d+", digit_by_digit, text)
    text = re.sub(r"(?<=[\d%年])[-–~～](?=\d)", "到", text)
    text = re.sub(r"(?<=[A-Za-z])-(?=\d)", "", text)
    text = re.sub(rf"(?<![\d.])(?:{_YEAR})(?=(?:到\d+)?年)", digit_by_digit, text)
    text = re.sub(r"(?<![\d.])\d+(?:\.\d+)?(?=到\d+(?:\.\d+)?%)", r"\g<0>%", text)
    text = re.sub(rf"(?<![\d./第-])2(?=[{_MEASURE_WORDS}年]|小时|分钟|公[里斤])", "两", text)
    text = re.sub(r"\d+(?:\.\d+)?(?=年)", lambda m: cn2an.an2cn(m[0]), text)  # a number of years
    text = re.sub(r"(-?)(\d+(?:\.\d+)?)(?:℃|°C)", lambda m: f"{'零下' if m[1] else ''}{m[2]}摄氏度", text)
    return re.sub(r"\d", digit_by_digit, cn2an.transform(text, "an2cn"))


def _by_locale_data(text: str, code: str) -> str:
    """By Unicode's rules for the language. They give a number's dictionary form, whatever its case or gender."""
    if code not in RbnfEngine.get_supported_languages():
        return text
    group = re.sub(r"\s", r"\\s", get_group_symbol(code)).replace(".", r"\.")

    def words(number: str, purpose: FormatPurpose = FormatPurpose.CARDINAL) -> str:
        try:
            return _rules(code).format_number(number, purpose).text.replace("\u200b", "").replace("・", "点")
        except NoRuleForNumberError:
            return number

    def spelled(found: re.Match[str]) -> str:
        whole, fraction = re.sub(r"\D", "", found["whole"]), found["fraction"]
        if len(whole + (fraction or "")) > _LONGEST_NUMBER or (whole[0] == "0" and len(whole) > 1):
            return " ".join(map(words, whole + (fraction or "")))
        if code == "de" and found["stop"]:
            return words(whole, FormatPurpose.ORDINAL)
        if code == "de" and re.fullmatch(_YEAR, found[0]):
            return words(whole, FormatPurpose.YEAR)
        return words(found["minus"] + whole + (f".{fraction}" if fraction else "")) + (found["stop"] or "")

    percent = format_unit(25, "concentr-percent", "long", locale=Locale.parse(code), numbering_system="latn")
    text = re.sub(r"(\d+(?:[.,]\d+)*)\s?%", lambda m: percent.replace("25", m[1]), text)
    number = rf"(?P<whole>[1-9]\d{{0,2}}(?:(?:{group}\d\d)*{group}\d{{3}})+(?!\d)|\d+)(?:[.,](?P<fraction>\d+))?"
    return re.sub(rf"(?P<minus>(?<![^\s(])-|){number}(?P<stop>\.(?= \w))?", spelled, text)


def in_words(text: str, code: str) -> str:
    """`text` with its numbers in the language `code`. Digits stay if there are no rules for that language."""
    text = re.sub(r"\d", lambda m: str(unicodedata.digit(m[0])), text)  # such as Devanagari or full-width digits
    if code == "en":
        return _english(text)
    return _mandarin(text) if code == "zh" else _by_locale_data(text, _CLDR_CODES.get(code, code))


def spell_out(text: str, context: str = "", *, english: bool = True) -> str:
    """Each sentence with its numbers in its own language. English is left as it is unless `english` is true.

    A text without letters takes the language of `context`.
    """
    whole = language_id.identify([text if any(map(str.isalpha, text)) else context])

    def spelled(sentence: str) -> str:
        own = language_id.identify([sentence]) if any(map(str.isalpha, sentence)) else whole
        code = own if {own, whole} == {"en", "zh"} or len(sentence.encode()) >= _RELIABLE_BYTES else whole
        return in_words(sentence, code) if english or code != "en" else sentence

    return "".join(map(spelled, chunking.sentences(text, whole)))
