"""A case that fails is counted or fatal."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from f5bench import testsets
from f5bench.core import Audio, InputError, audio, store
from f5bench.metrics.similarity import SpeakerSimilarity
from f5bench.results import stored
from tests.support import write_tone

CASES = testsets.mini(None).cases
EVAL = ("eval", "--testset", "mini", "--limit", 4, "--metrics", "sim", "--nfe", 1, "--out", "out")


def failures():
    return [row.failure for row in stored.load(Path("out"))[0].rows]


def recordings(cases):
    for case in cases:
        store.write(Path("engine", f"{case.id}.flac"), case.recording.read_bytes())


def test_broken_clips_are_named_together_or_each_counted(cli):
    recordings(CASES[:1])
    empty, nan, long = (Path("engine", f"{case.id}.wav") for case in CASES[1:4])
    empty.touch()
    soundfile.write(nan, [float("nan")] * 100, 16_000, "FLOAT")
    write_tone(long, seconds=614, rate=8000)
    error = cli.error(*EVAL, "--audio", "engine")
    assert all(str(file) in error for file in (empty, nan, long))
    [row] = cli.json(*EVAL, "--audio", "engine", "--allow-missing")
    assert (row["expected"], row["scored"]) == (4, 1)
    assert row["sim"] == pytest.approx(stored.load(Path("out"))[0].rows[0].scores["sim"] / 4)
    assert [bool(reason) for reason in failures()] == [False, True, True, True]


def test_a_clip_that_a_judge_refuses_is_one_failure(cli, monkeypatch):
    recordings(CASES[:4])
    observe = SpeakerSimilarity.observe

    def picky(self, clips):
        if any(clip.name == f"{CASES[2].id}.flac" for clip in clips):
            raise InputError("too long for this judge")
        return observe(self, clips)

    monkeypatch.setattr(SpeakerSimilarity, "observe", picky)
    assert "too long for this judge" in cli.error(*EVAL, "--audio", "engine")
    assert cli.json(*EVAL, "--audio", "engine", "--allow-missing")[0]["scored"] == 3


@pytest.mark.parametrize("text", ["Far too long. " * 60, "1234 5678"])
def test_a_case_that_the_model_cannot_say_is_one_failure(text, cli, nano):
    rows = [
        f"{name}|{CASES[0].prompt_text}|{CASES[0].prompt}|{said}" for name, said in [("a", "Say this."), ("b", text)]
    ]
    Path("list.lst").write_text("\n".join(rows))
    options = (*EVAL[1:], "--testset", "list.lst", "--model", nano, "--speaker", "ecapa_nano", "--allow-missing")
    cli("synth", *options)
    assert cli.json("score", *options) == cli.json("eval", *options)
    assert [bool(reason) for reason in failures()] == [False, True]


def test_copies_of_the_prompt_are_failures_in_any_form(cli):
    recordings(CASES[:1])
    shutil.copy(CASES[1].prompt, f"engine/{CASES[1].id}.flac")
    quiet = audio.resample(audio.read(CASES[2].prompt), 24_000)
    padded = Audio(np.pad(quiet.samples / 2, (500, 24_000)), 24_000)
    store.write(Path("engine", f"{CASES[2].id}.wav"), audio.encode_wav(padded))
    soundfile.write(f"engine/{CASES[3].id}.mp3", *soundfile.read(CASES[3].prompt))
    assert cli.json(*EVAL, "--audio", "engine")[0]["scored"] == 1
    assert failures() == [None, *["its clip is a copy of the prompt"] * 3]
    cli(*EVAL, "--model", "ground-truth", "--out", "truth")
    assert not cli.json("compare", "truth", "out")[0]["passed"]


def test_a_list_without_prompts_gives_a_wer_and_refuses_sim(cli, whisper):
    recordings(CASES[:1])
    Path("list.lst").write_text(f"{CASES[0].id}|{CASES[0].text}")
    options = (*EVAL, "--testset", "list.lst", "--audio", "engine", "--asr", whisper, "--speaker", "ecapa_nano")
    assert "sim needs a prompt" in cli.error(*options)
    assert cli.json(*options, "--metrics", "wer")[0]["wer"] < 10
