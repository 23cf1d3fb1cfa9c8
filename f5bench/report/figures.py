"""The figures that are derived from per-utterance rows."""

from collections.abc import Iterable, Sequence

import numpy as np

from f5bench.core import InputError, Json
from f5bench.report import statistics
from f5bench.report.statistics import Array, Bootstrap, Figure

EDITS = ("substitutions", "deletions", "insertions")
FAILED_ABOVE = 0.5  # a WER


def of(by_seed: Sequence[list[Json]], metrics: Iterable[str], seeds: tuple[int, ...] = ()) -> dict[str, Figure]:
    """Each metric's mean over utterances, which is the papers' figure, and the details of the WER, in percent."""
    first = by_seed[0]

    def column(name: str) -> Array:
        return np.array([[row.get(name) for row in rows] for rows in by_seed], dtype=float)

    def mean(values: Array) -> Figure:
        return Figure(values, np.ones(len(first)), seeds)

    found = {}
    for name in metrics:
        values = column(name)
        if not (finite := np.isfinite(values).all(0)).all():
            raise InputError(f"{name} has no value for {first[int(np.argmin(finite))]['id']}")
        found[name] = mean(values * (100 if name == "wer" else 1))
    if "wer" in found and "words" in first[0]:
        edits, words = {name: 100 * column(name) for name in EDITS}, column("words")[0]
        found["wer_pooled"] = Figure(np.sum(list(edits.values()), 0), words, seeds)
        if np.isfinite(numbers := column("wer_numbers")).all():
            found["wer_numbers"] = mean(100 * numbers)
        found |= {name: Figure(values, words, seeds) for name, values in edits.items()}
        found["failed"] = mean(100.0 * ((column("wer") > FAILED_ABOVE) | (column("silent") > 0)))
    return found


def unit(rows: Sequence[Json]) -> str:
    """What is resampled."""
    return "speakers" if len({row["speaker"] for row in rows}) >= statistics.LEAST_SPEAKERS else "utterances"


def resample(figures: Sequence[Figure], rows: Sequence[Json]) -> Bootstrap:
    key = "speaker" if unit(rows) == "speakers" else "id"
    return statistics.bootstrap(figures, [row[key] for row in rows])


def with_intervals(names: Iterable[str], found: Bootstrap) -> Json:
    values: Json = {}
    for name, mean, ends in zip(names, found.means.tolist(), found.intervals(), strict=True):
        low, high = ends or (None, None)
        values |= {name: mean, f"{name}_low": low, f"{name}_high": high}
    return values


def summarise(rows: list[Json], metrics: Iterable[str], *, fixed_voices: bool = False) -> Json:
    found = of([rows], metrics)
    return {"resampled": unit(rows)} | (with_intervals(found, resample(list(found.values()), rows)) if found else {})
