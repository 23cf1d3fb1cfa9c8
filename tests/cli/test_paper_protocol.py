"""The published defaults, on small random weights in the true layouts."""

import json
import socket
from pathlib import Path

import pytest
import torch

from f5bench import testsets
from f5bench.core import download, store
from f5bench.core.settings.evaluation import TestSetSpec
from f5bench.metrics.similarity import SpeakerSimilarity
from f5bench.model.arch import MelSpec
from f5bench.model.vocoders import BigVGAN
from f5bench.report import tables
from f5bench.results import leaderboard, stored
from tests import stand_ins
from tests.results import made_up
from tests.support import GOLDEN, relative_error

BIGVGAN = {
    "num_mels": 100,
    "upsample_initial_channel": 16,
    "upsample_rates": [16, 16],
    "upsample_kernel_sizes": [32, 32],
    "resblock": "1",
    "resblock_kernel_sizes": [3],
    "resblock_dilation_sizes": [[1, 3]],
    "activation": "snakebeta",
    "snake_logscale": True,
    "use_bias_at_final": False,
    "use_tanh_at_final": False,
}


def test_plain_seedtts_zh_runs_to_a_leaderboard_and_fetches_only_what_it_needs(cli, everything_published, server):
    [row] = cli.json("eval", "--testset", "seedtts_zh")
    assert (row["system"], row["nfe"], row["scored"], row["complete"]) == ("F5TTS_v1_Base", 32, 2, False)
    assert (row["wer_judge"], row["sim_judge"]) == ("funasr/paraformer-zh, f5 protocol", "wavlm_ecapa")
    [result] = stored.load(Path("data/eval/seedtts_zh"))
    assert (result.identity["vocoder"]["name"], result.rows[0].rate) == ("vocos", 24_000)
    board = Path("data/eval/seedtts_zh/leaderboard.md").read_text()
    assert all(said in board for said in ("CER %", "table of published files was replaced", "not the whole"))
    assert not [path for path, _ in server.requests if "/wavs/" in path]
    server.requests.clear()
    [hard] = cli.json("eval", "--testset", "seedtts_hard", "--nfe", 1, "--metrics", "sim", "--out", "hard")
    assert (hard["scored"], [path.rpartition("/")[2] for path, _ in server.requests]) == (1, ["hardcase.lst"])
    assert stored.load(Path("hard"))[0].rows[0].seconds > 40


def test_with_no_hub_every_missing_file_is_named(cli, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "empty")
    monkeypatch.setattr("f5bench.core.download.transfer._PATIENCE_UNANSWERED", 0.1)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{unanswered.getsockname()[1]}")
        error = cli.error("eval", "--testset", "seedtts_zh")
    assert {line.rpartition("/")[2] for line in error.splitlines() if "and save it as" in line} == {
        *("zh", "model_1250000.safetensors", "vocab.txt", "pytorch_model.bin", "config.yaml"),
        *("model.pt", "tokens.json", "am.mvn", "wavlm_large_finetune.pth"),
    }


@pytest.mark.parametrize("judge", ["funasr/paraformer-zh", "seaco_paraformer"])
def test_a_mandarin_error_rate_beside_the_papers_is_marked(judge):
    result = made_up.result(kind="ground-truth", testset={"name": "seedtts_zh"})
    [board] = leaderboard.boards([made_up.judged_by(result, "wer", name=f"{judge}, f5 protocol")])
    marked = {row[3]: "judge may differ" in row[-1] for row in tables.beside_published(board)[1:]}
    assert marked == {"1.26": True, "0.76": False}


def test_a_seedtts_list_is_complete_only_with_all_its_rows(tmp_path):
    stand_ins.seedtts_folder(tmp_path / "seedtts_testset", "zh")
    wanted = TestSetSpec("seedtts_hard", data_root=tmp_path)
    assert not testsets.load(wanted).complete
    rows = (f"{number}|你好|prompt-wavs/p.wav|你好" for number in range(400))
    store.write(tmp_path / "seedtts_testset/zh/hardcase.lst", "\n".join(rows))
    assert testsets.load(wanted).complete
    assert not testsets.load(TestSetSpec("seedtts_hard", data_root=tmp_path, limit=399)).complete


def test_a_broken_judge_is_found_before_any_synthesis(cli, nano, monkeypatch):
    options = ("--testset", "mini", "--limit", 2, "--model", nano, "--metrics", "sim", "--out", "out")
    assert all(said in cli("doctor", *options).out for said in ("2 cases", "judged a clip", "made a clip", "MB"))

    def fail(*_):
        raise RuntimeError("libcudnn.so.9 is not found")

    monkeypatch.setattr(SpeakerSimilarity, "observe", fail)
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 1000}))
    for command in ("doctor", "eval"):
        error = cli.error(command, *options)
        assert "sim (ecapa_nano): libcudnn" in error
        assert "2 new clips need" in error
    assert not list(Path("out").rglob("*.wav"))


def test_a_broken_second_checkpoint_is_found_before_the_first_speaks(cli, nano):
    broken = bytearray(nano.read_bytes())
    broken[-4:] = b"\xff" * 4
    Path("broken.safetensors").write_bytes(broken)
    models = ("--model", nano, "--model", "broken.safetensors")
    assert "NaN" in cli.error("eval", "--testset", "mini", *models, "--metrics", "sim", "--out", "out")
    assert not list(Path("out").rglob("*.wav"))


@pytest.mark.parametrize("normed", [True, False])
def test_bigvgan_loads_with_or_without_weight_norm(normed, cli, publish):
    bigvgan = pytest.importorskip("bigvgan")
    original = bigvgan.BigVGAN(bigvgan.AttrDict(BIGVGAN)).eval()
    if not normed:
        original.remove_weight_norm()
    Path("config.json").write_text(json.dumps(BIGVGAN))
    file = stand_ins.saved({"generator": original.state_dict()}, Path("bigvgan_generator.pt"))
    publish("bigvgan", file, Path("config.json"))
    mel = GOLDEN["mel/bigvgan"]
    found = BigVGAN(MelSpec(style="bigvgan"), torch.device("cpu"), download.fetch_file("bigvgan"))(mel).samples
    assert len(found) == 256 * len(mel)
    assert relative_error(torch.from_numpy(found), original(mel.T[None])[0, 0].detach()) < 1e-4
    options = ("--testset", "mini", "--limit", 1, "--metrics", "sim", "--out", "out")
    cli.json("eval", *options, "--model", "resynthesis", "--vocoder", "bigvgan")
    assert stored.load(Path("out"))[0].identity["mel"]["style"] == "bigvgan"
