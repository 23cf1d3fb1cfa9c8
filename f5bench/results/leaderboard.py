"""From results to leaderboards: seeds are averaged, and each entry gets intervals and ranks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from f5bench.core import Sampling
from f5bench.core.types import field_name
from f5bench.results import summaries
from f5bench.results.breakdown import Breakdown, break_down
from f5bench.results.records import Columns, Judge, Latency, Result, Summary
from f5bench.results.stored import tables
from f5bench.stats import paired
from f5bench.stats.intervals import Estimates, Statistic, estimate

AXES = {name: default for name, default in vars(Sampling()).items() if name != "seed"}  # with their defaults


def _axis(sampling: Sampling | None, name: str) -> str:
    value = getattr(sampling, name, "")
    return f"{value:g}" if isinstance(value, float) else str(value)


def describe(sampling: Sampling | None, leave_out: Sequence[str] = ()) -> str:
    """The NFE and every setting that is not at its default, such as "nfe 16 cfg 1.5"."""
    shown = [name for name in AXES if sampling and (name == "nfe" or getattr(sampling, name) != AXES[name])]
    return " ".join(f"{name} {_axis(sampling, name)}" for name in shown if name not in leave_out)


@dataclass(frozen=True, eq=False)
class Entry:
    """A row of a leaderboard: one system at one setting, with a result for each seed."""

    results: list[Result]
    statistics: dict[str, Statistic]
    summary: Summary  # over all seeds
    latency_rtf: float | None
    ranks: dict[str, int]  # by metric; a reference, or a system that stands alone, has none

    @property
    def first(self) -> Result:
        return self.results[0]

    @property
    def is_reference(self) -> bool:
        return self.first.facts.reference is not None

    @property
    def missing(self) -> int:
        return self.summary.expected - self.summary.scored

    @property
    def sim_other(self) -> float | None:
        """The mean SIM of its clips with other speakers' references, which shows what a wrong voice scores."""
        scores = [row.scores["sim_other"] for one in self.results for row in one.rows if "sim_other" in row.scores]
        return fmean(scores) if scores else None

    def missing_in(self, places: Sequence[int]) -> int:
        return sum(result.rows[at].audio is None for result in self.results for at in places)

    def axis(self, name: str) -> str:
        """The value of one of `AXES` as text. It is empty for a system that has no sampler."""
        return _axis(self.first.sampling, name)

    def changes(self, axis: str) -> bool:
        """Does it set `axis` to something other than the default?"""
        return bool(getattr(self.first.sampling, axis, AXES[axis]) != AXES[axis])

    def setting(self, leave_out: Sequence[str] = ()) -> str:
        return describe(self.first.sampling, leave_out)

    @property
    def label(self) -> str:
        return f"{self.first.system} {self.setting()}".strip()


@dataclass(frozen=True)
class Board:
    """Entries that share a test set and judges: the references, then the others from best to worst."""

    name: str
    entries: list[Entry]
    estimates: dict[str, Estimates]  # for each metric, a statistic for each entry
    speakers: int
    times: Sequence[Latency]
    breakdowns: Sequence[Breakdown] = ()

    @property
    def first(self) -> Result:
        return self.entries[0].first

    @property
    def results(self) -> list[Result]:
        return [result for entry in self.entries for result in entry.results]

    @property
    def resampled(self) -> str:
        return self.entries[0].summary.resampled

    def breakdown_table(self) -> list[Columns]:
        """One line for each group and entry, as in breakdown.csv."""
        lines = []
        for by, group in ((one.by, group) for one in self.breakdowns for group in one.groups):
            for entry, intervals in zip(self.entries, group.intervals, strict=True):
                line: Columns = {"testset": self.name, "by": by, "group": group.label, "label": entry.label}
                line |= {"utterances": len(group.places), "speakers": group.speakers, "resampled": group.resampled}
                line["missing"] = entry.missing_in(group.places)
                for metric, (mean, low, high) in intervals.items():
                    line |= {metric: mean, f"{metric}_low": low, f"{metric}_high": high}
                lines.append(line)
        return lines

    def table(self) -> list[Columns]:
        """One line for each entry, as in leaderboard.csv."""
        lines = tables.table([replace(entry.first, summary=entry.summary) for entry in self.entries], self.times)
        for entry, line in zip(self.entries, lines, strict=True):
            del line["seed"]
            if self.times:
                line["latency_rtf"] = entry.latency_rtf
            line["seeds"] = len(entry.results) if entry.first.sampling else None
            line |= {f"{metric}_rank": rank for metric, rank in entry.ranks.items()}
            if entry.sim_other is not None:
                line["sim_other"] = entry.sim_other
            line["language"] = entry.first.testset.language
        return [{"label": entry.label} | line for entry, line in zip(self.entries, lines, strict=True)]


