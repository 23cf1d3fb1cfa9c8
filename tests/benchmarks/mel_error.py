"""python -m tests.benchmarks.mel_error: how far each precision's mel is from fp32's, on full-size random weights."""

import tempfile
from pathlib import Path

from f5bench.core import Sampling, devices
from f5bench.core.settings.evaluation import Timing
from f5bench.evaluation import timing
from f5bench.model import catalog
from f5bench.systems.flow import FlowSystem
from tests.benchmarks import material
from tests.support import relative_error

ARCH = "F5TTS_v1_Base"


def mel(path, precision):
    model = FlowSystem(ARCH, catalog.find(str(path), ARCH), None, precision, "auto").synthesiser
    clip, prompt_text, text = timing.material(Timing(prompt_seconds=1.5, seconds=2))
    item = model.utterance(model.prompt(clip, prompt_text), text)
    return model.generate([item], [model.noise(item, 0, "error")], Sampling(nfe=16))[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        material.model(ARCH, folder)
        exact = mel(path := Path(folder, "model.safetensors"), "fp32")
        for precision in ("fp16", "bf16", *["int8"] * (not devices.gpus())):
            print(f"{precision}: relative error {relative_error(mel(path, precision), exact):.1e}", flush=True)
