"""A change reaches the stages that read it, and no others."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from f5bench.cli import watching
from f5bench.core import store

SYNTH = {"synth-truth", "synth-ours", "synth-theirs", "synth-program", "synth-server"}
TRAIN = {"corpus-tuned", "train-tuned"}


@pytest.fixture
def sections(cli, tmp_path_factory):
    """A profile with a local file of every kind. `elsewhere` links to a folder outside the project."""
    Path("elsewhere").symlink_to(elsewhere := tmp_path_factory.mktemp("speech"))
    audio = [f"elsewhere/{name}.wav" for name in ("prompt", "target", "unused", "corpus")]
    Path("vocab.txt").write_text("vocab.txt")
    for name in (*audio, "ours/model.pt", "ours/vocab.txt", "theirs/a.wav", "asr/model.bin", "start.pt", "say.py"):
        store.write(Path(name), name)
    case = {"id": "a", "text": "Hello.", "prompt_audio": "prompt.wav", "prompt_text": "Hi.", "recording": "target.wav"}
    Path("list.jsonl").write_text(json.dumps(case) + "\n")
    Path("corpus.csv").write_text(f"audio_file|text\n{elsewhere}/corpus.wav|Good day.\n")
    tuned = {"corpus": {"kind": "csv", "source": "corpus.csv"}, "settings": {"init": "start.pt", "updates": 1}}
    return {
        "testset": {"name": "list.jsonl", "data_root": str(elsewhere)},
        "judges": {"asr": "asr"},
        "training": {"tuned": tuned},
        "systems": {
            "truth": {"model": "ground-truth"},
            "ours": {"model": "ours/model.pt"},
            "program": {"command": f"{sys.executable} say.py {{text}} {{out}}"},
            "server": {"endpoint": "http://127.0.0.1:9/v1"},
            "theirs": {"audio": "theirs"},
        },
    }


@pytest.fixture
def changed(cli, write_profile, sections):
    """The stages whose files differ after `watch` has run again, with these sections replaced."""

    def watch(**others):
        write_profile(**sections | others)
        cli("watch")
        return {file.stem: file.read_text() for file in Path("data/small/watched").iterdir()}

    before = watch()
    return lambda **others: {name for name, text in watch(**others).items() if text != before[name]}


@pytest.mark.parametrize(
    ("file", "stages"),
    [
        ("elsewhere/prompt.wav", {"prepare", "score", *SYNTH}),
        ("elsewhere/target.wav", {"prepare", "score", "synth-truth"}),
        ("elsewhere/unused.wav", set()),
        ("elsewhere/corpus.wav", TRAIN),
        ("start.pt", {"train-tuned"}),
        ("vocab.txt", {"train-tuned"}),
        ("ours/model.pt", {"synth-ours", "rtf"}),
        ("ours/vocab.txt", {"synth-ours", "rtf"}),
        ("say.py", {"synth-program"}),
        ("theirs/a.wav", {"synth-theirs"}),
        ("asr/model.bin", {"download", "score"}),
    ],
)
def test_a_changed_file_reaches_the_stages_that_read_it(changed, file, stages):
    Path(file).touch()
    assert changed() == set()
    Path(file).write_text("other content")
    assert changed() == stages
    Path(file).write_text(file)
    assert changed() == set()


@pytest.mark.parametrize(
    ("file", "stages"), [("list.jsonl", {"download", "prepare", "score", *SYNTH}), ("corpus.csv", TRAIN)]
)
def test_a_changed_text_reaches_the_stages_that_read_it(changed, file, stages):
    Path(file).write_text(Path(file).read_text().replace("Hello", "Hullo").replace("Good", "Fine"))
    assert changed() == stages


@pytest.mark.parametrize(
    ("others", "stages"),
    [
        ({"sweep": {"nfe": 2}}, {"synth-ours", "synth-program", "synth-server", "score", "rtf"}),
        ({"timing": {"runs": 5}}, {"rtf"}),
        ({"report": {"published": True}}, {"report"}),
        ({"judges": {"asr": "asr", "protocol": "seedtts"}}, {"download", "score"}),
        ({"judges": {"asr": "asr", "allow_missing": True}}, {"download", "score", *SYNTH}),
        ({"device": "cpu"}, {"download", "score", "rtf", *SYNTH}),
    ],
)
def test_a_changed_setting_reaches_the_stages_that_read_it(changed, others, stages):
    assert changed(**others) == stages


def test_an_upgrade_reaches_the_stages_that_run_the_changed_code(changed, tmp_path, monkeypatch):
    copy = shutil.copytree(
        store.ASSETS.parent, tmp_path / "new/f5bench", ignore=shutil.ignore_patterns("mini", "*.pyc")
    )
    assert all((copy / package).is_dir() for packages in watching.CODE.values() for package in packages)
    (copy / "stats/added.py").write_text("")
    monkeypatch.setattr(store, "ASSETS", copy / "assets")
    monkeypatch.setattr(store, "code_digest", store.code_digest.__wrapped__)
    assert changed() == {"score", "report"}


def test_it_needs_no_torch(write_profile, sections):
    write_profile(**sections)
    program = "import sys; from f5bench.cli import main; sys.exit(main(['watch']) or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
