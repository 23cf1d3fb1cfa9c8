"""Where does it fail? The scores of groups of utterances, such as those of one speaker or those with long texts."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from f5bench.core import TestSet, check_name
from f5bench.core.types import field_name
from f5bench.results import summaries
from f5bench.results.records import Interval, Result, Row
from f5bench.stats.intervals import Statistic, estimate

_NO_VALUE = "(none)"
_MOST_NUMBERS = 8  # with more different values, numbers are grouped by quartile
_UNITS = {"text_length": " characters", "prompt_length": " s"}


@dataclass(frozen=True)
class Group:
    label: str
    places: list[int]  # of its utterances in the list
    speakers: int
    resampled: str
    intervals: list[dict[str, Interval]]  # for each entry of the leaderboard, by metric


@dataclass(frozen=True)
class Breakdown:
    by: str
    groups: list[Group]


def _values(row: Row) -> dict[str, str]:
    """All that a row can be grouped by. A list's own field comes before a built-in one of the same name."""
    values = {"speaker": row.speaker}
    if row.text:
        values["text_length"] = str(len(row.text))
    if row.prompt_seconds:
        values["prompt_length"] = f"{row.prompt_seconds:.2f}"
    return values | row.fields


def _check(by: Sequence[str], choices: Collection[str]) -> None:
    for name in by:
        check_name("--by field", field_name(name), choices)


def check_testsets(by: Sequence[str], testsets: Sequence[TestSet]) -> None:
    """Refuse a name in `by` that none of `testsets` has."""
    cases = [case for testset in testsets for case in testset.cases]
    prompted = ["prompt_length"] * any(case.prompt_audio for case in cases)
    _check(by, dict.fromkeys(["speaker", "text_length", *prompted, *(name for case in cases for name in case.fields)]))


def check_results(by: Sequence[str], results: Sequence[Result]) -> None:
    """Refuse a name in `by` that none of `results` has."""
    if by:
        _check(by, dict.fromkeys(name for result in results for row in result.rows for name in _values(row)))


def _grouped(values: Sequence[str | None]) -> dict[str, list[int]]:
    """The places of each value, in the order of the texts."""
    groups = defaultdict(list)
    for at, value in enumerate(values):
        groups[value or _NO_VALUE].append(at)
    return dict(sorted(groups.items(), key=lambda group: (group[0] == _NO_VALUE, group[0])))


def _ranges(values: Sequence[str | None], unit: str) -> dict[str, list[int]]:
    """Numbers are grouped in their own order, and equal ones stay together. Other values are grouped as texts."""
    try:
        numbers = np.array([value or "nan" for value in values], dtype=float)
    except ValueError:
        return _grouped(values)
    known = ~np.isnan(numbers)
    tops = np.unique(numbers[known])
    if len(tops) > _MOST_NUMBERS:
        tops = np.unique(np.quantile(numbers[known], [0.25, 0.5, 0.75, 1], method="inverted_cdf"))
    groups, bins = {}, np.searchsorted(tops, numbers)
    for at in range(len(tops)):
        places = np.flatnonzero(bins == at).tolist()
        ends = dict.fromkeys(str(values[end(places, key=numbers.__getitem__)]) for end in (min, max))
        groups[" to ".join(ends) + unit] = places
    return groups if known.all() else groups | {_NO_VALUE: np.flatnonzero(~known).tolist()}


def _part(statistic: Statistic, places: list[int]) -> Statistic:
    return replace(statistic, values=statistic.values[:, places], weights=statistic.weights[places])


def break_down(
    by: str, results: Sequence[Result], statistics: Sequence[Mapping[str, Statistic]], *, fixed_voices: bool = False
) -> Breakdown | None:
    """The scores of each group, with intervals that treat its speakers as the sample. None if no row has `by`.

    Args:
        by: "speaker", "text_length", "prompt_length", or an extra field of the list.
        results: all on the same cases. The first that has the field gives its values.
        statistics: for each entry of the leaderboard, by metric.
        fixed_voices: the claim is only about these speakers, as it always is in a group that has only one.
    """
    speakers = summaries.speaker_labels(*(result.rows for result in results))
    if by == "speaker":
        parts = _grouped(speakers)
    else:
        columns = ([_values(row).get(by) for row in result.rows] for result in results)
        if (values := next(filter(any, columns), None)) is None:
            return None
        is_extra = any(by in row.fields for result in results for row in result.rows)
        parts = _ranges(values, "" if is_extra else _UNITS[by])
    groups = []
    for label, places in parts.items():
        voices = [speakers[at] for at in places]
        every = [_part(statistic, places) for own in statistics for statistic in own.values()]
        found = iter(summaries.as_intervals(estimate(every, voices, fixed_voices=fixed_voices)))
        intervals = [{metric: next(found) for metric in own} for own in statistics]
        unit = summaries.sampling_unit(voices, fixed_voices=fixed_voices)
        groups.append(Group(label, places, len(set(voices)), unit, intervals))
    return Breakdown(by, groups)
