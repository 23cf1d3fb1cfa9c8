import json
import os
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

from f5bench.core import InputError, store
from f5bench.model import catalog, checkpoint, cost, layouts
from f5bench.model.arch import ARCHITECTURES, PUBLISHED
from f5bench.model.text import Vocabulary
from tests.support import TINY, UPSTREAM_VARIANTS, VOCABULARY, released, tiny_checkpoint, upstream_weights

EMA = upstream_weights("v1")
LIVE = {name: tensor + 1 for name, tensor in EMA.items()}
MEL_BUFFERS = {f"ema_model.mel_spec.mel_stft.{name}": torch.ones(3) for name in ("mel_scale.fb", "spectrogram.window")}


def under(prefix, tensors):
    return {prefix + name: tensor for name, tensor in tensors.items()}


TRAINING = {"ema_model_state_dict": released(EMA), "model_state_dict": under("transformer.", LIVE), "update": 5}


def load(folder, name, content, weights=None, vocabulary=VOCABULARY):
    (save_file if name.endswith("safetensors") else torch.save)(content, folder / name)
    (folder / "vocab.txt").write_text(vocabulary.to_text())
    found = catalog.find(str(folder / name), "F5TTS_v1_Base", weights=weights)
    return found, checkpoint.load(replace(found, arch=TINY["v1"]))


@pytest.mark.parametrize(
    ("name", "content", "asked", "kind"),
    [
        ("released.safetensors", released(EMA) | MEL_BUFFERS, None, "ema"),
        ("released.pt", {"ema_model_state_dict": released(EMA)}, None, "ema"),
        ("training.pt", TRAINING | {"optimizer_state_dict": {"state": {}}}, None, "ema"),
        ("training.pt", TRAINING, "live", "live"),
        ("pruned.safetensors", under("transformer.", LIVE), None, "live"),
        ("pruned.pt", {"ema_model_state_dict": under("transformer.", LIVE)}, None, "live"),
        ("wrapped.pt", under("module._orig_mod.transformer.", LIVE), None, "live"),
        ("bare.pt", LIVE, None, "live"),
    ],
)
def test_every_layout_loads(name, content, asked, kind, tmp_path):
    found, loaded = load(tmp_path, name, content, asked)
    assert found.identity["weights"] == kind
    assert loaded.layout.startswith("upstream")
    torch.testing.assert_close(
        layouts.to_upstream(loaded.network.state_dict(), TINY["v1"]), EMA if kind == "ema" else LIVE
    )


class RunsCode:
    def __reduce__(self):
        return os.getcwd, ()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({name: tensor for name, tensor in EMA.items() if name != "proj_out.bias"}, "missing: proj_out.bias"),
        (EMA | {"extra.weight": torch.ones(1)}, "not expected: extra.weight"),
        (EMA | {"proj_out.bias": torch.ones(3)}, r"proj_out.bias is \(3,\), not \(100,\)"),
        (EMA | {"proj_out.bias": torch.tensor([0.0] * 99 + [torch.nan])}, "NaN"),
        (EMA | {"hook": RunsCode()}, "could run code"),
        ([1, 2], "holds a list"),
    ],
)
def test_bad_weights_are_refused(content, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, "bad.pt", content)


@pytest.mark.parametrize("name", ["cut.pt", "cut.safetensors"])
def test_a_cut_file_is_refused(name, tmp_path):
    load(tmp_path, name, EMA)
    os.truncate(tmp_path / name, 300_000)
    with pytest.raises(InputError, match="cut short"):
        checkpoint.load(catalog.find(str(tmp_path / name), "F5TTS_v1_Base"))


def test_weights_that_the_file_lacks_are_never_swapped_for_others(tmp_path):
    with pytest.raises(InputError, match="no live weights, only: ema"):
        load(tmp_path, "released.safetensors", released(EMA), "live")


def test_a_vocabulary_of_another_size_names_both_sizes(tmp_path):
    with pytest.raises(InputError, match=f"{len(VOCABULARY)} tokens, and the vocabulary has 3.*--vocab"):
        load(tmp_path, "released.safetensors", released(EMA), vocabulary=Vocabulary(" ab"))


def test_the_architecture_is_never_guessed(tmp_path, publish):
    path = tiny_checkpoint("v0", tmp_path).path
    (tmp_path / "vocab.txt").write_text(VOCABULARY.to_text())
    publish("vocab", tmp_path / "vocab.txt")
    with pytest.raises(InputError, match="give --arch"):
        catalog.find(str(path))
    publish("F5TTS_Base", path)
    assert catalog.find(str(path)).arch == PUBLISHED["F5TTS_Base"]
    with pytest.raises(InputError, match="is the published F5TTS_Base"):
        catalog.find(str(path), "F5TTS_v1_Base")


def test_our_checkpoint_carries_its_architecture_and_vocabulary(tmp_path):
    made = tiny_checkpoint("nano", tmp_path)
    found = catalog.find(str(made.path))
    assert (found.arch, found.vocabulary.tokens) == (made.arch, made.vocabulary.tokens)
    with pytest.raises(InputError, match="leave out --arch"):
        catalog.find(str(made.path), "F5TTS_Base")


def test_a_checkpoint_of_a_newer_format_is_refused(tmp_path):
    save_file({"x": torch.ones(1)}, tmp_path / "new.safetensors", {"f5bench": json.dumps({"format": store.FORMAT + 1})})
    with pytest.raises(InputError, match="upgrade"):
        catalog.find(str(tmp_path / "new.safetensors"))


@pytest.mark.parametrize("variant", UPSTREAM_VARIANTS)
def test_an_export_has_the_released_layout(variant, tmp_path, cli):
    source = tiny_checkpoint(variant, tmp_path)
    checkpoint.save(tmp_path / "ours.safetensors", {"ema": checkpoint.load(source).network}, VOCABULARY, update=5)
    cli("export", "ours.safetensors", "exported")
    torch.testing.assert_close(load_file("exported/model.safetensors"), load_file(source.path), rtol=0, atol=0)
    assert Vocabulary.read(tmp_path / "exported/vocab.txt").tokens == VOCABULARY.tokens
    assert "exists" in cli.error("export", "ours.safetensors", "exported")


def test_info(cli):
    facts = cli.json("info", "F5TTS_v1_Base", "--updates", 1_200_000, "--hours", 95_282)
    assert facts["parameters"] == 337_096_804
    assert facts["epochs"] == pytest.approx(11.46, abs=0.01)
    blocks = 22 * 938 * (16 * 1024**2 + 4 * 938 * 1024)
    assert blocks < facts["flops_per_pass_over_10_s"] < 1.05 * blocks
    assert cli.json("info", "f5_nano")["layout"] == "f5bench"


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_architecture_builds_and_runs(name):
    assert cost.evaluation_flops(ARCHITECTURES[name], 1) > cost.parameters(ARCHITECTURES[name], 100)


def test_the_assets_stay_within_their_budget():
    assert sum(file.stat().st_size for file in store.ASSETS.rglob("*")) <= 36_000_000
