"""A run whose data move, change or disappear, and a folder that holds a user's files."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

from f5bench.core import InputError, devices, store, weights
from f5bench.model import flow
from f5bench.train import manifest
from f5bench.train.run_folder import RunFolder
from tests.support import TEXTS, two_processes, write_corpus, write_tone
from tests.train.runs import last_weights, logged

DATA = Path("corpus/prepared")


def prepare(cli, folder, out=DATA):
    cli("prepare", "--corpus", "csv", "--source", Path(folder, "clips.csv"), "--arch", "f5_nano", "--out", out)


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def copy_corpus():
    """The copies have new paths and times."""
    shutil.copytree("corpus", "copy", copy_function=shutil.copyfile)


def move_audio(source, target, count=6):
    Path(target).mkdir(exist_ok=True)
    for file in sorted(Path(source).glob("*.wav"))[:count]:
        file.rename(Path(target, file.name))


def saved_update():
    return weights.read(Path("run/resume.pt"))["update"]


@pytest.mark.parametrize("gone", [2, 5, 6])
def test_a_run_whose_audio_is_gone_is_refused_and_resumes_once_it_is_back(gone, cli, train):
    cli(*train, "--updates", 2)
    before = contents("run")
    move_audio("corpus", "away", gone)
    for out in ("run", "new"):
        said = cli.error(*train, "--updates", 4, "--resume", "--out", out)
        assert f"{gone} of the 6 clips" in said
        assert "0.wav does not exist" in said
    assert (contents("run"), contents("new")) == (before, {})
    move_audio("away", "corpus")
    cli(*train, "--updates", 4, "--resume")
    assert [loss is not None for loss in logged("run", "loss")] == [True] * 4


def test_audio_that_goes_during_a_run_stops_it_before_the_next_save(cli, train, monkeypatch):
    def save_and_move(*arguments, save=RunFolder.save):
        save(*arguments)
        move_audio("corpus", "away", 4)

    options = [*train, "--updates", 6, "--save-every", 3, "--resume"]
    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "save", save_and_move)
        assert "4 of the 6 clips" in cli.error(*options)
    assert (saved_update(), Path("run/left_out.jsonl").exists()) == (3, False)
    move_audio("away", "corpus")
    cli(*options)
    cli(*options, "--out", "unbroken")
    torch.testing.assert_close(last_weights("run"), last_weights("unbroken"), rtol=0, atol=0)


def test_one_clip_in_twenty_may_be_unreadable(cli, train, tmp_path):
    options = [*train, "--data", write_corpus(tmp_path / "large", TEXTS * 10), "--batch-samples", 30, "--updates", 2]
    move_audio("large", "away", 3)
    cli(*options, "--validation-clips", 0)
    assert len(Path("run/left_out.jsonl").read_text().splitlines()) == 3
    move_audio("large", "away", 1)
    assert "4 of the 60 clips" in cli.error(*options, "--out", "other")


@pytest.mark.parametrize(("updates", "stop"), [(3, 3), (6, 6), (100, 12)])
def test_a_resumed_run_that_learns_nothing_saves_nothing(updates, stop, cli, train, monkeypatch):
    cli(*train, "--updates", 2)
    monkeypatch.setattr(flow, "loss", lambda *parts, loss=flow.loss: loss(*parts) * torch.nan)
    said = cli.error(*train, "--updates", updates, "--save-every", 1, "--resume")
    assert f"stopped at update {stop}:" in said
    assert (saved_update(), len(list(Path("run").glob("*.safetensors")))) == (2, 1)


def test_a_run_that_diverges_near_its_end_is_an_error(cli, train, monkeypatch):
    factors = iter([1] * 6)
    monkeypatch.setattr(flow, "loss", lambda *parts, loss=flow.loss: loss(*parts) * next(factors, torch.nan))
    assert "2 of the last 8 updates" in cli.error(*train, "--updates", 8, "--save-every", 4)
    assert saved_update() == 4


def test_a_run_that_diverges_after_its_first_update_is_an_error(cli, train):
    assert "no finite gradient" in cli.error(*train, "--updates", 2, "--lr", 1e30)
    assert not list(Path("run").glob("*.safetensors"))


@pytest.mark.parametrize("out", [DATA, Path("elsewhere")])
def test_a_moved_corpus_is_the_same_data(out, cli, train):
    cli(*train, "--updates", 2)
    copy_corpus()
    move_audio("corpus", "away")
    prepare(cli, "copy", out)
    cli(*train, "--updates", 4, "--resume", "--data", out)
    assert (saved_update(), list(out.glob("replaced-*"))) == (4, [])


def edit_one_sample(folder):
    content = bytearray(Path(folder, "3.wav").read_bytes())
    content[len(content) // 2] ^= 1
    Path(folder, "3.wav").write_bytes(content)


def edit_text(folder):
    table = Path(folder, "clips.csv")
    table.write_text(table.read_text().replace("a well", "a wall"))


@pytest.mark.parametrize("edit", [edit_one_sample, edit_text])
@pytest.mark.parametrize("stamped", [True, False])
def test_edited_data_differ_and_the_runs_own_manifest_is_kept(edit, stamped, cli, train):
    if not stamped:
        stamp_by_time()
    cli(*train, "--updates", 1)
    copy_corpus()
    edit("copy")
    prepare(cli, "copy")
    [kept] = DATA.glob("replaced-*")
    said = cli.error(*train, "--updates", 2, "--resume")
    assert "differs in data" in said
    assert str(kept) in said
    cli(*train, "--updates", 2, "--resume", "--data", kept)


def stamp_by_time():
    """Write the manifest as release 0.2.0 did. Its runs know it by the digest of the file."""
    clips = [(clip, Path(clip.audio).stat()) for clip in manifest.Manifest(DATA)]
    rows = [replace(clip, stamp=status.st_mtime_ns ^ status.st_size) for clip, status in clips]
    manifest.write(DATA / "manifest.arrow", rows, "letters")
    assert manifest.Manifest(DATA).digest == store.digest(DATA / "manifest.arrow")


@pytest.mark.parametrize("change", ["none", "copied", "moved", "edited"])
def test_a_run_on_a_manifest_stamped_by_time_resumes_unless_its_audio_was_edited(change, cli, train):
    stamp_by_time()
    cli(*train, "--updates", 1)
    copy_corpus()
    if change == "moved":
        move_audio("corpus", "away")
    if change == "edited":
        write_tone(Path("corpus/0.wav"), 0.6, pitch=400)
    prepare(cli, "copy" if change in ("copied", "moved") else "corpus")
    if change == "edited":
        assert "differs in data" in cli.error(*train, "--updates", 2, "--resume")
    else:
        cli(*train, "--updates", 2, "--resume")
        assert weights.read(Path("run/resume.pt"))["identity"]["data"] == manifest.Manifest(DATA).digest


@pytest.mark.parametrize(
    "name",
    [
        "log.jsonl",
        "left_out.jsonl",
        "resume.pt",
        "samples",
        "samples/update_00000001.wav",
        "update_00000001.safetensors",
    ],
)
def test_a_users_own_file_is_never_overwritten(name, cli, train):
    store.write(Path("run", name), "mine")
    cli.error(*train, "--updates", 1, "--sample-nfe", 1, "--resume")
    assert contents("run") == {Path("run", name): b"mine"}


@pytest.mark.parametrize("name", ["update_00000002.safetensors", "samples/update_00000002.wav"])
def test_a_users_file_in_a_run_that_has_begun_is_renamed_and_kept(name, cli, train):
    cli(*train, "--updates", 1)
    store.write(Path("run", name), "mine")
    cli(*train, "--updates", 2, "--sample-nfe", 1, "--resume")
    assert Path("run", f"{name}.replaced-1").read_bytes() == b"mine" != Path("run", name).read_bytes()


def test_a_checkpoint_that_the_user_puts_back_is_not_deleted_again(cli, train):
    options = [*train, "--save-every", 1, "--keep", 1, "--resume"]
    cli(*options, "--updates", 2)
    store.write(Path("run/update_00000001.safetensors"), "mine")
    cli(*options, "--updates", 3)
    assert sorted(file.stem for file in Path("run").glob("*.safetensors")) == ["update_00000001", "update_00000003"]


def test_a_machine_whose_gpu_is_unusable_is_refused(cli, train, monkeypatch):
    monkeypatch.setattr(devices, "choose", Mock(side_effect=InputError("the GPU is unusable")))
    assert "the GPU is unusable" in cli.error(*train, "--updates", 1)
    devices.choose.assert_called_once_with("auto")


def test_bad_input_in_one_of_two_processes_gives_one_message(cli, train):
    store.write(Path("log.jsonl"), "mine")
    command = [*two_processes(), *train, "--device", "cpu", "--updates", "2", "--out", "."]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)
    assert done.returncode
    assert done.stderr.count("log.jsonl was not written by f5bench") == 1
    assert "]: Traceback" not in done.stderr  # as PyTorch prints that of a worker
