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

_MOST_SECONDS = 300  # its attention's memory grows with the square of a clip's length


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
            raise InputError(f"{folder} is no Paraformer that FunASR can build: {error!r}") from error
        stored = weights.read(folder / "model.pt")
        for wrapper in ("state_dict", "model_state_dict", "model"):
            stored = stored.get(wrapper, stored)
        wanted = self.network.state_dict()
        # Whatever else the file holds, such as a CTC head, served its training.
        weights.load(self.network, {name: stored[name] for name in wanted if name in stored}, folder / "model.pt")
        to_device(self.network, str(self.device), folder)

    def transcribe(self, clips: Sequence[Path]) -> list[Transcription]:
        """One at a time: padding would change how many characters it expects."""
        read = partial(read_16k, most_seconds=_MOST_SECONDS)
        return in_batches(clips, read, lambda waves: [Transcription(self._text(waves[0]))], 1)

    def _text(self, wave: NDArray[np.float32]) -> str:
        with fp32_inference():
            found = self.network.inference(
                [torch.from_numpy(wave)],
                key=["clip"],
                tokenizer=self.tokenizer,
                frontend=self.frontend,
                device=self.device,
            )
        return str(found[0][0]["text"]) if found and found[0] else ""
