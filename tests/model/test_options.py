"""Every option of upstream's backbones, against outputs recorded by `tests/golden/make_options.py`."""

import json
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from f5bench.core import Audio, InputError, Sampling, audio, store
from f5bench.model import catalog, checkpoint, configs, cost, flow, layers, mel, prompting
from f5bench.model.arch import ARCHITECTURES, PUBLISHED, Architecture
from f5bench.model.backbone import Conditioning
from f5bench.model.synthesiser import Synthesiser, Utterance
from f5bench.model.vocoders import GriffinLim
from tests.golden import inputs
from tests.support import relative_error, released

RECORDED = load_file(inputs.FOLDER / "options.safetensors")
with safe_open(inputs.FOLDER / "options.safetensors", "pt") as file:
    CASES = json.loads(file.metadata()["facts"])["cases"]
EVERY = 2 * inputs.EVERY
SAMPLING = Sampling(nfe=6)


def described(number, folder):
    inputs.describe_model(folder, CASES[number]["model"])
    save_file(released(inputs.random_weights(CASES[number]["shapes"])), folder / "model.safetensors")
    return catalog.find(str(folder / "model.safetensors"))


def voice():
    clip = audio.read(inputs.PROMPT)
    return Audio(clip.samples[: inputs.OPTIONS_SAMPLES], clip.rate)


def sample(info, precision="fp32", *, beside=False, compiled=False, device="cpu"):
    """The recorded utterance. With `beside`, it is padded in a batch with a longer one."""
    model = Synthesiser(checkpoint.load(info).network, info.vocabulary, torch.device(device), precision)
    model.choose_route(compiled=compiled, must_compile=True)
    prompt = replace(model.prompt(voice(), ""), mel=mel.log_mel(voice(), info.arch.mel))
    ids = torch.tensor(info.vocabulary.encode(inputs.OPTIONS_TEXT, "char"))
    item = Utterance(prompt, ids, len(prompt.mel) + inputs.OPTIONS_FRAMES)
    items = [item, Utterance(prompt, ids.repeat(2), item.frames + 20)][: 1 + beside]
    seeded = torch.Generator().manual_seed(inputs.SAMPLING["seed"])
    noises = [torch.randn(one.frames, info.arch.mel.bands, generator=seeded) for one in items]
    return model.generate(items, noises, SAMPLING)[0].cpu()


@pytest.mark.parametrize("number", range(len(CASES)))
def test_mel_loss_and_export_are_upstreams(number, tmp_path):
    info = described(number, tmp_path)
    prompt = mel.log_mel(voice(), info.arch.mel)
    assert relative_error(prompt[::EVERY], RECORDED[f"{number}/prompt"]) < 1e-4
    assert len(prompt) == prompting.mel_frames(voice().seconds, info.arch.mel)
    for beside in (False, True):
        assert relative_error(sample(info, beside=beside)[::EVERY], RECORDED[f"{number}/mel"]) < 1e-4

    network = checkpoint.load(info).network
    frames, ids, infill_mask, noise, times = inputs.training_batch(info.arch.mel.bands)
    for expected, (has_prompt, has_text) in zip(RECORDED[f"{number}/losses"], [(1, 1), (0, 1), (0, 0)], strict=True):
        clips = Conditioning(frames, torch.tensor([40, 40]), ids + 1, torch.tensor([bool(has_text)] * 2))
        loss = flow.loss(network, clips, infill_mask, torch.tensor([bool(has_prompt)] * 2), noise, times)
        assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    loss.backward()
    assert all(weight.grad is not None for name, weight in network.named_parameters() if "text" not in name)

    checkpoint.export(info, out := tmp_path / "export")
    assert (out / "model.yaml").read_text() == CASES[number]["export"]  # the file that upstream loaded
    assert load_file(out / "model.safetensors").keys() == load_file(info.path).keys()
    assert catalog.find(str(out / "model.safetensors")).arch == info.arch
    assert Architecture.from_stored(json.loads(json.dumps(info.arch.stored()))) == info.arch
    assert cost.evaluation_flops(info.arch, 1) > 0
    assert abs(GriffinLim(info.arch.mel, torch.device("cpu"))(prompt).samples).max() < 2


