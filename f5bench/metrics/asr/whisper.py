"""Recognition as faster-whisper 0.10.1 does it, the version that upstream pins, but in batches.

Later versions pad a clip's features with zeros, which is not what silence looks like, and that changes about a fifth
of the transcripts. So the loop over 30 s windows is here, on the library's features, tokenizer and decoder.
"""

import os
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from faster_whisper import WhisperModel
from faster_whisper.tokenizer import Tokenizer
from faster_whisper.transcribe import get_compression_ratio
from joblib import cpu_count
from numpy.typing import NDArray

from f5bench.core import InputError, audio, devices
from f5bench.metrics.asr.base import Transcription
from f5bench.metrics.asr.files import check_language
from f5bench.metrics.runner import RATE_HZ, in_batches

_WINDOW = 3000  # frames of 10 ms
_HOP = 160
_BEAM = 5
_BATCH = {"cpu": 8, "cuda": 16}  # clips
_FALLBACK_TEMPERATURES = (0.2, 0.4, 0.6, 0.8, 1.0)
_MOST_COMPRESSION = 2.4
_LEAST_LOG_PROBABILITY = -1.0
_NO_SPEECH = 0.6
_FORGET_ABOVE = 0.5  # text sampled at a higher temperature does not prompt the next window


@dataclass(frozen=True)
class _Attempt:
    tokens: list[int]
    log_probability: float
    repetitive: bool
    no_speech: float

    @property
    def silent(self) -> bool:
        return self.no_speech > _NO_SPEECH and self.log_probability <= _LEAST_LOG_PROBABILITY

    @property
    def acceptable(self) -> bool:
        return self.silent or not (self.repetitive or self.log_probability < _LEAST_LOG_PROBABILITY)


@dataclass
class _Hearing:
    """One clip, and how far it has been heard."""

    features: NDArray[np.float32]
    language: str | None  # None until it is detected
    seek: int = 0
    context: list[int] = field(default_factory=list)
    segments: list[str] = field(default_factory=list)
    temperatures: list[float] = field(default_factory=list)

    @property
    def left(self) -> int:
        return int(self.features.shape[1]) - _WINDOW - self.seek

    @property
    def window(self) -> NDArray[np.float32]:
        return self.features[:, self.seek : self.seek + _WINDOW]


