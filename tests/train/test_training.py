import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from f5bench.core import InputError, audio, store, weights
from f5bench.core.settings.training import Training
from f5bench.model import catalog, checkpoint, flow, layouts
from f5bench.model.arch import ARCHITECTURES
from f5bench.train.batches import BatchSampler
from f5bench.train.muon import orthogonalise
from f5bench.train.run_folder import RunFolder
from tests.support import (
    TEXTS,
    TINY,
    VOCABULARY,
    released,
    tiny_checkpoint,
    two_processes,
    upstream_weights,
    write_corpus,
)
from tests.train.runs import last_weights, logged


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_the_loss_falls_and_the_run_reports_it(optimiser, cli, train, tmp_path):
    data = write_corpus(tmp_path / "more", TEXTS * 4)
    options = ("--updates", 20, "--save-every", 10, "--sample-nfe", 1, "--logger", "tensorboard", "--data", data)
    cli(*train, "--optimiser", optimiser, *options)
    earlier, later = logged("run", "validation_loss_live")
    assert later < earlier
    assert len(list(Path("run/samples").glob("*.wav"))) == 2
    assert any(Path("run/logs").glob("events.*"))


def test_a_killed_run_resumes_to_the_unbroken_runs_weights(cli, train):
    options = [*train, "--updates", "30", "--save-every", "4", "--accumulate", "2", "--optimiser", "muon", "--resume"]
    with subprocess.Popen([sys.executable, "-m", "f5bench", *options]) as process:
        while process.poll() is None and not Path("run/update_00000008.safetensors").exists():
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    cli(*options)
    cli(*options, "--out", "unbroken")
    torch.testing.assert_close(last_weights("run"), last_weights("unbroken"), rtol=0, atol=0)


def test_an_update_that_was_saved_is_in_the_log(cli, train, monkeypatch):
    def save_and_stop(*arguments, save=RunFolder.save):
        save(*arguments)
        raise InputError("stopped")

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "save", save_and_stop)
        assert "stopped" in cli.error(*train, "--updates", 3, "--save-every", 2)
    cli(*train, "--updates", 3, "--save-every", 2, "--resume")
    assert logged("run", "epochs") == pytest.approx([1 / 3, 2 / 3, 1])


def test_two_processes_train_and_resume(cli, train):
    def launch(*words):
        command = [*two_processes(), *train, "--device", "cpu", *words]
        done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=300)
        assert (done.returncode, "strides" in done.stderr) == (0, False), done.stderr

    launch("--updates", "3")
    launch("--updates", "6", "--resume")
    assert logged("run", "epochs") == pytest.approx([update * 2 / 3 for update in range(1, 7)])
    assert "differs in processes" in cli.error(*train, "--updates", 9, "--resume")


def test_keeping_the_last_few_spares_the_newest_and_the_files_of_others(cli, train, nano):
    cli(*train, "--updates", 1)
    for name in ("update_01200000.safetensors", "pretrained.safetensors"):
        shutil.copy(nano, Path("run", name))
    cli(*train, "--updates", 4, "--save-every", 1, "--keep", 2, "--resume")
    kept = [file.stem for file in sorted(Path("run").glob("*.safetensors"))]
    assert kept == ["pretrained", "update_00000003", "update_00000004", "update_01200000"]


def test_resuming_and_starting_from_weights_are_different(cli, train):
    cli(*train, "--updates", 3)
    assert "--resume" in cli.error(*train, "--updates", 6)
    assert "differs in lr" in cli.error(*train, "--updates", 6, "--resume", "--lr", 0.1)
    cli(*train, "--updates", 2, "--init", "run", "--out", "second")
    assert catalog.find(catalog.checkpoints("second")[-1]).update == 2
    assert logged("second", "lr")[0] == 1e-3


def test_the_schedule_follows_the_new_length(cli, train):
    cli(*train, "--updates", 4, "--warmup", 20_000)
    cli(*train, "--updates", 9, "--warmup", 20_000, "--resume")
    rates = logged("run", "lr")
    assert rates[0] == 1e-3
    assert rates[4] == pytest.approx(5 / 9 * 1e-3)


@given(st.integers(1, 500), st.integers(0, 30_000), st.floats(0, 1))
def test_every_schedule_reaches_its_peak_and_never_zero(updates, warmup, hold):
    settings = Training(updates, arch="f5_nano", warmup=warmup, hold=hold)
    shares = [settings.rate_share(update) for update in range(updates)]
    assert (max(shares), min(shares) > 0) == (pytest.approx(1), True)


