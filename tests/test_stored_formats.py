"""`data/format_1` was written by release 0.2.0, and is never written again. Its speech is synthetic."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from f5bench import audio
from f5bench.evaluation.synthesis import Run
from f5bench.metrics.similarity import SpeakerSimilarity
from f5bench.report import results
from f5bench.train.manifest import Manifest
from tests.support import MINI

STORED = Path(__file__).parent / "data" / "format_1"
REPORT = ("report", "--out", "out")
EVAL = (
    *("eval", "--testset", "list.jsonl", "--data-root", MINI, "--model", "tiny.safetensors", "--nfe", 2),
    *("--precision", "fp32", "--device", "cpu", "--metrics", "sim", "--speaker", "ecapa_nano", "--out", "out"),
)


@pytest.fixture
def printed(cli):
    """Copies the stored files to the working folder, and gives the rows that their `eval --json` printed."""
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    return json.loads(Path("printed.json").read_text())


def test_scores_are_reported_and_compared_whole(cli, printed):
    [row], [before] = cli.json(*REPORT), printed
    kept = {key: value for key, value in before.items() if not key.endswith(("_low", "_high", "resampled"))}
    assert before.keys() <= row.keys()
    assert {key: row[key] for key in kept} == pytest.approx(kept)
    [comparison] = cli.json("compare", "out", "out")
    assert comparison["metrics"]["wer"]["a"] == pytest.approx(printed[0]["wer"])


def test_a_runs_clips_and_embeddings_are_reused(cli, printed, monkeypatch):
    monkeypatch.delattr(Run, "_speak")
    monkeypatch.delattr(SpeakerSimilarity, "observe")
    [row] = cli.json(*EVAL)
    assert (row["sim"], row["rtf"]) == pytest.approx((printed[0]["sim"], printed[0]["rtf"]))


def test_a_checkpoint_says_what_it_said(cli, printed):
    cli(*EVAL, "--out", "again")
    for before, after in zip(*(results.load(Path(out))[0].rows for out in ("out", "again")), strict=True):
        clips = [audio.read(Path(row["audio"])) for row in (before, after)]
        assert len(clips[0].samples) == len(clips[1].samples)
        assert audio.rms(clips[1]) == pytest.approx(audio.rms(clips[0]), rel=0.02)  # Griffin-Lim's phases drift apart


def test_a_manifest_opens():
    clip = Manifest(STORED / "manifest.arrow")[0]
    assert (Path(clip.audio).name, clip.seconds, clip.text, clip.speaker, clip.start) == ("a.wav", 1.5, "Hi.", "b", 2)


@pytest.mark.parametrize(
    ("pattern", "commands"),
    [
        ("audio/*/*/clips.jsonl", [EVAL]),
        ("scores/sim-*.jsonl", [EVAL]),
        ("scores/index.json", [REPORT, EVAL]),
        ("scores/results/*.json", [REPORT]),
    ],
)
def test_a_newer_record_is_refused_and_kept(pattern, commands, cli, printed):
    [file] = Path("out").glob(pattern)
    file.write_text(newer := file.read_text().replace('"format": 1', '"format": 2'))
    for command in commands:
        assert f"{file} has format 2, and this f5bench reads up to 1: upgrade it" in cli.error(*command)
    assert file.read_text() == newer


def test_a_newer_checkpoint_is_refused(cli, printed):
    with safe_open("tiny.safetensors", "pt") as file:
        header = json.loads(file.metadata()["f5bench"]) | {"format": 2}
    save_file(load_file("tiny.safetensors"), "newer.safetensors", {"f5bench": json.dumps(header)})
    assert "has format 2" in cli.error("info", "newer.safetensors")
