"""A user's own model: its YAML file, tokeniser, vocabulary and vocoder, on this machine or on the hub."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants

from f5bench.cli.parsing import parse
from f5bench.core import InputError, audio, download, store
from f5bench.core.settings.evaluation import EvalOptions
from f5bench.evaluation import steps
from f5bench.model import catalog, checkpoint, configs, layouts, prompting
from f5bench.model.arch import MelSpec
from f5bench.model.text import Vocabulary
from f5bench.results import stored
from f5bench.systems import vocoding
from tests import stand_ins
from tests.golden import inputs
from tests.support import write_corpus

LATIN = " abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ,.'?"
JAPANESE = ["今日は雪が降った。", "橋を渡ってください。", "電車が遅れています。"]
ARCH = {"dim": 32, "depth": 1, "heads": 2, "dim_head": 8, "text_dim": 16, "conv_layers": 1}
EVAL = ("eval", "--testset", "mini", "--limit", 1, "--nfe", 1, "--metrics", "sim", "--speaker", "ecapa_nano")
SAY = ("say", "--text", "Hello there.", "--nfe", 1, "--out", "a.wav")
TRAIN = ("train", "--updates", 2, "--sample-nfe", 1, "--precision", "fp32")


def config(path, tokenizer="pinyin", mel=None, tokenizer_path=None, **arch):
    model = {"backbone": "DiT", "tokenizer": tokenizer, "tokenizer_path": tokenizer_path, "arch": ARCH | arch}
    store.write(Path(path), json.dumps({"model": model | {"mel_spec": mel or {"n_mel_channels": 20}}}))
    return str(path)


def weights(path, arch, tokens=LATIN):
    """A checkpoint in upstream's layout, with its vocabulary beside it."""
    arch = configs.find(arch).arch
    tensors = layouts.to_upstream(checkpoint.build(arch, len(tokens)).state_dict(), arch)
    random = inputs.random_weights({name: tensor.shape for name, tensor in tensors.items()})
    store.write(Path(path).with_name("vocab.txt"), Vocabulary(tokens).to_text())
    return str(stand_ins.saved({"model_state_dict": random}, Path(path)))


def planned(*words):
    return steps.plan(parse(["eval", "--testset", "mini", *words]).read(EvalOptions)).systems


def test_a_japanese_model_is_trained_from_a_file_evaluated_and_exported(cli):
    config("mine.yaml", qk_norm="rms_norm", long_skip_connection=True, text_embedding_average_upsampling=True)
    data = write_corpus(Path("corpus"), JAPANESE, arch="mine.yaml")
    cli(*TRAIN, "--data", data, "--arch", "mine.yaml", "--out", "run")
    store.write(Path("ja.lst"), f"a|{JAPANESE[0]}|{inputs.PROMPT}|{JAPANESE[1]}\n")
    cli(*EVAL, "--testset", "ja.lst", "--model", "run", "--out", "out")
    cli("export", "run", "export")
    for model in ("run", "export/model.safetensors"):
        info = catalog.find(model)
        tokens = prompting.tokens(*JAPANESE[:2], info.arch)
        assert "雪" in tokens
        assert not info.vocabulary.unknown(tokens)
        assert (info.arch.qk_norm, info.arch.long_skip, info.arch.head_size) == (True, True, 8)
    assert cli.json("info", "export/model.yaml")["tokeniser"] == "char"
    assert "leave out --tokenizer" in cli.error("info", "run", "--tokenizer", "pinyin")

    shutil.copy("mine.yaml", "moved.yaml")
    cli(*TRAIN, "--updates", 3, "--data", data, "--arch", "moved.yaml", "--out", "run", "--resume")
    config("mine.yaml", qk_norm="rms_norm", long_skip_connection=True)
    assert "differs in arch" in cli.error(*TRAIN, "--data", data, "--arch", "mine.yaml", "--out", "run", "--resume")
    assert "--dropout 0.3" in cli.error(*TRAIN, "--data", data, "--arch", config("d.yaml", dropout=0.3), "--out", "d")


@pytest.mark.parametrize(("asked", "token"), [(None, "雪"), ("pinyin", "xue3")])
def test_a_pinyin_model_is_fine_tuned_on_japanese(asked, token, cli):
    base = weights("base/model.pt", config("base/model.yaml"), [*LATIN, "ni3"])
    data = write_corpus(Path("corpus"), JAPANESE, for_model=base, tokenizer=asked)
    cli(*TRAIN, "--data", data, "--init", base, "--out", "run")
    cli("export", "run", "export")
    info = catalog.find("export/model.safetensors")
    assert (info.arch.tokeniser, token in info.vocabulary.tokens) == (asked or "char", True)
    if not asked:
        wrong = ("--init", base, "--vocab", "base/vocab.txt", "--out", "other")
        assert "pinyin vocabulary" in cli.error(*TRAIN, "--data", data, *wrong)


