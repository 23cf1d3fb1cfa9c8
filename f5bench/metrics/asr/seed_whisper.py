"""Recognition as seed-tts-eval does it: transformers' Whisper in fp32, greedy, on the first 30 s."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.signal
import torch
from numpy.typing import NDArray
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from f5bench.core import InputError, audio, devices
from f5bench.metrics.asr.base import Transcription
from f5bench.metrics.asr.files import check_language
from f5bench.metrics.runner import RATE_HZ, fp32_inference, in_batches, to_device


def _samples(path: Path) -> NDArray[np.floating]:
    clip = audio.read(path)
    length = len(clip.samples) * RATE_HZ // clip.rate
    if clip.rate == RATE_HZ or not length:
        return clip.samples[:length]
    return scipy.signal.resample(clip.samples.astype(np.float64), length)


class SeedWhisper:
    def __init__(self, folder: Path, language: str, device: str) -> None:
        self.device = devices.device(device)
        try:
            self.processor = WhisperProcessor.from_pretrained(folder)
            with fp32_inference():
                self.network, report = WhisperForConditionalGeneration.from_pretrained(
                    folder, dtype=torch.float32, output_loading_info=True
                )
        except Exception as error:  # transformers, tokenizers and safetensors share no narrower class
            raise InputError(f"{folder} cannot be loaded as a Whisper model: {error}") from error
        if report["missing_keys"]:
            raise InputError(f"{folder} lacks weights, such as {min(report['missing_keys'])}")
        multilingual = getattr(self.network.generation_config, "is_multilingual", True)
        has_token = f"<|{language}|>" in self.processor.tokenizer.get_vocab()
        check_language(folder, language, multilingual=multilingual, has_token=has_token)
        self._task = {"language": language, "task": "transcribe"} if multilingual else {}
        to_device(self.network, str(self.device), folder)

    def transcribe(self, clips: Sequence[Path]) -> list[Transcription]:
        """Every clip is padded to 30 s in any case, so batching does not change a transcript."""
        return in_batches(clips, _samples, self._transcribe, size=8)

    def _transcribe(self, waves: list[NDArray[np.floating]]) -> list[Transcription]:
        inputs = self.processor(waves, sampling_rate=RATE_HZ, return_tensors="pt", return_attention_mask=True)
        with fp32_inference():
            tokens = self.network.generate(**inputs.to(self.device), **self._task, force_unique_generate_call=True)
        texts = self.processor.batch_decode(tokens, skip_special_tokens=True)
        limit = self.processor.feature_extractor.n_samples
        return [Transcription(text.strip(), truncated=len(w) > limit) for text, w in zip(texts, waves, strict=True)]
