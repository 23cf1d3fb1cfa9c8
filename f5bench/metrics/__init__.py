"""The table of metrics. To add one, write a `BaseMetric` in a file of its own and add it to `METRICS`."""

from f5bench.core import look_up
from f5bench.core.settings.judges import JudgeOptions
from f5bench.metrics.base import BaseMetric
from f5bench.metrics.dnsmos import Dnsmos
from f5bench.metrics.similarity import SpeakerSimilarity
from f5bench.metrics.utmos import Utmos
from f5bench.metrics.wer import WordErrorRate

METRICS: dict[str, type[BaseMetric]] = {m.spec.name: m for m in (WordErrorRate, SpeakerSimilarity, Utmos, Dnsmos)}


def _chosen(options: JudgeOptions) -> list[type[BaseMetric]]:
    """The chosen metrics in the table's order, so that the order of the user's names does not matter."""
    asked = {look_up("metric", name, METRICS) for name in options.metrics}
    return [metric for metric in METRICS.values() if metric in asked]


def build(options: JudgeOptions, language: str, device: str) -> list[BaseMetric]:
    """The metrics that `options` names, for speech in `language`. Their files are downloaded, but not loaded."""
    return [metric(options, language, device) for metric in _chosen(options)]


def needed_downloads(options: JudgeOptions, language: str) -> list[str]:
    """The names of the files that `build` would download."""
    return [name for metric in _chosen(options) for name in metric.downloads(options, language)]
