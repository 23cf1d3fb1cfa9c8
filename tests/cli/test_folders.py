"""A folder accumulates results, and nothing in it is lost or overwritten."""

import json
import shutil
from pathlib import Path

import pytest

from f5bench import testsets
from f5bench.core import store
from f5bench.model import catalog, checkpoint
from f5bench.results import stored
from tests.support import scores

CASES = testsets.mini(None).cases
EVAL = ("eval", "--testset", "mini", "--limit", 2, "--metrics", "sim", "--nfe", 1, "--out", "out")


def board(out="out"):
    return sorted(row["system"] for row in json.loads(Path(out, "leaderboard.json").read_text())["rows"])


def engine(folder, voices=CASES[:2]):
    for case, voice in zip(CASES, voices, strict=False):
        store.write(Path(folder, f"{case.id}.flac"), voice.recording.read_bytes())
    return "--audio", folder


def trained(nano, update, shift):
    found = catalog.find(str(nano))
    network = checkpoint.load(found).network
    network.output.bias.data += shift
    checkpoint.save(Path("last.safetensors"), {"ema": network}, found.vocabulary, update)
    return "--model", "last.safetensors"


def test_a_second_system_joins_the_board_and_one_command_removes_it(cli):
    cli(*EVAL, *engine("first"))
    assert [row["system"] for row in cli.json(*EVAL, *engine("second", CASES[-2:]))] == ["second"]
    assert board() == ["first", "second"]
    assert [row["system"] for row in cli.json("report", "--out", "out")] == ["second"]
    assert cli.json("compare", "out", "out")[0]["a"] == "second"
    assert cli.json("compare", "out", "out", "--pick-a", "first")[0]["metrics"]["sim"]["difference"] < 0
    assert "choose from first, second" in cli.error("remove", "third", "--out", "out")
    cli("remove", "second", "--out", "out")
    assert board() == ["first"]
    cli("remove", "first", "--out", "out")
    assert not Path("out/leaderboard.md").exists()


def test_one_file_after_more_training_is_told_apart_by_update_or_digest(cli, nano):
    cli(*EVAL, *trained(nano, 10, 0))
    assert [row["system"] for row in cli.json(*EVAL, *trained(nano, 20, 0.5))] == ["last"]
    assert board() == ["last@10", "last@20"]
    cli("remove", "last@10", "--out", "out")
    assert board() == ["last"]
    cli(*EVAL, *trained(nano, 20, 1))
    assert len({name for name in board() if name.startswith("last ")}) == 2


def test_edited_audio_keeps_its_earlier_result_and_filled_gaps_do_not(cli):
    cli(*EVAL, *engine("engine", CASES[:1]), "--allow-missing")
    cli(*EVAL, *engine("engine"))
    assert board() == ["engine"]
    cli(*EVAL, *engine("engine", CASES[-2:]))
    assert len(set(board())) == 2


def test_other_cases_or_judges_stay_off_the_board_and_come_back(cli):
    cli(*EVAL, *engine("first"))
    cli(*EVAL, *engine("second"), "--limit", 1)
    assert board() == ["second"]
    cli(*EVAL, *engine("third"))
    assert board() == ["first", "third"]


def test_earlier_results_follow_a_change_of_speakers(cli):
    for name, speaker in {"first": "ann", "second": "bob"}.items():
        row = {"id": CASES[0].id, "text": "Say this.", "prompt_audio": str(CASES[0].prompt), "speaker": speaker}
        Path("list.jsonl").write_text(json.dumps(row))
        cli(*EVAL, "--testset", "list.jsonl", "--speaker", "ecapa_nano", *engine(name))
    assert [result.rows[0].speaker for result in stored.load_all(Path("out"))] == ["bob", "bob"]


def test_a_stored_clip_is_never_replaced(cli, nano):
    def clips():
        return {file: file.read_bytes() for file in Path("out/audio").rglob("*.wav")}

    first, before = cli.json(*EVAL, "--model", nano), clips()
    cli(*EVAL, "--model", nano, "--limit", 8)
    Path("list.lst").write_text(f"{CASES[0].id}|{CASES[0].prompt_text}|{CASES[0].prompt}|Say something else.")
    cli(*EVAL, "--model", nano, "--testset", "list.lst", "--speaker", "ecapa_nano")
    assert cli.json(*EVAL, "--model", nano) == first
    assert before.items() <= clips().items()
    assert len(clips()) == 9


