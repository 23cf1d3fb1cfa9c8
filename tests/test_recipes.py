"""The recipes of the bundled models, in very short form on synthetic speech."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from f5bench import testsets
from f5bench.core import audio, store
from f5bench.metrics.speaker import ecapa
from f5bench.model import catalog, checkpoint
from f5bench.train import corpora
from f5bench.train.manifest import Manifest
from recipes import bundle, ecapa_nano, held_out, librispeech, nano_durations, speaker_error
from tests.support import write_tone

TRAINED_ON = {"1": "dev-clean", "2": "dev-clean", "3": "train-clean-5"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The layout that `recipes.public_data` makes. Each speaker has one clip of 3 s, and longer ones."""
    root, spoken = tmp_path_factory.mktemp("public"), testsets.mini(None).cases
    for place, (speaker, subset) in enumerate(
        (TRAINED_ON | dict.fromkeys(sorted(librispeech.HELD_OUT_SPEAKERS), "dev-clean")).items()
    ):
        folder, case = root / "LibriSpeech" / subset / speaker / "9", spoken[place]
        names, samples = (
            [f"{speaker}-9-{number}" for number in range(7 if speaker in TRAINED_ON else 2)],
            audio.read(case.recording).samples,
        )
        store.write(folder / f"{speaker}-9.trans.txt", "".join(f"{name} A BOAT CAME IN\n" for name in names))
        for number, name in enumerate(names):
            soundfile.write(folder / f"{name}.flac", np.resize(samples, 16_000 * (5 if number else 3)), 16_000)
    write_tone(root / "an4/wav/an4_clstk/someone/a.wav", 5)
    return root


def test_the_aligner_is_fitted_and_a_model_is_trained_on_its_clips_and_bundled(cli, data, monkeypatch):
    monkeypatch.setattr(nano_durations, "UPDATES", (1, 1, 1))
    nano_durations.main(data, Path("aligned"))
    clips = list(Manifest(Path("aligned")))
    assert {clip.speaker for clip in clips} == set(TRAINED_ON)
    assert sum(clip.seconds for clip in clips) == pytest.approx(3 * (3 + 6 * 5))
    assert " ".join(clips[0].text.replace(",", "").split()) in "a boat came in"
    cli("prepare", "--corpus", "prepared", "--source", "aligned", "--arch", "f5_nano", "--out", "corpus")
    options = ("--arch", "f5_nano", "--aligner", "aligned/aligner.safetensors", "--batch-samples", 1, "--sample-nfe", 0)
    cli("train", "--data", "corpus", *options, "--validation-clips", 0, "--updates", 1, "--out", "run")
    bundle.main("run", Path("bundled.safetensors"))
    bundled, trained = (checkpoint.load(catalog.find(name)).network for name in ("bundled.safetensors", "run"))
    torch.testing.assert_close(bundled.state_dict(), trained.state_dict(), rtol=1e-3, atol=1e-6)


def test_the_speaker_judge_is_trained_and_measured(data, tmp_path, monkeypatch, capsys):
    for name, value in {"UPDATES": (2, 2), "BATCH": 8, "WHITENING_BATCHES": ecapa.EMBEDDING // 8 + 4}.items():
        monkeypatch.setattr(ecapa_nano, name, value)
    ecapa_nano.main(data, tmp_path / "judge.safetensors")
    assert "equal error rate, held-out speakers" in capsys.readouterr().out
    assert ecapa.load(tmp_path / "judge.safetensors")(torch.randn(1, 16_000)).isfinite().all()


def test_the_equal_error_rate_tells_voices_from_shuffled_labels(tmp_path, capsys):
    voices = {"cori": 1, "john": 2, "ljspeech": 3}
    for case in testsets.mini(None).cases:
        number = int(case.id[-1])
        for name, label in {"true": voices[case.speaker], "shuffled": number}.items() if number < 3 else ():
            store.write(tmp_path / name / "a/b" / f"{label}-{case.id}.flac", case.recording.read_bytes())
    for name in ("true", "shuffled"):
        speaker_error.main(store.ASSETS / "ecapa_nano.safetensors", tmp_path / name)
    true, shuffled = (float(line.partition("%")[0]) for line in capsys.readouterr().out.splitlines())
    assert true < 10 < 40 < shuffled


def test_the_held_out_list_has_only_speakers_that_are_not_trained_on(data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(held_out, "PAIRS_A_SPEAKER", 1)
    held_out.main(data)
    store.write(tmp_path / "list.jsonl", capsys.readouterr().out)
    cases = testsets.listed(str(tmp_path / "list.jsonl"), None).cases
    assert sorted(case.speaker for case in cases) == sorted(librispeech.HELD_OUT_SPEAKERS)
    assert all(case.prompt != case.recording and case.text == "A boat came in." for case in cases)


def test_mini_is_spoken_with_its_bundled_texts(tmp_path, monkeypatch):
    pytest.importorskip("piper", reason="needs the recipes extra")
    from recipes import mini

    monkeypatch.setattr(mini, "VOICES", dict.fromkeys(mini.VOICES, mini.VOICES["ljspeech"]))
    monkeypatch.setattr(mini, "speak", lambda voice, text, path, speak=mini.speak: speak(voice, text[:9], path))
    mini.main(tmp_path)
    for name in ("mini/mini.jsonl", "tuning/clips.csv"):
        assert (tmp_path / name).read_text() == (store.ASSETS / name).read_text()
    files = [row.audio for row in corpora.own_csv(tmp_path / "tuning/clips.csv")]
    assert not any(audio.is_silent(audio.read(Path(file))) for file in files)
