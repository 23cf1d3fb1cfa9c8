"""`--by`, a row's own SIM reference, and a data root for each test set."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

import f5bench
from f5bench import testsets
from f5bench.core import InputError
from f5bench.core.settings.evaluation import TestSetSpec
from f5bench.core.types import fingerprint
from f5bench.metrics.similarity import SpeakerSimilarity
from f5bench.results import stored
from f5bench.testsets import lists

MINI = testsets.mini(None).cases
CASES = [case for name in dict.fromkeys(c.speaker for c in MINI) for case in [c for c in MINI if c.speaker == name][:2]]
JUDGED = ("--model", "ground-truth", "--metrics", "sim", "--speaker", "ecapa_nano")


def write_list(name, changes=lambda case: {}):
    rows = [
        {"id": case.id, "text": case.text, "prompt_text": case.prompt_text, "speaker": case.speaker}
        | {"prompt_audio": str(case.prompt), "recording": str(case.recording)}
        | changes(case)
        for case in CASES
    ]
    Path(name).write_text("\n".join(map(json.dumps, rows)))
    return name


def noisy(case):
    samples, rate = soundfile.read(case.prompt)
    soundfile.write(f"{case.id}.wav", samples + np.random.default_rng(0).normal(0, 0.03, len(samples)), rate)
    return {"prompt_audio": f"{case.id}.wav"}


def test_scores_are_broken_down_at_once_and_afterwards(cli):
    listed = write_list("a.jsonl", lambda case: {"Speaker Is-John": case.speaker == "john"})
    options = ("eval", "--testset", listed, *JUDGED, "--out", "out")
    assert "speaker, text_length, prompt_length, speaker_is_john" in cli.error(*options, "--by", "mood")
    assert not Path("out").exists()
    assert "speaker_is_john" in cli(*options, "--by", "speaker_is_john").out
    table, rows = pd.read_csv("out/breakdown.csv"), stored.load(Path("out"))[0].rows
    johns = [row.scores["sim"] for row in rows if row.speaker == "john"]
    assert table[table.group].sim.item() == pytest.approx(np.mean(johns))
    Path(listed).unlink()
    assert "mood" in cli.error("report", "--out", "out", "--by", "mood")
    cli("report", "--out", "out", "--by", "prompt-length,text_length,speaker_is_john")
    assert pd.read_csv("out/breakdown.csv").groupby("by").utterances.sum().tolist() == [len(CASES)] * 3
    assert f"| {len(CASES[0].text)} characters |" in Path("out/leaderboard.md").read_text()
    write_list(listed, lambda case: {"mood": "calm"})
    f5bench.evaluate(listed, "ground-truth", metrics="sim", speaker="ecapa_nano", out="out", by="mood")
    assert pd.read_csv("out/breakdown.csv").group.tolist() == ["calm"]


def test_noisy_prompts_pair_with_clean_ones_only_through_their_reference(cli):
    changes = {
        "clean": lambda case: {},
        "noisy": noisy,
        "paired": lambda case: noisy(case) | {"sim_reference": str(case.prompt)},
    }
    sims = {
        name: cli.json("eval", "--testset", write_list(f"{name}.jsonl", change), *JUDGED, "--out", name)[0]["sim"]
        for name, change in changes.items()
    }
    assert sims["paired"] == pytest.approx(sims["clean"], abs=1e-5)
    assert sims["noisy"] < sims["clean"] - 0.02
    assert "sim_reference" in cli.error("compare", "clean", "noisy")
    assert "sim_reference" in cli.error("compare", "paired", "noisy")
    assert "The prompts of A and B differ" in cli("compare", "clean", "paired").out
    assert [cli.json("compare", "clean", b)[0]["prompts_differ"] for b in ("clean", "paired")] == [False, True]
    assert "Other speakers" in Path("clean/leaderboard.md").read_text()
    assert pd.read_csv("clean/leaderboard.csv").sim_other.item() < sims["clean"] - 0.2
    clean = testsets.load(TestSetSpec("clean.jsonl"))
    assert clean.digest == fingerprint([(c.id, c.text, c.prompt_text, clean.prompts[c.prompt]) for c in clean.cases])
    lost = write_list("lost.jsonl", lambda case: {"sim_reference": "gone.wav"})
    assert "gone.wav" in cli.error("eval", "--testset", lost, *JUDGED)


def test_each_other_speaker_counts_once():
    metric = SpeakerSimilarity.__new__(SpeakerSimilarity)
    voices = [(CASES[0].speaker, [1, 0]), ("b", [0, 2]), ("b", [0, 5]), ("c", [-3, 0])]
    references, clip = [(name, {"embedding": one}) for name, one in voices], {"embedding": [3, 4]}
    assert metric.baseline(references)(CASES[0], clip) == {"sim_other": pytest.approx((0.8 - 0.6) / 2)}
    assert metric.baseline(references[:1])(CASES[0], clip) == {}


def test_extra_fields_are_kept_and_misspellings_are_refused(tmp_path):
    def read(text):
        (tmp_path / "list").write_text(text)
        return lists.read(tmp_path / "list")[0]

    case = read("id,text,Prompt Audio,prompt_text,Prompt SNR,reference,n,n,sim_reference\na,Hi,p.wav,Yo,5,r,1,2,c.wav")
    assert (case.fields, case.speaker) == ({"prompt_snr": "5", "reference": "r"}, "c.wav")
    row = r'{"id": "a", "text": "Hi", "n": 0, "v": [1], "w": NaN, "x": null, "y": false, "z": "\ud800"}'
    assert read(row).fields == {"n": "0", "y": "false", "z": "?"}
    with pytest.raises(InputError, match="sim_reference"):
        read("id,text,sim_ref\na,Hi,c.wav")


def test_each_test_set_may_have_its_own_data_root(cli):
    for name, folder, case in (("a.csv", "common", CASES[0]), ("snr=5.csv", "own=1", CASES[-1])):
        Path(folder).mkdir()
        shutil.copy(case.prompt, Path(folder, "p.flac"))
        shutil.copy(case.recording, Path(folder, f"{folder}.flac"))
        Path(name).write_text(f"id,text,prompt_audio,recording\n{case.id},Hello there,p.flac,{folder}.flac")
    options = ("eval", "--testset", "a.csv", "--also", "snr=5.csv", "--data-root", "common", "--lang", "en", *JUDGED)
    assert "own=1.flac" in cli.error(*options)
    assert "one of snr=5.csv, a.csv" in cli.error(*options, "--data-root-of", "b.csv=own=1")
    assert len(cli.json(*options, "--data-root-of", "snr=5.csv=own=1")) == 2
    spec = TestSetSpec.of({"name": "a", "also": ["b"], "data_root": "x", "data_root_of": ["a=y"]})
    assert [one.root for one in (spec, *spec.each)] == [Path("y"), Path("y"), Path("x")]
