"""Results as flat tables, for `--json`, the CSV files and Python's data frames."""

from collections.abc import Sequence
from dataclasses import asdict

from f5bench.core import InputError, Sampling
from f5bench.results.records import ROW_COLUMNS, Columns, Latency, Result
from f5bench.results.summaries import WER_DETAILS

UTTERANCE_COLUMNS = {"system", "testset", *Sampling.types(), *ROW_COLUMNS}  # those that no metric fills
_OTHER_COLUMNS = {
    *("evaluations", "precision", "weights", "update", "complete", "expected", "scored", "resampled", "rtf"),
    *("latency_rtf", "first_audio_seconds", "seeds", "label", "words", "transcript", "truncated", *WER_DETAILS),
}


def check_metric_name(name: str) -> None:
    """Refuse a name that the tables use for another column."""
    if name in UTTERANCE_COLUMNS | _OTHER_COLUMNS or name.endswith(("_low", "_high", "_rank", "_judge")):
        raise InputError(f"a metric cannot be named {name!r}, because the results use that name for another column")


def _setting(result: Result) -> Columns:
    sampling = asdict(result.sampling) if result.sampling else dict.fromkeys(Sampling.types())
    return {"system": result.system, "testset": result.testset.name, **sampling}


def latency_rtf(result: Result, times: Sequence[Latency]) -> float | None:
    return next((one.rtf for one in times if (one.system, one.sampling) == (result.system, result.sampling)), None)


def table(results: Sequence[Result], times: Sequence[Latency] = ()) -> list[Columns]:
    """One line for each result. If `times` are given, each line also has `latency_rtf`."""
    lines = []
    for result in results:
        line = _setting(result) | {"evaluations": result.sampling and result.sampling.evaluations}
        line |= {"precision": result.facts.precision, "weights": result.facts.weights, "update": result.facts.update}
        line |= {"complete": result.testset.complete, "wer": None, "sim": None, **result.summary.columns()}
        line |= {f"{metric}_judge": judge.name for metric, judge in result.judges.items()}
        if result.first_audio_seconds is not None:
            line["first_audio_seconds"] = result.first_audio_seconds
        if times:
            line["latency_rtf"] = latency_rtf(result, times)
        lines.append(line)
    return lines


def utterance_table(results: Sequence[Result]) -> list[Columns]:
    """One line for each utterance of each result."""
    settings = zip(map(_setting, results), results, strict=True)
    return [setting | row.columns() for setting, result in settings for row in result.rows]
