"""The judges. No model is read until one observes a clip."""

from f5bench import download
from f5bench.config.evaluation import Judges
from f5bench.core import Metric, check_name
from f5bench.metrics.intelligibility import WordErrorRate
from f5bench.metrics.similarity import SPEAKER_JUDGES, SpeakerSimilarity


def build(judges: Judges, language: str, device: str) -> list[Metric]:
    metrics: list[Metric] = []
    if "wer" in judges.metrics:
        metrics.append(WordErrorRate(str(judges.asr), language, judges.protocol, device))
    if "sim" in judges.metrics:
        metrics.append(SpeakerSimilarity(str(judges.speaker), device))
    return metrics


def needed_downloads(judges: Judges) -> list[str]:
    check_name("speaker judge", judges.speaker, SPEAKER_JUDGES)
    asked = [judge for metric, judge in (("wer", judges.asr), ("sim", judges.speaker)) if metric in judges.metrics]
    return [judge for judge in asked if judge in download.table()]
