"""Our networks against outputs recorded from upstream by `tests/golden/make.py`."""

import hashlib
import json

import pytest
import torch

from f5bench.core import Sampling, audio
from f5bench.model import checkpoint, flow, layouts, mel, prompting, text
from f5bench.model.arch import ARCHITECTURES, MelSpec
from f5bench.model.backbone import Conditioning
from f5bench.model.synthesiser import Synthesiser
from f5bench.testsets import lists
from tests.golden import inputs
from tests.support import FACTS, GOLDEN, UPSTREAM_VARIANTS, relative_error, tiny_checkpoint


def sampled(variant, language, folder, **sampling):
    info = tiny_checkpoint(variant, folder)
    model = Synthesiser(checkpoint.load(info).network, info.vocabulary, torch.device("cpu"))
    prompt_text, target = inputs.TEXTS[language]
    item = model.utterance(model.prompt(audio.read(inputs.PROMPT), prompt_text), target)
    noise = torch.randn(item.frames, 100, generator=torch.Generator().manual_seed(inputs.SAMPLING["seed"]))
    return model.generate([item], [noise], Sampling(**{"nfe": 6} | sampling))[0][:: inputs.EVERY]


@pytest.mark.parametrize("language", inputs.TEXTS)
@pytest.mark.parametrize("variant", UPSTREAM_VARIANTS)
def test_sampled_mel(variant, language, tmp_path):
    assert relative_error(sampled(variant, language, tmp_path), GOLDEN[f"{variant}/{language}"]) < 1e-4


@pytest.mark.parametrize(
    ("name", "sampling"),
    [
        ("epss", {"schedule": "epss"}),
        ("unguided", {"cfg": 0, "sway": 0}),
        *((solver, {"solver": solver, "nfe": 2}) for solver in ("midpoint", "heun3", "rk4")),
    ],
)
def test_other_samplers(name, sampling, tmp_path):
    assert relative_error(sampled("v1", "en", tmp_path, **sampling), GOLDEN[f"v1/{name}"]) < 1e-4


def test_the_recordings_tell_v0_from_v1():
    assert relative_error(GOLDEN["v0/en"], GOLDEN["v1/en"]) > 0.01


@pytest.mark.parametrize("dropped", ["nothing", "speech", "all"])
@pytest.mark.parametrize("variant", UPSTREAM_VARIANTS)
def test_loss_and_gradients(variant, dropped, tmp_path):
    network = checkpoint.load(tiny_checkpoint(variant, tmp_path)).network
    frames, ids, infill_mask, noise, times = inputs.training_batch()
    clips = Conditioning(frames, torch.tensor([40, 40]), ids + 1, torch.tensor([dropped != "all"] * 2))
    loss = flow.loss(network, clips, infill_mask, torch.tensor([dropped == "nothing"] * 2), noise, times)
    loss.backward()
    gradients = layouts.to_upstream({name: weight.grad for name, weight in network.named_parameters()}, network.arch)
    expected = GOLDEN[f"{variant}/drop_{dropped}"]
    assert loss.item() == pytest.approx(expected[0].item(), rel=1e-5)
    assert (
        relative_error(torch.cat([inputs.sketch(gradients[name]) for name in sorted(gradients)]), expected[1:]) < 1e-4
    )


@pytest.mark.parametrize("style", ["vocos", "bigvgan"])
def test_mel(style):
    clip, spec = audio.read(inputs.PROMPT), MelSpec(style=style)
    frames = mel.log_mel(clip, spec)
    assert len(frames) == prompting.mel_frames(clip.seconds, spec)
    assert relative_error(frames[:: inputs.EVERY], GOLDEN[f"mel/{style}"]) < 1e-4


def test_tokens():
    assert [text.pinyin(case) for case in inputs.TOKEN_CASES] == FACTS["tokens"]


def test_tokens_and_lengths_of_all_librispeech_pc_rows(real_data):
    cases = lists.read(real_data / "librispeech_pc_test_clean_cross_sentence.lst")
    arch, known = ARCHITECTURES["F5TTS_v1_Base"], prompting.mel_frames(2.5, MelSpec())
    plans = sorted(
        (c.id, prompting.total_frames(known, c.prompt_text, c.text, 1.0), prompting.tokens(c.prompt_text, c.text, arch))
        for c in cases
    )
    assert len(plans) == 1127
    assert hashlib.sha256(json.dumps(plans).encode()).hexdigest() == FACTS["librispeech_pc"]
