"""Reads the results of release 0.3 and earlier. No other code knows their format."""

from dataclasses import replace
from pathlib import Path

from f5bench import systems
from f5bench.core import Json, Sampling
from f5bench.core.types import MetricSpec
from f5bench.metrics import METRICS, similarity, wer
from f5bench.results import summaries
from f5bench.results.records import Environment, Judge, Result, Row, TestSetFacts


def _judge(metric: str, record: Json, language: str) -> Judge:
    """They stored only a name and a direction beside the identity. The rest is what the metric declares."""
    identity = dict(record)
    name, direction = identity.pop("judge"), identity.pop("higher_is_better")
    spec = (
        replace(METRICS[metric].spec, higher_is_better=direction)
        if metric in METRICS
        else MetricSpec(metric, direction)
    )
    if metric == "wer":  # its name is the only record of its protocol
        return Judge(spec, name, identity, wer.title(language), "seedtts" if "seedtts protocol" in name else "f5")
    return Judge(spec, name, identity, metric.upper(), note=similarity.NOTES.get(name))


def old_result(record: Json, out: Path) -> Result:
    """The result that `record`, in the folder `out`, stands for. Its intervals are computed by the current method."""
    testset = TestSetFacts(**record["testset"])
    environment = Environment(**{"folder": str(out), "published": None} | record["environment"])
    identity, facts = systems.describe_old(record["identity"], environment.published)
    judges = {metric: _judge(metric, judge, testset.language) for metric, judge in record["judges"].items()}
    rows = [
        Row.from_columns({"published": True, "failure": None if row["audio"] else "its audio file is missing"} | row)
        for row in record["rows"]
    ]
    sampling = record["sampling"] and Sampling(**record["sampling"])
    summary = summaries.summarise(rows, judges, record["summary"]["rtf"])
    return Result(record["system"], identity, sampling, testset, judges, rows, summary, environment, facts=facts)