def test_the_recordings_cover_every_option():
    seen = {(case["model"]["backbone"], *option) for case in CASES for option in case["model"]["arch"].items()}
    assert seen >= {
        *((backbone, "qk_norm", "rms_norm") for backbone in ("DiT", "UNetT", "MMDiT")),
        *((backbone, "text_mask_padding", False) for backbone in ("DiT", "UNetT", "MMDiT")),
        *(("UNetT", "skip_connect_type", kind) for kind in ("concat", "add", "none")),
        ("DiT", "long_skip_connection", True),
        ("DiT", "text_embedding_average_upsampling", True),
    }
    assert {value for _, key, value in seen if key == "pe_attn_head"} == {0, 1, 2}


@pytest.mark.parametrize("precision", ["int8", "bf16"])
@pytest.mark.parametrize("number", range(9))
def test_lower_precisions(number, precision, tmp_path):
    found = sample(described(number, tmp_path), precision, beside=True)
    assert 0 < relative_error(found[::EVERY], RECORDED[f"{number}/mel"]) < 0.1


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 30)), min_size=1, max_size=3))
def test_stretching_gives_the_spare_frames_to_the_last_tokens(items):
    counts, frames = torch.tensor([(count, max(count + spare, 1)) for count, spare in items]).T
    found = layers.stretch(torch.arange(1.0, 41).expand(len(items), 40)[..., None], counts, frames)[..., 0].tolist()
    for row, count, length in zip(found, counts.tolist(), frames.tolist(), strict=True):
        repeats = [length // count + (token >= count - length % count) for token in range(count)]
        expected = [token for token, times in enumerate(repeats, 1) for _ in range(times)]
        assert row == expected + [0] * (40 - len(expected))


@pytest.mark.parametrize("name", [*PUBLISHED, "MMDiT_Small"])
def test_a_named_architecture_is_the_same_by_its_file(name, tmp_path):
    store.write(tmp_path / "a.yaml", configs.to_yaml(ARCHITECTURES[name], name))
    stored = configs.find(str(tmp_path / "a.yaml")).arch.stored()
    assert json.dumps(stored) == json.dumps(ARCHITECTURES[name].stored())


def test_the_named_architectures_keep_the_identities_of_release_0_3():
    assert store.fingerprint({name: arch.stored() for name, arch in ARCHITECTURES.items()}) == "6616b8088f9013cf"


TRAINING_FILE = """\
hydra:
  run:
    dir: ckpts/${model.name}/${now:%Y-%m-%d}
sizes: {width: 768}
optim:
  learning_rate: 7.5e-5
model:
  name: run_${now:%H}
  tokenizer: pinyin
  tokenizer_path: null
  backbone: DiT
  arch:
    dim: ${sizes.width}
    depth: 18
    heads: 12
    ff_mult: 2
    text_dim: 512
    text_mask_padding: False
    conv_layers: 4
    pe_attn_head: 1
    attn_backend: flash_attn
    checkpoint_activations: True
  mel_spec:
    n_fft: 1024
    win_length: ${.n_fft}
  vocoder:
    is_local: False
"""


def test_a_whole_training_file_is_read(tmp_path):
    store.write(tmp_path / "a.YML", "\ufeff" + TRAINING_FILE.replace("\n", "\r\n"))
    assert configs.find(str(tmp_path / "a.YML")).arch == ARCHITECTURES["F5TTS_Small"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("conv_layers: 4", "window_attention: 4", "does not support.*window_attention"),
        ("n_fft: 1024", "n_fft: 1024\n    fmax: 8000", "does not support.*fmax"),
        ("tokenizer_path: null", "sigma: 0.1", "does not support.*sigma"),
        ("backbone: DiT", "backbone: MMDiT", "does not support"),
        ("backbone: DiT", "backbone: Mamba", "unknown backbone"),
        ("tokenizer: pinyin", "tokenizer: byte", "tokenizer.*byte"),
        ("conv_layers: 4", "qk_norm: layer_norm", "qk_norm.*layer_norm"),
        ("conv_layers: 4", "text_embedding_average_upsampling: true", "needs text_mask_padding"),
        ("width: 768", "width: 100", "multiple of 16"),
        ("heads: 12", "heads: 0", "heads must be from 1"),
        ("${.n_fft}", "2048", "at most n_fft"),
        ("sizes.width", "sizes.breadth", "sizes.breadth"),
        ("sizes:", "defaults: [base]\nsizes:", "other files"),
        ("model:", "network:", "no `model` section"),
    ],
)
def test_what_cannot_be_followed_is_refused(old, new, message, tmp_path):
    store.write(tmp_path / "a.yaml", TRAINING_FILE.replace(old, new))
    with pytest.raises(InputError, match=f"a.yaml.*{message}"):
        configs.find(str(tmp_path / "a.yaml"))
