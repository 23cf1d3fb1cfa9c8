"""FunASR's Paraformer, built from its parts.

`AutoModel` would reseed the process, set its threads and logging, fall back to the CPU unasked, and leave random
values where weights are missing.
"""

import contextlib
import io
import logging
import random
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from f5bench.core import InputError, devices, store, weights
from f5bench.metrics.asr.base import Transcription
from f5bench.metrics.runner import fp32_inference, in_batches, read_16k, to_device

# Importing funasr imports all its modules. Some seed Python's generator, configure logging, or print.
_generator, _level, _handlers = random.getstate(), logging.root.level, list(logging.root.handlers)
with contextlib.redirect_stdout(io.StringIO()):
    from funasr.register import tables
random.setstate(_generator)
logging.root.setLevel(_level)
logging.root.handlers = _handlers

_MAX_SECONDS = 300  # its attention's memory grows with the square of a clip's length


class Paraformer:
    def __init__(self, folder: Path, device: str) -> None:
        self.device = devices.device(device)
        config = store.read_yaml(folder / "config.yaml")
        try:
            self.tokenizer = tables.tokenizer_classes[config["tokenizer"]](
                **config.get("tokenizer_conf", {}) | {"token_list": str(folder / "tokens.json"), "seg_dict": None}
            )
            # Dither is random, so with it a transcript would depend on the clips before it.
            self.frontend = tables.frontend_classes[config["frontend"]](
                **config["frontend_conf"] | {"cmvn_file": str(folder / "am.mvn"), "dither": 0.0}
            )
            sizes = {"vocab_size": len(self.tokenizer.token_list), "input_size": self.frontend.output_size()}
            with fp32_inference():
                self.network = tables.model_classes[config["model"]](**config["model_conf"] | config | sizes)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{folder} is not a Paraformer that FunASR can build: {error!r}") from error
        stored = weights.read(folder / "model.pt")
        for wrapper in ("state_dict", "model_state_dict", "model"):
            stored = stored.get(wrapper, stored)
        wanted = self.network.state_dict()
        # Other tensors in the file, such as a CTC head, were used only in training.
        weights.load(self.network, {name: stored[name] for name in wanted if name in stored}, folder / "model.pt")
        to_device(self.network, str(self.device), folder)

    def transcribe(self, clips: Sequence[Path]) -> list[Transcription]:
        """Clips are not batched, because padding would change the predicted number of characters."""
        return in_batches(clips, partial(read_16k, max_seconds=_MAX_SECONDS), self._transcribe, 1)

    def _transcribe(self, waves: list[NDArray[np.float32]]) -> list[Transcription]:
        inputs = [torch.from_numpy(wave) for wave in waves]
        with fp32_inference():
            found = self.network.inference(
                inputs, key=["clip"], tokenizer=self.tokenizer, frontend=self.frontend, device=self.device
            )
        return [Transcription(str(found[0][0]["text"]) if found and found[0] else "")]