class FasterWhisper:
    """`language` is one of Whisper's codes. With None, each clip's language is detected, and is given as "language"."""

    def __init__(self, folder: Path, language: str | None, device: str) -> None:
        threads = int(os.environ.get("OMP_NUM_THREADS") or min(cpu_count(), 16))  # those that this job may use
        kind, _, index = (device := devices.choose(device)).partition(":")
        if kind == "cuda":
            devices.load_cublas_12()
            devices.free_memory()
        compute = "float16" if kind == "cuda" and not devices.lacks_fast_fp16(device) else "float32"
        try:
            self.model = WhisperModel(str(folder), kind, int(index or 0), compute, threads)
        except (RuntimeError, ValueError) as error:
            raise InputError(f"{folder} cannot be loaded as a Whisper model on {device}: {error}") from error
        weakref.finalize(self, self.model.model.unload_model)  # which also empties CTranslate2's cache on the GPU
        if self.model.model.n_mels != len(self.model.feature_extractor.mel_filters):
            raise InputError(f"{folder} needs the preprocessor_config.json that states its number of mel bands")
        self.multilingual, self.language, self._batch = self.model.model.is_multilingual, language, _BATCH[kind]
        if language:
            check_language(folder, language, multilingual=self.multilingual)
            known = language in self.model.supported_languages
            if not known or (self.multilingual and self._tokenizer(language).language is None):
                raise InputError(f"{folder} knows no language with the code {language!r}")
        self.tokenizer = self._tokenizer("en")  # for decoding, which is the same in every language

    def transcribe(self, clips: Sequence[Path]) -> list[Transcription]:
        return in_batches(clips, self._features, self._transcribe, self._batch)

    def _transcribe(self, features: list[NDArray[np.float32]]) -> list[Transcription]:
        hearings = [_Hearing(item, self.language if self.multilingual else "en") for item in features]
        if first := [hearing for hearing in hearings if hearing.left > 0]:
            self._advance(first)
        for hearing in hearings:
            while hearing.left > 0:  # later windows have prompts of their own
                self._advance([hearing])
        return [
            Transcription(" ".join(item.segments).strip(), item.temperatures, None if self.language else item.language)
            for item in hearings
        ]

    def _tokenizer(self, language: str | None) -> Tokenizer:
        return Tokenizer(self.model.hf_tokenizer, self.multilingual, "transcribe", language)

    def _features(self, clip: Path) -> NDArray[np.float32]:
        """Those of the clip followed by 30 s of silence, all but the start of which is one constant."""
        edge = 8
        heard = self.model.feature_extractor(audio.read_16_bit(clip, RATE_HZ).samples, padding=edge * _HOP)
        return np.pad(heard, ((0, 0), (0, _WINDOW - edge)), mode="edge").astype(np.float32)

    def _advance(self, hearings: list[_Hearing]) -> None:
        encoded = self._encode([hearing.window for hearing in hearings])
        if hearings[0].language is None:
            for hearing, ranked in zip(hearings, self.model.model.detect_language(encoded), strict=True):
                hearing.language = ranked[0][0].strip("<|>")
        prompts = [self.model.get_prompt(self._tokenizer(hearing.language), hearing.context) for hearing in hearings]
        for hearing, prompt, attempt in zip(hearings, prompts, self._decode(encoded, prompts, 0.0), strict=True):
            self._take(hearing, *((attempt, 0.0) if attempt.acceptable else self._fall_back(hearing, prompt, attempt)))

    def _encode(self, windows: list[NDArray[np.float32]]) -> Any:
        if self.model.model.device != "cpu":
            try:
                return self.model.encode(np.stack(windows))
            except RuntimeError as error:
                if "libcublas" not in str(error):
                    raise
                raise InputError(f"{error}; run `pip install nvidia-cublas-cu12`, or use --device cpu") from error
        # One window already fills a CPU, and the attention matrices of several would overflow its caches.
        return ctranslate2.StorageView.from_array(np.concatenate([np.array(self.model.encode(w)) for w in windows]))

    def _decode(self, encoded: Any, prompts: list[list[int]], temperature: float) -> list[_Attempt]:
        sampled = {"beam_size": 1, "num_hypotheses": _BEAM, "sampling_topk": 0, "sampling_temperature": temperature}
        results = self.model.model.generate(
            encoded,
            prompts,
            return_scores=True,
            return_no_speech_prob=True,
            **sampled if temperature else {"beam_size": _BEAM},
        )
        return [
            _Attempt(
                tokens := result.sequences_ids[0],
                result.scores[0] * len(tokens) / (len(tokens) + 1),
                get_compression_ratio(self.tokenizer.decode(tokens).strip()) > _MOST_COMPRESSION,
                result.no_speech_prob,
            )
            for result in results
        ]

    def _fall_back(self, hearing: _Hearing, prompt: list[int], first: _Attempt) -> tuple[_Attempt, float]:
        """Sample at rising temperatures. The seed is fixed, so the result does not depend on other clips."""
        encoded, attempts = self.model.encode(hearing.window), [first]
        for temperature in _FALLBACK_TEMPERATURES:
            ctranslate2.set_random_seed(round(10 * temperature))
            attempts += self._decode(encoded, [prompt], temperature)
            if attempts[-1].acceptable:
                return attempts[-1], temperature
        return max(attempts, key=lambda item: (not item.repetitive, item.log_probability)), _FALLBACK_TEMPERATURES[-1]

    def _take(self, hearing: _Hearing, attempt: _Attempt, temperature: float) -> None:
        """Keep the window's finished segments, and move to where they end."""
        hearing.temperatures.append(temperature)
        if attempt.silent:
            hearing.seek += _WINDOW
            return
        tokens, zero = attempt.tokens, self.tokenizer.timestamp_begin
        cuts = [at for at in range(1, len(tokens)) if tokens[at - 1] >= zero and tokens[at] >= zero]
        unfinished = bool(cuts) and not tokens[-2] < zero <= tokens[-1]
        hearing.seek += (2 * (tokens[cuts[-1] - 1] - zero) or _WINDOW) if unfinished else _WINDOW
        for start, end in pairwise([0, *cuts] if unfinished else [0, *cuts, len(tokens)]):
            text = self.tokenizer.decode(tokens[start:end])
            if text.strip() and not (cuts and tokens[start] == tokens[end - 1]):
                hearing.segments.append(text)
                hearing.context += tokens[start:end]
        if temperature > _FORGET_ABOVE:
            hearing.context = []
