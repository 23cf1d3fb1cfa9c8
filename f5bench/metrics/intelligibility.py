"""The WER metric: a recogniser's transcript, against the text that was to be said."""

import importlib
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from f5bench.core import Case, InputError, Json, devices, download
from f5bench.core.languages import LANGUAGES
from f5bench.core.languages import name as language_name
from f5bench.core.settings.evaluation import JudgeOptions
from f5bench.core.types import MetricSpec
from f5bench.metrics import wer
from f5bench.metrics.asr import files as asr_files
from f5bench.metrics.base import BaseMetric
from f5bench.metrics.listener import clips_per_call

DECODING_REVISION = 1  # raise it when a change to a recogniser's module can change a transcript


_ENGLISH_ASR = {"f5": "Systran/faster-whisper-large-v3", "seedtts": "openai/whisper-large-v3"}
_MANDARIN_ASR = "funasr/paraformer-zh"


def _asr(options: JudgeOptions, language: str) -> str:
    if language not in LANGUAGES:
        raise InputError(
            f"the text is in {language_name(language)}, and the protocols define a WER only for "
            f"{' and '.join(map(language_name, LANGUAGES))}. Use --metrics sim, or give --lang if the language is wrong"
        )
    return options.asr or (_MANDARIN_ASR if language == "zh" else _ENGLISH_ASR[options.protocol])


class WordErrorRate(BaseMetric):
    spec = MetricSpec("wer", False, digits=2, margin=1.0, failure_loss=100.0, is_error_rate=True)
    protocol: str

    @classmethod
    def downloads(cls, options: JudgeOptions, language: str) -> list[str]:
        return [asr] if (asr := _asr(options, language)) in download.table() else []

    def __init__(self, options: JudgeOptions, language: str, device: str) -> None:
        asr, protocol = _asr(options, language), options.protocol
        self.files, self.language, self.protocol = asr_files.locate(asr, protocol), language, protocol
        model = Path(asr).resolve().name if Path(asr).is_dir() else asr
        departs = protocol == "seedtts" and self.files.engine == "whisper"
        self.judge = f"{model}{' by faster-whisper' * departs}, {protocol} protocol"
        self.device = devices.choose(device)
        self.batch_size = clips_per_call(self.device)

    @cached_property
    def identity(self) -> Json:
        how = {"engine": str(self.files.engine)}
        if self.files.engine == "whisper":  # the only one whose precision follows the device
            how = {"device": self.device.partition(":")[0]}
            how |= {"precision": "fp32"} if devices.lacks_fast_fp16(self.device) else {}
        return {"model": self.files.fingerprint, "language": self.language, **how, "revision": DECODING_REVISION}

    @cached_property
    def _recogniser(self) -> Any:
        module = importlib.import_module(f"f5bench.metrics.asr.{self.files.engine}")
        return module.Recogniser(self.files.folder, self.language, self.device)

    def observe(self, clips: Sequence[Path]) -> list[Json]:
        return self._recogniser.transcribe(clips)

    def release(self) -> None:
        if vars(self).pop("_recogniser", None) is not None:
            devices.free_memory()

    def score(self, case: Case, clip: Json, prompt: Json | None) -> Json:
        compared = case.text, clip["text"], self.language, self.protocol
        return {
            **asdict(wer.errors(*compared, published=case.published)),
            "wer_numbers": wer.number_normalised(*compared, published=case.published),
            "transcript": clip["text"],
            "truncated": clip.get("truncated", False),
        }

    def score_missing(self, case: Case) -> Json:
        return self.score(case, {"text": ""}, None)