@pytest.mark.parametrize(
    "name", ["metrics.json", "leaderboard.md", "leaderboard.json", "utterances.csv", "listen.html"]
)
def test_a_users_file_is_never_overwritten(name, cli):
    store.write(mine := Path("out", name), '{"mine": 1}')
    assert str(mine) in cli.error(*EVAL, *engine("engine"))
    assert not Path("out/audio").exists()
    mine.unlink()
    cli(*EVAL, *engine("engine"))
    mine.write_text(edited := f"{mine.read_text()}\n")
    for command in ((*EVAL, *engine("engine")), ("report", "--out", "out")):
        assert str(mine) in cli.error(*command)
    assert mine.read_text() == edited


def test_prepare_keeps_a_users_testset_json(cli):
    store.write(Path("out/testset.json"), '{"mine": 1}')
    assert "not written by f5bench" in cli.error("prepare", "--testset", "mini", "--out", "out")
    assert Path("out/testset.json").read_text() == '{"mine": 1}'


def test_lists_that_share_a_name_or_an_id(cli):
    for folder, text in {"a": "Say this.", "b": "Say that."}.items():
        store.write(Path(folder, "meta.lst"), f"0001|Hi.|{CASES[0].prompt}|{text}|{CASES[0].recording}")
    store.write(Path("engine/0001.flac"), CASES[0].recording.read_bytes())
    both = (*EVAL, "--testset", "a/meta.lst", "--also", "b/meta.lst", "--speaker", "ecapa_nano")
    assert [row["testset"] for row in cli.json(*both, "--model", "ground-truth")] == ["a/meta.lst", "b/meta.lst"]
    assert "different cases:\n  0001" in cli.error(*both, "--audio", "engine")


def test_a_moved_folder_keeps_its_scores(cli, nano):
    first = cli.json(*EVAL, "--model", nano)
    shutil.move("out", "moved")
    assert scores(cli.json(*EVAL, "--model", nano, "--out", "moved")) == scores(first)
    assert board("moved") == ["nano"]


def test_one_result_under_two_names_is_one_row_and_a_fuller_result_is_kept(cli, nano):
    cli(*EVAL, "--model", nano, "--weights", "ema")
    cli(*EVAL, "--model", nano)
    assert board() == ["nano"]
    next(Path("out").rglob("*.wav")).unlink()
    assert cli.json("score", *EVAL[1:], "--model", nano, "--allow-missing")[0]["scored"] == 1
    assert sorted(result.summary.scored for result in stored.every(Path("out")).values()) == [1, 2, 2]


def test_remove_reaches_an_earlier_board_and_a_damaged_result_blocks_nothing(cli):
    cli(*EVAL, *engine("damaged"))
    next(Path("out/scores/results").iterdir()).write_text('{"format": 1, "sys')
    assert "is damaged" in cli(*EVAL, *engine("first")).err
    cli(*EVAL, *engine("second"))
    cli(*EVAL, *engine("short"), "--limit", 1)
    cli("remove", "first", "--out", "out")
    assert board() == ["short"]
    cli("remove", "short", "--out", "out")
    assert board() == ["second"]


def test_reports_that_release_0_3_wrote_are_kept_since_they_may_have_been_edited(cli):
    cli(*EVAL, *engine("engine"))
    for later in ("scores/reports.json", "table.md", "table.tex"):
        Path("out", later).unlink()
    Path("out/leaderboard.tex").write_text("mine")
    cli("report", "--out", "out")
    assert Path("out/earlier-reports/leaderboard.tex").read_text() == "mine"


def test_the_page_does_not_play_edited_audio_under_its_earlier_scores(cli):
    cli(*EVAL, *engine("engine"))
    cli(*EVAL, *engine("engine", CASES[-2:]))
    assert Path("out/listen.html").read_text().count(f"engine/{CASES[0].id}.flac") == 1
