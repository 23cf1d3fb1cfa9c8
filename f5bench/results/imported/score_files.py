"""The per-utterance files of seed-tts-eval, CV3-Eval and F5-TTS's scripts. The content tells which kind a file is."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from statistics import fmean
from typing import NamedTuple

from f5bench.core import InputError, refuse, store
from f5bench.results.stored.joining import short_names
from f5bench.testsets.lists import check_no_surrogate

_RANGES = {"wer": (0, 1000), "sim": (-1.001, 1.001), "utmos": (0, 6)}  # of one utterance's score
_TOTALS = {"wer": "wer", "sim": "sim", "asv": "sim", "avg score": "sim", "utmos": "utmos"}  # the metric of each label
_TOTAL = re.compile(rf"(?i)({'|'.join(_TOTALS)}|asv-var): *(-?\d+(?:\.(\d+))?) *%?(,.*)?")
_SAMPLE_RANGE = re.compile(r"(?<=\.\w{3})_\d+_-?\d+$|(?<=\.flac)_\d+_-?\d+$")  # seed-tts-eval adds it to SIM's paths
_EXTENSION = re.compile(r"(?i)\.(wav|flac|mp3|ogg|opus|m4a)$")
_NOT_A_NAME = re.compile(r"(?i)wav_res_ref_text|(?<![^\W_])(wer|cer|sim|asv|utmos|results|txt|tsv|jsonl)(?![^\W_])")


class Score(NamedTuple):
    """One line of a file."""

    metric: str
    value: float
    clip: str  # a path, or only a name
    text: str = ""
    transcript: str = ""
    prompt: str = ""

    @property
    def id(self) -> str:
        return _EXTENSION.sub("", self.clip.rpartition("/")[2])


@dataclass(frozen=True)
class ScoreFile:
    path: Path
    tool: str
    metric: str
    scores: dict[str, Score]  # by id


def _number(metric: str, value: object) -> float:
    low, high = _RANGES[metric]
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not low <= number <= high:
        raise InputError(f"{str(value)[:40]!r} cannot be the {metric.upper()} of an utterance")
    return number


def _path(text: str) -> str:
    return _SAMPLE_RANGE.sub("", text.strip().replace("\\", "/"))


def _from_json(line: str) -> Score:
    row = store.json_row(line)
    texts = [row.get("wav"), row.get("truth", ""), row.get("hypo", "")]
    if len(metrics := row.keys() & _RANGES.keys()) != 1 or not all(isinstance(text, str) for text in texts):
        raise InputError("a row of F5-TTS's has the text `wav`, and one of the numbers `wer`, `sim` and `utmos`")
    check_no_surrogate("the row", "".join(map(str, texts)))
    metric, (clip, text, transcript) = metrics.pop(), map(str, texts)
    return Score(metric, _number(metric, row[metric]), _path(clip), " ".join(text.split()), transcript.strip())


def _from_cells(line: str) -> Score:
    match line.split("\t"):
        case [clip, rate, text, transcript, _, _, _]:
            return Score("wer", _number("wer", rate), _path(clip), " ".join(text.split()), transcript.strip())
        case [pair, cosine] if pair.count("|") == 1:
            clip, prompt = map(_path, pair.split("|"))
            return Score("sim", _number("sim", cosine), clip, prompt=prompt)
    raise InputError("neither seed-tts-eval's 7 tab-separated fields of WER, nor clip|prompt, a tab and a SIM")


def _check_total(total: re.Match[str] | None, metric: str, mean: float) -> None:
    """The total proves that the file is whole. It is a fraction or a percentage, rounded to the digits that it has."""
    if total is None:
        raise InputError(f"it does not end with its total, such as '{metric.upper()}: 0.5', so it may be cut short")
    if _TOTALS[total[1].lower()] != metric:
        raise InputError(f"its rows hold {metric.upper()}, but it ends with {total[0]!r}")
    rounding = 0.5 * 10 ** -len(total[3] or "")
    scales = [100] if "%" in total[0] else [1, 100]
    if not any(abs(scale * mean - float(total[2])) <= rounding + 1e-6 for scale in scales):
        raise InputError(
            f"it ends with {total[0]!r}, but the mean of its rows is {scales[0] * mean:.6g}, so rows were lost, added "
            "or edited"
        )


def _parse(text: str) -> tuple[str, dict[str, Score]]:
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if lines and re.match(r"(?i)utt\s", lines[0][1]):
        del lines[0]
    total = None
    while lines and (closing := _TOTAL.fullmatch(lines[-1][1])):
        total = closing if closing[1].lower() in _TOTALS else total
        del lines[-1]
    if not lines:
        raise InputError("it has no rows")
    is_json, scores, places = lines[0][1].startswith("{"), dict[str, Score](), dict[str, int]()
    for number, line in lines:
        try:
            if _TOTAL.fullmatch(line):
                raise InputError("more rows follow this total, as if two files were put together")
            score = _from_json(line) if is_json else _from_cells(line)
            if not (name := score.id):
                raise InputError("it names no clip")
            if places.setdefault(name, number) != number:
                raise InputError(f"{name} is also on line {places[name]}")
            if score.metric != (first := next(iter(scores.values()), score)).metric:
                raise InputError(f"it holds {score.metric.upper()}, and the rows above hold {first.metric.upper()}")
        except InputError as error:
            cut = " (the file may be cut short)" if total is None and number == lines[-1][0] > 1 else ""
            raise InputError(f"line {number}{cut}: {error}") from error
        scores[name] = score
    _check_total(total, score.metric, fmean(one.value for one in scores.values()))
    return "F5-TTS" if is_json else "seed-tts-eval", scores


def read(path: Path) -> ScoreFile:
    """Read one file, and check its rows against its total.

    Example:
        read(Path("_sim_results.jsonl")).scores["john-0"].value
    """
    text = store.read_text(path)
    try:
        tool, scores = _parse(text)
    except InputError as error:
        raise InputError(f"{path} cannot be imported: {error}") from error
    return ScoreFile(path, tool, next(iter(scores.values())).metric, scores)


def _check_one_system(one: ScoreFile, other: ScoreFile) -> None:
    both = f"{one.path} and {other.path}"
    if one.metric == other.metric:
        raise InputError(f"{both} both hold {one.metric.upper()}; a system has one file for each metric")
    if not (shared := one.scores.keys() & other.scores.keys()):
        raise InputError(f"{both} have no utterance in common, so they are not of one test set")
    # The start of a path can differ between the machines that scored the clips.
    folders = [PurePosixPath(file.scores[min(shared)].clip).parent for file in (one, other)]
    if any(a != b for a, b in zip(*(folder.parts[:-3:-1] for folder in folders), strict=False)):
        raise InputError(f"{both} are not of one system: their clips are in {folders[0]} and in {folders[1]}")


def by_system(paths: Sequence[Path], name: str | None) -> dict[str, list[ScoreFile]]:
    """The files of each system. Without a `name`, a system is called after its files, or else after their folder.

    Example:
        by_system([Path("int8_wer.txt"), Path("int8_sim.txt"), Path("base/_wer_results.jsonl")], None)  # int8, base
    """
    refuse("these files are given twice", [str(path) for at, path in enumerate(paths) if path in paths[:at]])
    stems = [path.absolute().parent / _NOT_A_NAME.sub("", path.name).strip("_-. ") for path in paths]
    systems: dict[str, list[ScoreFile]] = defaultdict(list)
    for path, own_name in zip(paths, short_names(stems), strict=True):
        file = read(path)
        for other in systems[name or own_name]:
            _check_one_system(other, file)
        systems[name or own_name].append(file)
    return dict(systems)
