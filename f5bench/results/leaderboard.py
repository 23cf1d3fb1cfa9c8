"""From results to leaderboards: seeds pooled, intervals, and ranks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from statistics import fmean

from f5bench.core import Json, Sampling, store
from f5bench.results import figures, stored
from f5bench.results.records import Result
from f5bench.stats import paired
from f5bench.stats.intervals import Estimates, Statistic, estimate

AXES = tuple(name for name in stored.SAMPLING_KEYS if name != "seed")
REFERENCES = ("ground-truth", "resynthesis")
_DEFAULT = asdict(Sampling())


@dataclass(frozen=True, eq=False)
class Entry:
    """One system at one setting, under all its seeds."""

    results: list[Result]
    figures: dict[str, Statistic]
    row: Json  # as `stored.table` gives, with `seeds` for `seed`, and ranks

    @property
    def first(self) -> Result:
        return self.results[0]

    @property
    def is_reference(self) -> bool:
        return self.first.identity.get("kind") in REFERENCES

    @property
    def missing(self) -> int:
        return int(self.row["expected"] - self.row["scored"])

    def setting(self, leave_out: Sequence[str] = ()) -> str:
        """The steps, and whatever else is not the default."""
        shown = [name for name in AXES if name == "nfe" or self.row[name] != _DEFAULT[name]]
        values = {name: self.row[name] for name in shown if name not in leave_out and self.row[name] is not None}
        return " ".join(f"{name} {value if isinstance(value, str) else f'{value:g}'}" for name, value in values.items())

    @property
    def label(self) -> str:
        return f"{self.first.system} {self.setting()}".strip()


@dataclass(frozen=True)
class Board:
    """Entries that share a test set and judges: the references, then the rest from best to worst."""

    name: str
    entries: list[Entry]
    estimates: dict[str, Estimates]  # for each metric, a statistic for each entry
    times: Sequence[Json]

    @property
    def first(self) -> Result:
        return self.entries[0].first

    @property
    def metrics(self) -> list[str]:
        return list(self.first.judges)

    @property
    def results(self) -> list[Result]:
        return [result for entry in self.entries for result in entry.results]

    @cached_property
    def speakers(self) -> list[str]:
        return figures.speakers(*(result.rows for result in self.results))

    @property
    def fixed_voices(self) -> bool:
        """The narrower claim is made only if it was asked for with every result."""
        return all(result.fixed_voices for result in self.results)

    def sign(self, metric: str) -> int:
        """Times this, a lower figure is a better one."""
        return -1 if self.first.judges[metric]["higher_is_better"] else 1

    def title(self, metric: str) -> str:
        if metric != "wer":
            return metric.upper()
        return "CER %" if self.first.testset["language"] == "zh" else "WER %"


def boards(scored: Sequence[Result], times: Sequence[Json] = ()) -> list[Board]:
    grouped: dict[str, dict[object, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in scored:
        setting = result.system, result.sampling and replace(result.sampling, seed=0)
        grouped[store.fingerprint(result.testset, result.judges)][setting].append(result)
    entries = [[_entry(seeds, times) for seeds in group.values()] for group in grouped.values()]
    names = [group[0].first.testset["name"] for group in entries]
    return [
        _board(name if names.count(name) == 1 else f"{name} ({names[: at + 1].count(name)})", group, times)
        for at, (name, group) in enumerate(zip(names, entries, strict=True))
    ]


def _entry(seeds: list[Result], times: Sequence[Json]) -> Entry:
    # Our sampler draws each case's noise apart, so its seeds cannot move every utterance at once. Another's may.
    shared = tuple(one.sampling.seed for one in seeds if one.sampling and one.identity.get("kind") != "flow")
    rows = stored.table(seeds, times)
    row = {key: value for key, value in rows[0].items() if key != "seed"}
    row["seeds"] = len(seeds) if seeds[0].sampling else None
    row |= {key: sum(each[key] for each in rows) for key in ("expected", "scored", "silent")}
    row |= {key: fmean(each[key] for each in rows) for key in ("rtf", "latency_rtf") if all(r.get(key) for r in rows)}
    return Entry(seeds, figures.of([one.rows for one in seeds], seeds[0].judges, shared), row)


def _board(name: str, entries: list[Entry], times: Sequence[Json]) -> Board:
    board = Board(name, entries, {}, times)
    if not board.metrics:
        return board
    keys = [(entry, figure) for entry in entries for figure in entry.figures]
    statistics = [entry.figures[figure] for entry, figure in keys]
    everything = estimate(statistics, board.speakers, fixed_voices=board.fixed_voices)
    unit = figures.unit(board.speakers, fixed_voices=board.fixed_voices)
    places = {key: at for at, key in enumerate(keys)}
    for entry in entries:
        entry.row["resampled"] = unit
        entry.row.update(figures.with_intervals(entry.figures, everything[[places[entry, f] for f in entry.figures]]))

    def place(entry: Entry) -> list[float]:
        if entry.is_reference:
            return [REFERENCES.index(entry.first.identity["kind"])]
        return [len(REFERENCES), *(board.sign(metric) * entry.row[metric] for metric in board.metrics)]

    entries[:] = sorted(entries, key=place)
    ranked = [at for at, entry in enumerate(entries) if not entry.is_reference]
    for metric in board.metrics:
        board.estimates[metric] = everything[[places[entry, metric] for entry in entries]]
        if len(ranked) > 1:
            ranks = paired.ranks(board.estimates[metric][ranked], higher_is_better=board.sign(metric) < 0)
            for at, rank in zip(ranked, ranks, strict=True):
                entries[at].row[f"{metric}_rank"] = rank
    return board