def boards(scored: Sequence[Result], times: Sequence[Latency] = (), by: Sequence[str] = ()) -> list[Board]:
    """One leaderboard for each test set and choice of judges in `scored`.

    Args:
        times: they add the latency RTF.
        by: each leaderboard is broken down by those of these fields that its cases have.
    """
    grouped: dict[object, dict[object, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in scored:
        setting = result.system, result.sampling and replace(result.sampling, seed=0)
        grouped[result.testset, result.board_key][setting].append(result)
    entries = [[_entry(seeds, times) for seeds in group.values()] for group in grouped.values()]
    names = [group[0].first.testset.name for group in entries]
    return [
        _board(name if names.count(name) == 1 else f"{name} ({names[: at + 1].count(name)})", group, times, by)
        for at, (name, group) in enumerate(zip(names, entries, strict=True))
    ]


def _mean_time(times: Sequence[float | None]) -> float | None:
    return fmean(filter(None, times)) if all(times) else times[0]


def _entry(results: list[Result], times: Sequence[Latency]) -> Entry:
    """Its intervals and ranks depend on the whole board, so `_board` sets them."""
    seeds = tuple(one.sampling.seed for one in results if one.sampling and not one.facts.independent_seeds)
    rows, rtf = [row for one in results for row in one.rows], _mean_time([one.summary.rtf for one in results])
    summary = replace(summaries.summarise(rows, {}, rtf), resampled=results[0].summary.resampled)
    statistics = summaries.statistics([one.rows for one in results], results[0].judges, seeds)
    return Entry(results, statistics, summary, _mean_time([tables.latency_rtf(one, times) for one in results]), {})


def _order(entry: Entry, judges: dict[str, Judge]) -> tuple[float, ...]:
    if entry.first.facts.reference is not None:
        return 0, entry.first.facts.reference
    return 1, *(judge.sign * entry.summary.intervals[metric].mean for metric, judge in judges.items())


def _board(name: str, entries: list[Entry], times: Sequence[Latency], by: Sequence[str]) -> Board:
    results, judges = [result for entry in entries for result in entry.results], entries[0].first.judges
    speakers = summaries.speaker_labels(*(result.rows for result in results))
    if not judges:
        return Board(name, entries, {}, len(set(speakers)), times)
    fixed_voices = all(result.fixed_voices for result in results)  # the narrower claim, only if all asked for it
    unit = summaries.sampling_unit(speakers, fixed_voices=fixed_voices)
    statistics = [statistic for entry in entries for statistic in entry.statistics.values()]
    joint = estimate(statistics, speakers, fixed_voices=fixed_voices)
    places = {id(statistic): at for at, statistic in enumerate(statistics)}

    def with_intervals(entry: Entry) -> Entry:
        intervals = summaries.intervals(entry.statistics, joint[[places[id(one)] for one in entry.statistics.values()]])
        return replace(entry, summary=replace(entry.summary, resampled=unit, intervals=intervals))

    entries = sorted(map(with_intervals, entries), key=lambda entry: _order(entry, judges))
    estimates = {metric: joint[[places[id(entry.statistics[metric])] for entry in entries]] for metric in judges}
    ranked = [at for at, entry in enumerate(entries) if not entry.is_reference]
    if len(ranked) > 1:
        for metric, judge in judges.items():
            ranks = paired.ranks(estimates[metric][ranked], higher_is_better=judge.spec.higher_is_better)
            for at, rank in zip(ranked, ranks, strict=True):
                entries[at].ranks[metric] = rank
    scores = [{metric: entry.statistics[metric] for metric in judges} for entry in entries]
    parts = (break_down(one, results, scores, fixed_voices=fixed_voices) for one in dict.fromkeys(map(field_name, by)))
    return Board(name, entries, estimates, len(set(speakers)), times, list(filter(None, parts)))
