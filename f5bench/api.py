"""`f5bench.evaluate`."""

from dataclasses import KW_ONLY
from os import PathLike, fspath
from typing import Any

import pandas as pd

from f5bench.core import InputError, Metric, System
from f5bench.core.settings.base import Many, StrPath, as_list, setting, takes
from f5bench.core.settings.evaluation import CommonEvalOptions, EvalOptions, TestSetOption
from f5bench.core.settings.systems import ENDPOINT_SETTINGS
from f5bench.evaluation import steps
from f5bench.results import stored


class _Arguments(TestSetOption, CommonEvalOptions, kw_only=False):
    """The options of `f5bench eval`, where Python can also give paths and objects."""

    model: Many[StrPath | System] | None = setting(
        None, "Models' names, checkpoints, module:Class, and `System` objects."
    )
    _: KW_ONLY
    audio: Many[StrPath] = setting((), "Folders that hold the files <id>.wav, from any engine.")
    metrics: Many[str | Metric] = setting(EvalOptions.metrics, "Metrics' names, and your own `Metric` objects.")  # type: ignore[assignment]
    per_utterance: bool = setting(False, "Give a row for each clip, with its transcript.")


def _split(value: Any) -> tuple[list[str], list[Any]]:
    """The names and paths in `value`, and the user's own objects."""
    items = [] if value is None else value if isinstance(value, list | tuple) else [value]
    names = [item for item in items if isinstance(item, str | PathLike)]
    return [fspath(name) for name in names], [item for item in items if not isinstance(item, str | PathLike)]


@takes(_Arguments)
def evaluate(testset: StrPath, model: Any = None, **options: Any) -> pd.DataFrame:
    """Do what `f5bench eval` does, and return a table with one row for each system and setting.

    Bad input raises `f5bench.InputError`.

    Example:
        table = f5bench.evaluate("mini", ["f5_nano", "ground-truth"], nfe=[4, 16])
    """
    per_utterance = options.pop("per_utterance", False)
    (models, own_systems), (folders, _) = _split(model), _split(options.get("audio"))
    names, own_metrics = _split(options.get("metrics", EvalOptions.metrics))
    metrics = [part for name in names for part in as_list(name)]
    for setting_name in options.keys() & {"command", "endpoint", "name", *ENDPOINT_SETTINGS}:
        if not isinstance(value := options[setting_name], list | tuple):  # a comma does not separate these
            options[setting_name] = [] if value is None else [value]
    asked = EvalOptions.of(options | {"testset": testset, "model": models, "audio": folders, "metrics": metrics})
    order = ["model"] * len(models) + [key for key in options if key in ("command", "endpoint") for _ in options[key]]
    evaluation = steps.plan(asked, has_own_systems=bool(own_systems), order=order)
    for ours, own in ((evaluation.systems, own_systems), (set(metrics), own_metrics)):
        if len(set(taken := [*ours, *(item.name for item in own)])) < len(taken):
            raise InputError(f"each system and each metric needs a name of its own, unlike {', '.join(taken)}")
    for metric in own_metrics:
        stored.check_metric_name(metric.name)
    scored, _ = steps.evaluate(evaluation, None, own_systems, own_metrics)
    return pd.DataFrame(stored.utterance_table(scored) if per_utterance else stored.table(scored))