@pytest.mark.parametrize(
    ("extra", "stated", "asked", "expected"),
    [
        (["雪"], "pinyin", None, "char"),
        (["xue3", "㗎"], "char", None, "pinyin"),
        ([], "char", None, "char"),
        ([], "custom", None, "pinyin"),
        ([], "pinyin", "char", "char"),
        (["xue3", "雪"], "char", None, "char"),
        (["xue3", "雪"], "custom", "char", "char"),
        (["xue3", "雪"], "custom", None, "give --tokenizer"),
        (["雪"], "pinyin", "pinyin", "contradicts"),
        (["xue3"], "char", "char", "contradicts"),
    ],
)
def test_the_tokeniser_follows_the_vocabulary(extra, stated, asked, expected, cli):
    words = ["info", weights("model.pt", config("config.yaml", stated), [*LATIN, *extra])]
    words += ["--tokenizer", asked] if asked else []
    assert (
        cli.json(*words)["tokeniser"] == expected if expected in ("char", "pinyin") else expected in cli.error(*words)
    )


def test_another_programs_file_beside_the_weights_is_not_an_architecture(cli):
    model = weights("model.pt", config("mine.yaml"))
    store.write(Path("config.yaml"), "backbone: {class_path: vocos.models.VocosBackbone}")
    assert "give --arch" in cli.error("info", model)
    assert catalog.needed_downloads(model) == []


def test_the_published_vocabulary_is_pinyin(real_data):
    assert Vocabulary.read(real_data / "vocab.txt").tokenisers() == ["pinyin"]


def test_a_custom_tokenizer_path_is_the_vocabulary(cli):
    model = weights("ckpts/model.pt", config("configs/a.yaml", "custom", tokenizer_path="data/mine.txt"))
    store.write(Path("data/mine.txt"), Vocabulary(LATIN.swapcase()).to_text())
    assert catalog.find(model, "configs/a.yaml").vocabulary.tokens[1] == "A"
    for file in ("data/mine.txt", "ckpts/vocab.txt"):
        Path(file).unlink()
    assert "mine.txt, is not a file" in cli.error("info", model, "--arch", "configs/a.yaml")


def test_each_system_on_a_board_has_its_own_architecture(cli):
    one = weights("one/a.pt", config("one.yaml"))
    two = weights("two/b.pt", config("two.yaml", depth=2), [*LATIN, "é"])
    own = weights("own/c.pt", config("own/c.yaml", pe_attn_head=1))

    def archs(*words):
        return [spec.arch for spec in planned(*words).values()]

    assert archs("--model", one, "--model", "f5_nano", "--model", two, "--arch", "X") == ["X", None, "X"]
    assert archs("--model", one, "--arch", "X", "--model", "f5_nano", "--model", two, "--arch", "Y") == ["X", None, "Y"]
    assert archs("--model", own, "--model", one, "--arch", "X") == [None, "X"]
    assert archs("--model", own, "--arch", "X") == ["X"]
    with pytest.raises(InputError, match="given 2 times for 3 models"):
        planned("--model", one, "--model", two, "--model", own, "--arch", "X", "--arch", "Y")
    with pytest.raises(InputError, match="given twice"):
        planned("--model", one, "--model", one, "--arch", "X", "--arch", "Y")

    pairs = ((one, "one.yaml"), (two, "two.yaml"), (own, "auto"))
    cli(*EVAL, "--out", "out", *(word for model, arch in pairs for word in ("--model", model, "--arch", arch)))
    found = {(r.identity["arch"]["depth"], r.identity["arch"]["rotary_heads"]) for r in stored.load(Path("out"))}
    assert found == {(1, None), (2, None), (1, 1)}


