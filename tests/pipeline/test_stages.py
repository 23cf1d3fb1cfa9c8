"""The pipeline, run by DVC itself."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

from ruamel.yaml import YAML

from f5bench.core import store
from tests.support import two_processes

ROOT = Path(__file__).parents[2]
CORPUS = {"kind": "csv", "source": str(store.ASSETS / "tuning/clips.csv"), "for_model": "f5_nano"}
SPEECH = shlex.quote(str(store.ASSETS / "mini/cori-0.flac"))
TRAINING = {"init": "f5_nano", "updates": 1, "batch_frames": 1600, "sample_nfe": 0}


def rows_of(name):
    return json.loads(Path("reports", name, "leaderboard.json").read_text())["rows"]


def stages_run(output):
    return set(re.findall(r"Running stage '(.+)'", output))


def edit_params(edits):
    text = Path("params.yaml").read_text()
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    Path("params.yaml").write_text(text)


def test_two_experiments_on_the_steps_are_compared_line_by_line(dvc, whisper):
    subprocess.run(["git", "add", "."], check=True)
    subprocess.run(["git", "commit", "--quiet", "--message", "Start"], check=True)
    start = Path("params.yaml").read_text()
    smaller = ["+profile.testset.limit=1", f"profile.judges.asr={whisper}", "+profile.timing.seconds=1"]
    dvc("exp", "run", "--name", "one", *(f"--set-param={change}" for change in [*smaller, "profile.sweep.nfe=1"]))
    first, clips = Path("params.yaml").read_text(), {file: file.stat().st_mtime_ns for file in Path().rglob("*.wav")}
    output = dvc("exp", "run", "--name", "two", "-S", "profile.sweep.nfe=2")
    assert stages_run(output) == {"watch", "synth@f5_nano", "score", "rtf", "report"}

    assert Path("params.yaml").read_text() == first.replace("nfe: 1", "nfe: 2")
    assert {line.split(":")[0] for line in start.splitlines()} < {line.split(":")[0] for line in first.splitlines()}
    changes = json.loads(dvc("metrics", "diff", "one", "two", "--all", "--json"))["reports/quick/metrics.json"]
    assert all(change["old"] is not None and change["new"] is not None for change in changes.values())
    assert all(changes[f"mini.f5_nano.{metric}"]["diff"] for metric in ("sim", "rtf"))
    assert "mini.f5_nano.wer" in changes
    header = dvc("exp", "show", "--csv").splitlines()[0].split(",")
    assert {"profile.sweep.nfe", *(f"mini.f5_nano.{metric}" for metric in ("wer", "sim", "rtf"))} < set(header)
    assert not re.search(r"\.wav", subprocess.check_output(["git", "log", "--all", "--name-only"], text=True))

    dvc("exp", "run", "-S", "profile.sweep.nfe=1")
    assert clips and clips == {file: file.stat().st_mtime_ns for file in clips}
    assert len(list(Path().rglob("*.wav"))) == 2 * len(clips)


def test_models_are_trained_in_order_and_only_new_work_is_done(dvc, write_profile):
    second = {"corpus": CORPUS, "settings": TRAINING | {"init": "models/small/first"}}
    training = {"second": second, "first": {"corpus": dict(CORPUS), "settings": TRAINING}}
    systems = {"tuned": {"model": "models/small/second"}, "nano": {"model": "f5_nano"}}
    systems["program"] = {"command": f'sh -c \'ls "$1" && cp "$2" "$3"\' sh models/small/first {SPEECH} {{out}}'}
    write_profile(training=training, systems=systems, sweep={"nfe": [1, 2]})
    dvc("repro")
    before = rows_of("small")
    assert {row["system"] for row in before} == {"nano", "tuned@1", "program"}
    assert all(row["rtf"] > 0 and row["latency_rtf"] > 0 for row in before if row["nfe"])
    assert stages_run(dvc("repro")) == {"watch"}
    assert "mini-nfe.png" in dvc("plots", "show", "--json")

    second["settings"]["lr"] = 0.001
    write_profile(training=training, systems=systems, sweep={"nfe": [1, 2]})
    assert stages_run(dvc("repro")) == {"watch", "train@second", "trained", "synth@tuned", "score", "rtf", "report"}
    pairs = zip(before, rows_of("small"), strict=True)
    assert all((old["rtf"] == new["rtf"]) == (old["system"] != "tuned@1") for old, new in pairs)


def test_the_paper_profile_runs_on_stand_ins(dvc, cli, everything_published):
    cli("init", "--profile", "paper")
    edit_params(
        {
            "name: librispeech_pc\n": "name: librispeech_pc\n    limit: 1\n",
            "[0, 1, 2]": "[0, 1]",
            "[16, 32]": "[1]",
            "nfe: 16": "nfe: 1",
            "nfe: 32": "nfe: 1",
            "sway: [-1, -0.8]": "sway: -1",
            "seconds: 10\n": "seconds: 1\n    runs: 1\n",
            "[wer, sim, utmos]": "[sim]",
        }
    )
    dvc("repro")
    sets = ("librispeech_pc", "seedtts_en", "seedtts_zh")
    systems = ("ground-truth", "resynthesis", "f5_v1", "f5_v0", "e2")
    assert {(row["testset"], row["system"]) for row in rows_of("paper")} == set(product(sets, systems))
    assert Path("reports/paper/leaderboard.md").read_text().count("# Leaderboard") == 3


def test_the_manuals_profile_runs_with_its_audio_elsewhere(dvc, everything_published, nano, tmp_path_factory):
    example = re.search(r"## A profile\n.*?```yaml\n(.*?)```", (ROOT / "docs/pipeline.md").read_text(), re.DOTALL)[1]
    content, elsewhere = YAML().load(example), tmp_path_factory.mktemp("speech")
    mine = content["profile"]
    mine["testset"]["data_root"] = str(elsewhere)
    mine |= {"judges": {"metrics": "sim"}, "sweep": {"nfe": 1}, "timing": {"runs": 1, "seconds": 1}}
    YAML().dump(content, Path("params.yaml"))
    case = json.loads((store.ASSETS / "mini/mini.jsonl").read_text().splitlines()[0])
    shutil.copy(store.ASSETS / "mini" / case["prompt_audio"], elsewhere / "prompt.flac")
    store.write(Path(mine["testset"]["name"]), f"one|{case['prompt_text']}|prompt.flac|{case['text']}\n")
    store.write(Path(mine["systems"]["ours"]["model"]), nano.read_bytes())
    dvc("repro")
    assert {row["system"] for row in rows_of("mine")} == {"published", "ours"}


def test_a_pipeline_of_release_0_3_runs_after_init(dvc, cli):
    shutil.copy(ROOT / "tests/data/pipeline_0_3/stages.yaml", "dvc.yaml")
    shutil.copy(ROOT / "tests/data/pipeline_0_3/profiles.yaml", "params.yaml")
    edit_params(
        {
            "name: mini,": "name: mini, limit: 1,",
            "judges: {asr": "judges: {metrics: sim, asr",
            "[4, 8, 16], sway: [-1, 0]": "[1]",
            "runs: 2": "runs: 1, seconds: 1",
            "sweep: {nfe: 16}, depends": "sweep: {nfe: 1}, depends",
            "updates: 60": "updates: 1",
        }
    )
    cli("init")
    dvc("repro")
    assert [row["system"] for row in rows_of("quick")] == [
        "ground-truth",
        "resynthesis",
        "f5_nano",
        "e2_nano",
        "tuned@1",
    ]


def test_every_shipped_profile_forms_a_graph(dvc):
    store.write(Path("recipes/dvc.yaml"), (ROOT / "recipes/dvc.yaml").read_text())
    for file in [ROOT / "params.yaml", *ROOT.glob("f5bench/templates/profile_*"), ROOT / "recipes/profile_nano.yaml"]:
        shutil.copy(file, "params.yaml")
        graph, content = dvc("dag", "--dot", "report"), store.read_yaml(file)["profile"]
        assert all(f'"train@{name}" -> "trained"' in graph for name in content["training"])
        assert all(f'"trained" -> "synth@{name}"' in graph for name in content["systems"])


def test_a_profiles_launcher_spreads_its_stages(write_profile):
    write_profile(launcher=shlex.join(two_processes()[:-2]), testset={"name": "mini", "limit": 8})
    subprocess.run([sys.executable, "-m", "f5bench", "synth", "--params", "params.yaml", "--name", "nano"], check=True)
    assert len(list(Path("data").rglob("*.wav"))) == 8
    assert len(list(Path("data").rglob("clips*.jsonl"))) == 2
