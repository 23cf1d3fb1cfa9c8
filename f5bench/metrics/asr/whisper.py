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

_N_FRAMES = 3000  # frames of 10 ms
_HOP_LENGTH = 160
_BEAM_SIZE = _BEST_OF = 5
_BATCH = {"cpu": 8, "cuda": 16}  # clips
_FALLBACK_TEMPERATURES = (0.2, 0.4, 0.6, 0.8, 1.0)
_COMPRESSION_RATIO_THRESHOLD = 2.4
_LOGPROB_THRESHOLD = -1.0
_NO_SPEECH_THRESHOLD = 0.6
_PROMPT_RESET_TEMPERATURE = 0.5  # text sampled at a higher temperature does not prompt the next window


@dataclass(frozen=True)
class _DecodingResult:
    tokens: list[int]
    avg_logprob: float
    repetitive: bool
    no_speech_prob: float

    @property
    def silent(self) -> bool:
        return self.no_speech_prob > _NO_SPEECH_THRESHOLD and self.avg_logprob <= _LOGPROB_THRESHOLD

    @property
    def acceptable(self) -> bool:
        return self.silent or not (self.repetitive or self.avg_logprob < _LOGPROB_THRESHOLD)


@dataclass
class _ClipState:
    """One clip, and how far it has been transcribed."""

    features: NDArray[np.float32]
    language: str | None  # None until it is detected
    seek: int = 0
    context: list[int] = field(default_factory=list)
    segments: list[str] = field(default_factory=list)
    temperatures: list[float] = field(default_factory=list)

    @property
    def frames_left(self) -> int:
        return int(self.features.shape[1]) - _N_FRAMES - self.seek

    @property
    def window(self) -> NDArray[np.float32]:
        return self.features[:, self.seek : self.seek + _N_FRAMES]


class FasterWhisper:
    """`language` is one of Whisper's codes. If it is None, the language of each clip is detected."""

    def __init__(self, folder: Path, language: str | None, device: str) -> None:
        threads = int(os.environ.get("OMP_NUM_THREADS") or min(cpu_count(), 16))  # the cores that this job may use
        device = devices.choose(device)
        kind, _, index = device.partition(":")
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
            has_token = self.model.hf_tokenizer.token_to_id(f"<|{language}|>") is not None
            check_language(folder, language, multilingual=self.multilingual, has_token=has_token)
        self.tokenizer = self._tokenizer("en")  # for decoding, which is the same in every language

    def transcribe(self, clips: Sequence[Path]) -> list[Transcription]:
        return in_batches(clips, self._features, self._transcribe, self._batch)

    def _transcribe(self, features: list[NDArray[np.float32]]) -> list[Transcription]:
        states = [_ClipState(item, self.language if self.multilingual else "en") for item in features]
        if first := [state for state in states if state.frames_left > 0]:
            self._decode_window(first)
        for state in states:
            while state.frames_left > 0:  # later windows have prompts of their own
                self._decode_window([state])
        return [
            Transcription(" ".join(item.segments).strip(), item.temperatures, None if self.language else item.language)
            for item in states
        ]

    def _tokenizer(self, language: str | None) -> Tokenizer:
        return Tokenizer(self.model.hf_tokenizer, self.multilingual, "transcribe", language)

    def _features(self, clip: Path) -> NDArray[np.float32]:
        """The log-mel of the clip plus 30 s of silence. After a few frames, silence is constant, so it is copied."""
        edge = 8
        mel = self.model.feature_extractor(audio.read_16_bit(clip, RATE_HZ).samples, padding=edge * _HOP_LENGTH)
        return np.pad(mel, ((0, 0), (0, _N_FRAMES - edge)), mode="edge").astype(np.float32)

    def _decode_window(self, states: list[_ClipState]) -> None:
        encoded = self._encode([state.window for state in states])
        if states[0].language is None:
            for state, ranked in zip(states, self.model.model.detect_language(encoded), strict=True):
                state.language = ranked[0][0].strip("<|>")
        prompts = [self.model.get_prompt(self._tokenizer(state.language), state.context) for state in states]
        for state, prompt, result in zip(states, prompts, self._decode(encoded, prompts, 0.0), strict=True):
            kept = (result, 0.0) if result.acceptable else self._decode_with_fallback(state, prompt, result)
            self._append_segments(state, *kept)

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

    def _decode(self, encoded: Any, prompts: list[list[int]], temperature: float) -> list[_DecodingResult]:
        sampling = {"beam_size": 1, "num_hypotheses": _BEST_OF, "sampling_topk": 0, "sampling_temperature": temperature}
        options = sampling if temperature else {"beam_size": _BEAM_SIZE}
        results = self.model.model.generate(encoded, prompts, return_scores=True, return_no_speech_prob=True, **options)
        return [self._result(item.sequences_ids[0], item.scores[0], item.no_speech_prob) for item in results]

    def _result(self, tokens: list[int], score: float, no_speech_prob: float) -> _DecodingResult:
        repetitive = get_compression_ratio(self.tokenizer.decode(tokens).strip()) > _COMPRESSION_RATIO_THRESHOLD
        return _DecodingResult(tokens, score * len(tokens) / (len(tokens) + 1), repetitive, no_speech_prob)

    def _decode_with_fallback(
        self, state: _ClipState, prompt: list[int], first: _DecodingResult
    ) -> tuple[_DecodingResult, float]:
        """Sample at rising temperatures. The seed is fixed, so the result does not depend on other clips."""
        encoded, results = self.model.encode(state.window), [first]
        for temperature in _FALLBACK_TEMPERATURES:
            ctranslate2.set_random_seed(round(10 * temperature))
            results += self._decode(encoded, [prompt], temperature)
            if results[-1].acceptable:
                return results[-1], temperature
        return max(results, key=lambda item: (not item.repetitive, item.avg_logprob)), temperature

    def _append_segments(self, state: _ClipState, result: _DecodingResult, temperature: float) -> None:
        """Keep the window's finished segments, and move to where they end."""
        state.temperatures.append(temperature)
        if result.silent:
            state.seek += _N_FRAMES
            return
        tokens, begin = result.tokens, self.tokenizer.timestamp_begin
        cuts = [at for at in range(1, len(tokens)) if tokens[at - 1] >= begin and tokens[at] >= begin]
        unfinished = bool(cuts) and not tokens[-2] < begin <= tokens[-1]
        state.seek += (2 * (tokens[cuts[-1] - 1] - begin) or _N_FRAMES) if unfinished else _N_FRAMES
        for start, end in pairwise([0, *cuts] if unfinished else [0, *cuts, len(tokens)]):
            text = self.tokenizer.decode(tokens[start:end])
            if text.strip() and not (cuts and tokens[start] == tokens[end - 1]):
                state.segments.append(text)
                state.context += tokens[start:end]
        if temperature > _PROMPT_RESET_TEMPERATURE:
            state.context = []
