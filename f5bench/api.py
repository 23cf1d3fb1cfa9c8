"""The Python interface."""

from collections.abc import Sequence
from os import PathLike, fspath
from typing import Any

import pandas as pd

from f5bench.config.evaluation import from_options
from f5bench.core import InputError, Metric, System
from f5bench.evaluation import steps
from f5bench.report import results

Name = str | PathLike[str]


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def evaluate(
    testset: Name,
    model: Name | System | Sequence[Name | System] | None = None,
    *,
    audio: Name | Sequence[Name] | None = None,
    metrics: str | Sequence[str | Metric] = ("wer", "sim"),
    per_utterance: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Do what `f5bench eval` does, and return one row for each setting, or for each utterance at each setting.

    `options` are the command's, such as `nfe=[8, 16]`, `data_root="data"` or `asr="openai/whisper-base"`. `model` and
    `metrics` also take your own `System` and `Metric` instances. Bad input raises `InputError`.
    """
    models, folders, judges = _listed(model), [fspath(folder) for folder in _listed(audio)], _listed(metrics)
    named = [fspath(item) for item in models if isinstance(item, str | PathLike)]
    own = [item for item in models if not isinstance(item, str | PathLike)]
    asked = [name.strip() for item in judges if isinstance(item, str) for name in item.split(",")]
    evaluation = from_options(fspath(testset), named if models else None, folders, metrics=asked, **options)
    own_metrics = [item for item in judges if not isinstance(item, str)]
    for names in ([*evaluation.systems, *(item.name for item in own)], [*set(asked), *(m.name for m in own_metrics)]):
        if len(set(names)) < len(names):
            raise InputError(f"each system and each metric needs a name of its own, unlike {', '.join(names)}")
    for metric in own_metrics:
        results.check_metric_name(metric.name)
    scored, _ = steps.evaluate(evaluation, None, own, own_metrics)
    if per_utterance:
        return pd.DataFrame([results.setting(result) | row for result in scored for row in result.rows])
    return pd.DataFrame(results.table(scored))
