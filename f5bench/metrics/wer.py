"""The word error rate (WER), under the papers' text protocols. Where a language counts characters, it is the CER."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import jiwer

from f5bench.core import Case, InputError, Json, check_name, devices, download, languages
from f5bench.core.settings.judges import PROTOCOLS, JudgeOptions
from f5bench.core.types import MetricSpec
from f5bench.metrics.asr import files as asr_files
from f5bench.metrics.asr import load_recogniser
from f5bench.metrics.asr.base import Recogniser
from f5bench.metrics.base import BaseMetric
from f5bench.metrics.normalisation import apply_protocol, normalise_numbers, normalise_unicode, simplified
from f5bench.metrics.runner import clips_per_call

DECODING_REVISION = 1  # raise it when a change in asr/ can change a transcript
_PARAFORMER_LANGUAGES = ("zh", "en")


@dataclass(frozen=True)
class Errors:
    wer: float | None  # a fraction; None where the protocol's own script fails
    words: int
    substitutions: int
    deletions: int
    insertions: int


@dataclass(frozen=True)
class Stretch:
    kind: str  # "equal", "substitute", "delete" or "insert"
    reference: str  # normalised text; empty for an insertion
    transcript: str  # normalised text; empty for a deletion


def _align(reference: str, transcript: str, code: str, protocol: str, published: bool) -> jiwer.WordOutput:
    language = languages.scored(code)
    check_name("protocol", protocol, PROTOCOLS)
    if not published:
        reference, transcript = (normalise_unicode(text, language, protocol) for text in (reference, transcript))
    elif code == "zh":
        transcript = simplified(transcript)
    reference, transcript = (apply_protocol(text, language, protocol) for text in (reference, transcript))
    return jiwer.process_words(reference, transcript)


def errors(reference: str, transcript: str, language: str, protocol: str, *, published: bool = False) -> Errors:
    """Count a transcript's errors. For example, `errors("A boat.", "a goat", "en", "f5").wer` is 0.5.

    Args:
        language: One of Whisper's codes.
        protocol: "f5", "seedtts" or "cv3".
        published: Do exactly what the papers' scripts do. Otherwise Unicode variants, such as curly and straight
            quotes, count as the same.
    """
    found = _align(reference, transcript, language, protocol, published)
    words = found.hits + found.substitutions + found.deletions
    rate = None if words == 0 and protocol != "f5" else float(found.wer)
    return Errors(rate, words, found.substitutions, found.deletions, found.insertions)


def differences(
    reference: str, transcript: str, language: str, protocol: str, *, published: bool = False
) -> list[Stretch]:
    """The alignment behind `errors`, which takes the same arguments, as stretches of words in their order."""
    found = _align(reference, transcript, language, protocol, published)
    join = (" " if languages.scored(language).unit == "words" else "").join
    return [
        Stretch(
            chunk.type,
            join(found.references[0][chunk.ref_start_idx : chunk.ref_end_idx]),
            join(found.hypotheses[0][chunk.hyp_start_idx : chunk.hyp_end_idx]),
        )
        for chunk in found.alignments[0]
    ]


def number_normalised(
    reference: str, transcript: str, language: str, protocol: str, *, published: bool = False
) -> float | None:
    """The WER when "25" and "twenty-five" count as the same. The arguments are those of `errors`."""
    rules = languages.scored(language)
    texts = (text if published else normalise_unicode(text, rules, protocol) for text in (reference, transcript))
    reference, transcript = (normalise_numbers(text, rules, protocol) for text in texts)
    return errors(reference, transcript, language, protocol, published=published).wer


def title(language: str) -> str:
    return "WER %" if languages.scored(language).unit == "words" else "CER %"


def _asr_name(options: JudgeOptions, language: str) -> str:
    own = languages.scored(language).asr
    whisper = "openai/whisper-large-v3" if options.protocol == "seedtts" else "Systran/faster-whisper-large-v3"
    return options.asr or own or whisper


class WordErrorRate(BaseMetric):
    """Compares a recogniser's transcript of the clip with the target text."""

    spec = MetricSpec("wer", False, digits=2, margin=1.0, failure_loss=100.0, is_error_rate=True)
    protocol: str

    @classmethod
    def downloads(cls, options: JudgeOptions, language: str) -> list[str]:
        asr = _asr_name(options, language)
        return [asr] if asr in download.table() else []

    def __init__(self, options: JudgeOptions, language: str, device: str) -> None:
        asr, protocol = _asr_name(options, language), options.protocol or languages.scored(language).protocol
        self.files, self.language, self.protocol = asr_files.locate(asr, protocol), language, protocol
        model = Path(asr).resolve().name if Path(asr).is_dir() else asr
        if self.files.engine == "paraformer" and language not in _PARAFORMER_LANGUAGES:
            raise InputError(f"{model} is a Paraformer, which does not know {languages.name(language)}; use a Whisper")
        if protocol == "seedtts" and self.files.engine == "whisper":
            model += " by faster-whisper"  # the protocol itself uses transformers
        self.judge = f"{model}, {protocol} protocol"
        self.device = devices.choose(device)
        self.batch_size = clips_per_call(self.device)

    @property
    def title(self) -> str:
        return title(self.language)

    @cached_property
    def identity(self) -> Json:
        how = {"engine": str(self.files.engine)}
        if self.files.engine == "whisper":  # the only engine whose precision depends on the device
            how = {"device": self.device.partition(":")[0]}
            how |= {"precision": "fp32"} if devices.lacks_fast_fp16(self.device) else {}
        return {"model": self.files.fingerprint, "language": self.language, **how, "revision": DECODING_REVISION}

    @cached_property
    def _model(self) -> Recogniser:
        return load_recogniser(self.files, self.language, self.device)

    def observe(self, clips: Sequence[Path]) -> list[Json]:
        found = map(asdict, self._model.transcribe(clips))
        return [{key: value for key, value in fields.items() if value is not None} for fields in found]

    def score(self, case: Case, clip: Json, prompt: Json | None) -> Json:
        compared = case.text, clip["text"], self.language, self.protocol
        return {
            **asdict(errors(*compared, published=case.published)),
            "wer_numbers": number_normalised(*compared, published=case.published),
            "transcript": clip["text"],
            "truncated": clip.get("truncated", False),
        }

    def score_missing(self, case: Case) -> Json:
        return self.score(case, {"text": ""}, None)
