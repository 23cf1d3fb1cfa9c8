from pathlib import Path

from f5bench.cli import profile
from f5bench.core import store

ROOT = Path(__file__).parents[2]


def test_it_writes_our_own_stages_and_the_chosen_profile(cli, monkeypatch):
    cli("init", "my bench", "--profile", "quick")
    monkeypatch.chdir("my bench")
    assert Path("dvc.yaml").read_text() == (ROOT / "dvc.yaml").read_text()
    assert profile.read(Path("params.yaml")).training["tuned"].corpus.source.is_file()
    assert "analytics = false" in Path(".dvc/config").read_text()


def test_another_profile_replaces_only_an_unedited_one(cli):
    cli("init")
    cli("init", "--profile", "paper")
    cli("init")
    assert profile.read(Path("params.yaml")).name == "paper"
    Path("params.yaml").write_text(edited := Path("params.yaml").read_text() + "# a note\n")
    assert "would be lost" in cli.error("init", "--profile", "quick")
    assert Path("params.yaml").read_text() == edited


def test_the_stages_of_release_0_3_are_replaced_unless_they_were_edited(cli):
    released = (ROOT / "tests/data/pipeline_0_3/stages.yaml").read_text()
    Path("dvc.yaml").write_text(edited := released + "# a note\n")
    assert "has no synth.py, score.py, timing.py. It was edited" in cli("init").err
    assert Path("dvc.yaml").read_text() == edited
    Path("dvc.yaml").write_text(released)
    cli("init")
    assert Path("dvc.yaml").read_text() == (ROOT / "dvc.yaml").read_text()


def test_a_second_run_mends_the_link_and_keeps_every_edit(cli):
    Path(".git").mkdir()
    Path(".gitignore").write_text("*.log")
    Path(".dvcignore").write_text("mine/\n")
    cli("init")
    Path("params.yaml").write_text(edited := "profile: {name: mine}")
    Path(".f5bench").unlink()
    Path(".f5bench").symlink_to("an environment that is gone")
    cli("init")
    assert Path("params.yaml").read_text() == edited
    assert Path(".f5bench/assets").is_dir()
    assert Path(".gitignore").read_text().split() == ["*.log", "/.f5bench"]
    assert Path(".dvcignore").read_text().split() == ["mine/", "__pycache__/"]
    assert not Path(".dvc/config.local").exists()


def test_another_pipeline_is_left_alone(cli):
    store.write(Path("theirs/params.yaml"), "lr: 1\n")
    assert "belongs to another pipeline" in cli.error("init", "theirs")
    assert [file.name for file in Path("theirs").iterdir()] == ["params.yaml"]
