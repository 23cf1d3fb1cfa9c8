from pathlib import Path

from f5bench.cli import profile
from f5bench.core import store

ROOT = Path(__file__).parents[2]


def test_it_writes_our_own_stages_and_profiles(cli, monkeypatch):
    cli("init", "my bench")
    monkeypatch.chdir("my bench")
    assert Path("dvc.yaml").read_text().replace(".f5bench/", "f5bench/") == (ROOT / "dvc.yaml").read_text()
    assert list(store.read_yaml(Path("params.yaml"))) == ["quick", "paper", "profile"]
    assert profile.read(Path("params.yaml")).testset.depends.resolve() == store.ASSETS.resolve() / "mini"
    assert "analytics = false" in Path(".dvc/config").read_text()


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