@pytest.fixture
def shared(cli, hub, tmp_path, monkeypatch):
    """A community model on the stand-in hub."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf"))
    folder = hub / "someone/F5-Own/resolve/main/v1"
    weights(folder / "model.pt", config(folder / "own.yaml"))
    return "hf://someone/F5-Own/v1"


def test_hub_addresses_are_fetched_once(shared, cli, server):
    options = ("--model", f"{shared}/model.pt", "--arch", f"{shared}/own.yaml")
    cli(*EVAL, *options, "--vocab", f"{shared}/vocab.txt", "--out", "out")
    assert "F5-Own" in Path("out/leaderboard.md").read_text()
    cli(*SAY, *options)
    assert sorted(Path(path).name for path, _ in server.requests) == ["model.pt", "own.yaml", "vocab.txt"]
    assert "missing.txt" in cli.error(*SAY, *options, "--vocab", f"{shared}/missing.txt")
    for address in ("hf://someone/F5-Own", "hf://someone/F5-Own/../../model.pt"):
        assert "OWNER/REPOSITORY/FILE" in cli.error(*SAY, "--model", address, "--arch", "F5TTS_Base")


def test_a_published_files_address_is_that_file():
    address = "hf://SWivid/F5-TTS/F5TTS_Base/model_1200000.safetensors"
    assert download.file_at(address).path.parent == download.folder("F5TTS_Base")
    assert catalog.needed_downloads(address) == ["vocab"]


def test_model_cfg_of_a_toml_file_is_read(shared, cli):
    config("project/v0.yaml", text_mask_padding=False, pe_attn_head=1)
    files = f'ckpt_file = "{shared}/model.pt"\nvocab_file = "{shared}/vocab.txt"'
    store.write(Path("project/say.toml"), f'model = "F5TTS_v1_Small"\nmodel_cfg = "v0.yaml"\n{files}')
    heard = []
    for options in (
        ("--config", "project/say.toml"),
        ("--model", f"{shared}/model.pt", "--arch", "project/v0.yaml"),
        ("--config", "project/say.toml", "--arch", f"{shared}/own.yaml"),
    ):
        cli(*SAY, *options)
        heard.append(Path("a.wav").read_bytes())
    assert heard[0] == heard[1] != heard[2]


def test_the_manuals_commands_are_understood(cli):
    commands = re.findall(r"(?m)^f5bench (eval .*hf://.*)$", (store.ASSETS.parents[1] / "docs/models.md").read_text())
    assert len(commands) >= 11
    for command in commands:
        [spec] = steps.plan(parse(shlex.split(command)).read(EvalOptions)).systems.values()
        assert all(download.file_at(address).remote for address in (spec.model, spec.vocab) if address)


def test_a_vocos_folder(cli):
    Path("vocos").mkdir()
    file, settings = stand_ins.vocos_files(Path("vocos"))
    model = weights("model.pt", config("model.yaml", mel={"n_mel_channels": 100}))
    cli(*EVAL, "--model", model, "--model", "resynthesis", "--vocoder", "vocos/", "--out", "out")
    assert {(r.facts.vocoder, r.facts.published) for r in stored.load(Path("out"))} == {("custom vocos", None)}
    before = vocoding.vocoder_identity("vocos/")
    torch.save({name: tensor / 2 for name, tensor in torch.load(file).items()}, file)
    assert vocoding.vocoder_identity("vocos/") != before
    assert "not trained on this model's mel" in cli.error(*SAY, "--vocoder", "vocos/")
    assert "pytorch_model.bin" in cli.error(*SAY, "--vocoder", "out")
    settings.write_text(settings.read_text().replace("vocos.heads.ISTFTHead", "mine.Head"))
    assert "Vocos's own classes" in cli.error(*SAY, "--model", model, "--vocoder", "vocos/")


def test_a_bigvgan_folder(cli):
    bigvgan = pytest.importorskip("bigvgan")
    from tests.cli.test_paper_protocol import BIGVGAN

    settings = BIGVGAN | {"num_mels": 20, "sampling_rate": 22_050, "n_fft": 1024, "hop_size": 256, "win_size": 1024}
    generator = bigvgan.BigVGAN(bigvgan.AttrDict(settings))
    stand_ins.saved({"generator": generator.state_dict()}, Path("own/bigvgan_generator.pt"))
    store.write(Path("own/config.json"), json.dumps(settings))
    mel = {"n_mel_channels": 20, "target_sample_rate": 22_050, "mel_spec_type": "bigvgan"}
    cli(*SAY, "--model", weights("model.pt", config("model.yaml", mel=mel)), "--vocoder", "own")
    assert audio.read(Path("a.wav")).rate == 22_050
    store.write(Path("own/config.json"), json.dumps(settings | {"fmax": 8000}))
    with pytest.raises(InputError, match="fmax"):
        vocoding.choose_vocoder("own", MelSpec(22_050, bands=20, style="bigvgan"))
