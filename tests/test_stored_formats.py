"""`data/format_1` was written by release 0.2.0, and is never written again. Its speech is synthetic."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import f5bench
from f5bench.core import audio, store
from f5bench.evaluation.synthesis import Run
from f5bench.metrics.similarity import SpeakerSimilarity
from f5bench.results import stored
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
    assert [key for key in row if key in before] == list(before)  # a new column may join them
    kept = {key: value for key, value in before.items() if not key.endswith(("_low", "_high", "resampled"))}
    assert {key: row[key] for key in kept} == pytest.approx(kept)
    [comparison] = cli.json("compare", "out", "out")
    assert comparison["metrics"]["wer"]["a"] == pytest.approx(printed[0]["wer"])


def test_an_old_judge_gets_its_metrics_facts_and_survives_being_stored_again(printed):
    [old] = stored.load(Path("out"))
    wer, sim = old.judges.values()
    assert (wer.title, wer.protocol, wer.spec.margin, sim.spec.limits) == ("WER %", "f5", 1, (-1, 1))
    assert "not comparable" in sim.note
    assert old.judge_keys == store.read_json(next(Path("out/scores/results").iterdir()))["judges"]
    stored.save([old], Path("again"), None)
    assert stored.load(Path("again")) == [old]


def test_a_runs_clips_and_embeddings_are_reused(cli, printed, monkeypatch):
    monkeypatch.delattr(Run, "_speak")
    monkeypatch.delattr(SpeakerSimilarity, "observe")
    [row] = cli.json(*EVAL)
    assert (row["sim"], row["rtf"]) == pytest.approx((printed[0]["sim"], printed[0]["rtf"]))


def test_a_checkpoint_says_what_it_said(cli, printed):
    cli(*EVAL, "--out", "again")
    for before, after in zip(*(stored.load(Path(out))[0].rows for out in ("out", "again")), strict=True):
        clips = [audio.read(Path(row.audio)) for row in (before, after)]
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


def old_record(folder, key, **value):
    store.Records(folder / "clips.jsonl").add([(key, value | {"digest": store.digest(folder / value["file"])})])


def test_what_the_old_decoder_heard_in_part_is_judged_again(cli):
    whole = bytearray(audio.encode_wav(audio.read(MINI / "ljspeech-0.flac")))
    whole[4:8], whole[40:44] = (36).to_bytes(4, "little"), bytes(4)  # the header says that there are no samples
    store.write(streamed := Path("engine/ljspeech-0.wav").absolute(), bytes(whole))
    options = ("eval", "--testset", "mini", "--limit", 1, "--audio", "engine", "--metrics", "sim", "--out")
    [right] = cli.json(*options, "new")
    [judged] = Path("new/scores").glob("sim-*")
    old_record(Path("old/audio/engine/0"), "key", id="ljspeech-0", file=str(streamed), seconds=0, rate=1, silent=True)
    store.Records(Path("old/scores", judged.name)).add([(store.digest(streamed), {"embedding": [1] * 256})])
    assert cli.json(*options, "old")[0]["sim"] == right["sim"] == pytest.approx(0.525, abs=0.001)


@pytest.mark.parametrize(("speaker", "reused"), [("ann", True), ("bob", False)])
def test_an_engines_clip_is_reused_only_for_the_speaker_that_it_was_made_for(speaker, reused, cli):
    class Engine:
        name, identity, has_sampler, calls = "engine", {"voice": 1}, False, 0

        def speak(self, cases, sampling):
            self.calls += 1
            return [audio.read(MINI / "john-1.flac")]

    def evaluate(engine, speaker):
        case = {"id": "a", "text": "Say this.", "prompt_audio": str(MINI / "john-0.flac"), "speaker": speaker}
        Path("list.jsonl").write_text(json.dumps(case))
        return f5bench.evaluate("list.jsonl", engine, metrics="sim", speaker="ecapa_nano", out="out")

    evaluate(Engine(), "ann")
    [listing] = Path("out").rglob("clips.jsonl")
    [(_, record)] = store.Records(listing).items()
    listing.unlink()
    old_key = store.fingerprint("a", "Say this.", None, store.digest(MINI / "john-0.flac"), None)
    old_record(listing.parent, old_key, **{key: record[key] for key in ("id", "file", "seconds", "rate", "silent")})
    evaluate(engine := Engine(), speaker)
    assert (engine.calls == 0) == reused
