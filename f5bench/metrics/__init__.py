"""The judges. No model is read until one observes a clip."""

from f5bench import download
from f5bench.config.evaluation import Judges
from f5bench.core import Metric
from f5bench.metrics.intelligibility import WordErrorRate
from f5bench.metrics.naturalness import Dnsmos, Utmos
from f5bench.metrics.similarity import SpeakerSimilarity, network_of


def build(judges: Judges, language: str, device: str) -> list[Metric]:
    metrics: list[Metric] = []
    if "wer" in judges.metrics:
        metrics.append(WordErrorRate(str(judges.asr), language, judges.protocol, device))
    if "sim" in judges.metrics:
        metrics.append(SpeakerSimilarity(str(judges.speaker), device))
    if "utmos" in judges.metrics:
        metrics.append(Utmos(device))
    if "dnsmos" in judges.metrics:
        metrics.append(Dnsmos())
    return metrics


def needed_downloads(judges: Judges) -> list[str]:
    network_of(str(judges.speaker))
    models = {"wer": judges.asr, "sim": judges.speaker, "utmos": Utmos.judge}
    return [model for metric, model in models.items() if metric in judges.metrics and model in download.table()]