@given(st.lists(st.integers(1, 100), min_size=1, max_size=200), st.integers(100, 400), st.sampled_from([None, 7]))
def test_each_epoch_holds_each_clip_once_within_the_budget(lengths, budget, samples):
    plan = BatchSampler(np.arange(len(lengths)), np.array(lengths), budget, samples, seed=0)
    batches = list(islice(plan.batches(), 2 * len(plan)))
    for epoch in (batches[: len(plan)], batches[len(plan) :]):
        assert sorted(row for batch in epoch for row in batch) == list(range(len(lengths)))
    assert all(len(b) <= samples if samples else len(b) * max(lengths[row] for row in b) <= budget for b in batches)
    assert list(islice(plan.batches(1, 2), len(plan))) == batches[1::2]


def test_each_of_two_processes_gets_a_new_order_in_each_epoch():
    plan = BatchSampler(np.arange(40), np.arange(40) + 100, 300, None, seed=0)
    for process in (0, 1):
        stream = plan.batches(process, 2)
        epochs = [list(islice(stream, len(plan) // 2)) for _ in range(4)]
        assert all(one != other for one, other in pairwise(epochs))


def test_long_and_unreadable_clips_are_listed_with_the_reason(cli, train, tmp_path):
    (tmp_path / "corpus" / "0.wav").write_text("damaged since")
    cli(*train, "--updates", 5, "--batch-frames", 34)
    left_out = store.Records(Path("run/left_out.jsonl"))
    assert "cannot be read" in left_out["0"]["reason"]
    assert "longer than a batch" in left_out["5"]["reason"]
    assert "no clip to train on" in cli.error(*train, "--updates", 1, "--batch-frames", 5, "--out", "none")


def test_nan_gradients_never_reach_the_weights(cli, train, monkeypatch):
    true_loss, factors = flow.loss, iter([1, torch.nan, 1])
    monkeypatch.setattr(flow, "loss", lambda *parts: true_loss(*parts) * next(factors, torch.nan))
    cli(*train, "--updates", 3)
    assert [loss is None for loss in logged("run", "loss")] == [False, True, False]
    assert all(tensor.isfinite().all() for tensor in last_weights("run").values())
    assert "no finite gradient" in cli.error(*train, "--updates", 3, "--out", "lost")


@pytest.mark.parametrize("kind", ["ema", "live"])
def test_a_run_starts_from_an_upstream_training_checkpoint(kind, cli, tmp_path, monkeypatch):
    monkeypatch.setitem(ARCHITECTURES, "F5TTS_v1_Small", TINY["v1"])
    sets = {"ema": upstream_weights("v1")}
    sets["live"] = {name: tensor if "inv_freq" in name else -tensor for name, tensor in sets["ema"].items()}
    optimiser = torch.optim.AdamW([torch.zeros(1)], 0.5)
    content = {
        "model_state_dict": {f"transformer.{name}": tensor for name, tensor in sets["live"].items()},
        "ema_model_state_dict": released(sets["ema"]),
        "optimizer_state_dict": optimiser.state_dict(),
        "scheduler_state_dict": torch.optim.lr_scheduler.LinearLR(optimiser).state_dict(),
        "update": 1_200_000,
    }
    torch.save(content, "model_last.pt")
    store.write(Path("vocab.txt"), VOCABULARY.to_text())
    data = write_corpus(tmp_path / "corpus", for_model="model_last.pt", arch="F5TTS_v1_Small")
    start = ("--init", "model_last.pt", "--arch", "F5TTS_v1_Small", "--init-weights", kind)
    cli("train", "--data", data, *start, "--updates", 1, "--lr", 1e-4, "--sample-nfe", 0, "--out", "run")
    trained = catalog.find("run", weights="live")
    found = layouts.to_upstream(checkpoint.load(trained).network.state_dict(), TINY["v1"])
    moves = [(found[name][: len(tensor)] - tensor).abs().max() for name, tensor in sets[kind].items()]
    assert max(moves) == pytest.approx(1e-4, rel=0.1)  # Adam's first step is as long as the learning rate
    assert (trained.update, logged("run", "lr")) == (1, [1e-4])


@pytest.mark.parametrize("variant", ["v1", "e2", "mmdit"])
def test_a_grown_vocabulary_grows_the_embedding(variant, cli, train, tmp_path):
    network = checkpoint.load(tiny_checkpoint(variant, tmp_path)).network
    checkpoint.save(Path("start.safetensors"), {"ema": network}, VOCABULARY)
    options = ("--init", "start.safetensors", "--updates", 1, "--lr", 1e-9, "--batch-samples", 2, "--recompute")
    assert "tokeniser" in cli.error(*train, *options)
    cli(*train, *options, "--data", write_corpus(tmp_path / "new", ["a ß", "a Z"], for_model="start.safetensors"))
    grown = last_weights("run")["live.text.embedding.weight"]
    assert catalog.find(catalog.checkpoints("run")[-1]).vocabulary.tokens == (*VOCABULARY.tokens, "Z", "ß")
    torch.testing.assert_close(grown[:-2], network.text.embedding.weight.detach())


def test_activation_checkpointing_changes_nothing(cli, train):
    cli(*train, "--updates", 2)
    cli(*train, "--updates", 2, "--recompute", "--out", "recomputed")
    torch.testing.assert_close(last_weights("run"), last_weights("recomputed"))


@pytest.mark.parametrize("variant", ["nano", "v1", "e2", "mmdit"])
def test_bf16_training_validates_and_samples_as_fp32_does(variant, cli, train, tmp_path, monkeypatch):
    info = tiny_checkpoint(variant, tmp_path)
    checkpoint.save(Path("start.safetensors"), {"ema": checkpoint.load(info).network}, info.vocabulary)
    data = write_corpus(tmp_path / "more", TEXTS * 4, for_model="start.safetensors")
    options = ("--init", "start.safetensors", "--data", data, "--batch-samples", 2, "--lr", 1e-12, "--sample-nfe", 2)
    mels, true_loss = [], flow.loss
    monkeypatch.setattr(flow, "loss", lambda *parts: mels.append(parts[1].mel) or true_loss(*parts))
    for precision in ("fp32", "bf16"):
        cli(*train, *options, "--updates", 1, "--precision", precision, "--out", precision)
    assert len(mels) == 6  # each run has one training batch, and validates the EMA and the live weights
    torch.testing.assert_close(mels[3:], mels[:3], rtol=0, atol=0)
    for name in ("validation_loss_ema", "validation_loss_live"):
        assert logged("bf16", name) == pytest.approx(logged("fp32", name), rel=0.02)
    plain, mixed = (audio.read(Path(run, "samples/update_00000001.wav")).samples for run in ("fp32", "bf16"))
    assert plain.any()
    np.testing.assert_allclose(mixed, plain, atol=1e-3)


def test_autocast_leaves_the_rotary_angles_in_fp32():
    rotary = checkpoint.build(TINY["v1"], 5).rotary
    with torch.autocast("cpu", torch.bfloat16):
        found = rotary.freqs_cis(3000)
    assert torch.equal(found, rotary.freqs_cis(3000))


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_follows_fp32(precision, cli, train):
    cli(*train, "--updates", 8)
    cli(*train, "--updates", 8, "--precision", precision, "--out", "mixed")
    plain, mixed = logged("run", "loss"), logged("mixed", "loss")
    assert mixed != plain
    assert mixed == pytest.approx(plain, rel=0.2)


def test_an_overflow_in_fp16_costs_no_update(cli, train, monkeypatch):
    monkeypatch.setattr(torch.amp, "GradScaler", partial(torch.amp.GradScaler, init_scale=2.0**22))
    cli(*train, "--updates", 1, "--precision", "fp16")
    assert weights.read(Path("run/resume.pt"))["scaler"]["scale"] < 2.0**22


def test_a_runs_checkpoints_are_swept_ema_and_live(cli, train):
    cli(*train, "--updates", 4, "--save-every", 2)
    options = ("--testset", "mini", "--limit", 1, "--metrics", "sim", "--nfe", 1, "--weights", "ema,live")
    rows = cli.json("eval", "--model", "run", *options)
    assert [(row["update"], row["weights"]) for row in rows] == [(2, "ema"), (2, "live"), (4, "ema"), (4, "live")]
    assert len({row["sim"] for row in rows}) == len({row["system"] for row in rows}) == 4


@given(st.integers(2, 24), st.integers(0, 100), st.booleans())
def test_orthogonalising_evens_out_the_singular_values(rows, seed, tall):
    matrix = torch.randn(rows, 64, generator=torch.Generator().manual_seed(seed))
    values = torch.linalg.svdvals(orthogonalise(matrix.T if tall else matrix))
    assert 0.8 < values.min() <= values.max() < 1.1
