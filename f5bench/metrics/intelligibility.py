"""The WER metric: a recogniser's transcript, against the text that was to be said."""

import importlib
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from f5bench import hardware
from f5bench.core import LANGUAGES, Case, InputError, Json
from f5bench.language import name as language_name
from f5bench.metrics import asr_files, wer
from f5bench.metrics.listener import clips_per_call

DECODING_REVISION = 1  # raise it when a change to a recogniser's module can change a transcript


class WordErrorRate:
    name = "wer"
    higher_is_better = False
    needs_prompt = False

    def __init__(self, asr: str, language: str, protocol: str, device: str) -> None:
        if language not in LANGUAGES:
            defined = " and ".join(map(language_name, LANGUAGES))
            raise InputError(f"the WER protocols are defined for {defined}, and the text is {language_name(language)}")
        self.files, self.language, self.protocol = asr_files.locate(asr, protocol), language, protocol
        model = Path(asr).resolve().name if Path(asr).is_dir() else asr
        departs = protocol == "seedtts" and self.files.engine == "whisper"
        self.judge = f"{model}{' by faster-whisper' * departs}, {protocol} protocol"
        self.device = hardware.choose(device)
        self.batch_size = clips_per_call(self.device)

    @cached_property
    def identity(self) -> Json:
        how = {"engine": str(self.files.engine)}
        if self.files.engine == "whisper":  # the only one whose precision follows the device
            how = {"device": self.device.partition(":")[0]}
            how |= {"precision": "fp32"} if hardware.lacks_fast_fp16(self.device) else {}
        return {"model": self.files.fingerprint, "language": self.language, **how, "revision": DECODING_REVISION}

    @cached_property
    def _recogniser(self) -> Any:
        module = importlib.import_module(f"f5bench.metrics.{self.files.engine}")
        return module.Recogniser(self.files.folder, self.language, self.device)

    def observe(self, clips: Sequence[Path]) -> list[Json]:
        return self._recogniser.transcribe(clips)

    def release(self) -> None:
        if vars(self).pop("_recogniser", None) is not None:
            hardware.free_memory()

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
