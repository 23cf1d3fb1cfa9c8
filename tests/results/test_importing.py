"""`f5bench import`.

F5-TTS's own scripts wrote the files in data/upstream_scores, from the synthetic recordings of `mini`. Their judges were
whisper-tiny, a speaker model with random weights, and a stand-in for UTMOS.
"""

import json
import os
import subprocess
import sys
import tarfile
from itertools import permutations
from pathlib import Path
from statistics import fmean

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from f5bench.cli import main
from f5bench.core import InputError, store
from f5bench.results import stored
from f5bench.results.imported import score_files
from tests.results.made_up import TEXT, result

UPSTREAM = sorted((Path(__file__).parents[1] / "data" / "upstream_scores").glob("*.jsonl"))
HEADER = "utt\twav_res\tres_wer\ttext_ref\ttext_res\tres_wer_ins\tres_wer_del\tres_wer_sub\n"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def wer_file(name, cases=range(6), text=TEXT):
    rows = [f"/runs/{name}/en/case-{at}.wav\t{at / 10}\t{text}\t heard\t0.0\t0.0\t0.0\n" for at in cases]
    store.write(Path(f"{name}_wer.txt"), f"{HEADER}{''.join(rows)}WER: {round(10 * fmean(cases), 3)}%\n")
    return f"{name}_wer.txt"


def sim_file(name, cases=range(6)):
    rows = [f"/runs/{name}/en/case-{at}.wav_0_-1|/prompts/s{at // 2}.wav_0_-1\t{0.5 + at / 100}\n" for at in cases]
    store.write(Path(f"{name}_sim.txt"), f"{''.join(rows)}ASV: {round(0.5 + fmean(cases) / 100, 3)}\nASV-var: 0.0\n")
    return f"{name}_sim.txt"


def run(*words, out="out"):
    return main(["import", *map(str, words), "--out", out, "--lang", "en"])


def board(out="out"):
    return {row["system"]: row for row in store.read_json(Path(out, "leaderboard.json"))["rows"]}


def test_upstreams_files_give_the_figures_that_it_printed():
    assert run("--name", "mine", *UPSTREAM, "--testset", "mini") == 0
    row = board()["mine"]
    assert (round(row["wer"] / 100, 5), round(row["sim"], 5), round(row["utmos"], 4)) == (0.0246, 0.99673, 3.5652)
    assert (row["scored"], row["complete"]) == (24, True)
    page = Path("out/leaderboard.md").read_text()
    assert "judges are unverified" in page
    assert "new speakers like these 3" in page
    assert '"audio"' not in Path("out/listen.html").read_text()


def test_without_speakers_no_claim_is_made_about_new_ones_and_torch_stays_out():
    code = "import sys, f5bench.cli; sys.exit(f5bench.cli.main(sys.argv[1:]) or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, "import", *UPSTREAM, "--out", "out"], check=True)
    assert board()["upstream_scores"]["resampled"] == "utterances"
    assert "The language is English" in Path("out/leaderboard.md").read_text()


def test_a_row_that_one_file_lacks_keeps_its_other_score():
    assert run("--name", "a", wer_file("a"), sim_file("a", range(1, 6))) == 0
    row = board()["a"]
    assert (row["expected"], row["scored"], row["wer"]) == (6, 5, pytest.approx(25))
    assert row["sim"] == pytest.approx(0.53 * 5 / 6)
    assert "Each counts as a failure, with a SIM of 0." in Path("out/leaderboard.md").read_text()


def test_the_list_says_which_rows_are_missing_and_needs_no_audio():
    Path("my.lst").write_text("".join(f"case-{at}|Hello.|p{at % 2}.wav|{TEXT}\n" for at in range(8)))
    assert run(wer_file("early")) == run(wer_file("a"), "--testset", "my.lst") == run(wer_file("late")) == 0
    assert [(row["expected"], row["scored"], row["wer"]) for row in board().values()] == [(8, 6, 43.75)] * 3
    assert {row.speaker for one in stored.load_all(Path("out")) for row in one.rows} == {"p0.wav", "p1.wav"}
    assert run(wer_file("more", range(9))) == 2


def test_the_extra_fields_of_a_list_break_imported_scores_down():
    rows = [{"id": f"case-{at}", "text": TEXT, "recording": "gone.wav", "mood": f"m{at // 3}"} for at in range(6)]
    Path("my.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert run(wer_file("a"), "--testset", "my.jsonl") == run(wer_file("b"), "--by", "mood") == 0
    lines = Path("out/leaderboard.md").read_text().splitlines()
    assert ["| 40.00" in line for line in lines if line.startswith("| m1 ")] == [True, True]


def test_the_order_of_imports_joins_and_removals_changes_nothing():
    cases = {"a": range(3), "b": range(2, 6), "c": range(5, 7)}
    files = {name: [wer_file(name, its), sim_file(name, its)] for name, its in cases.items()}
    assert run(*files["a"], *files["b"], *files["c"], out="whole") == 0
    assert [(row["expected"], row["scored"]) for row in board("whole").values()] == [(7, 3), (7, 4), (7, 2)]
    for order in map("".join, permutations(cases)):
        assert [run(*files[name], out=order) for name in order] == [0, 0, 0]
        assert board(order) == board("whole")
        assert len(stored.every(Path(order))) == 3
    assert run(*files["a"], *files["b"], out="ab") == run(*files["c"], out="c") == 0
    assert main(["report", "c", "--out", "joined"]) == main(["report", "ab", "abc", "--out", "joined"]) == 0
    assert board("joined") == board("whole")
    assert len(stored.every(Path("joined"))) == 3
    assert main(["remove", "c", "--out", "whole"]) == 0
    assert board("whole") == board("ab")


def test_a_name_is_replaced_on_its_own_test_set_only():
    assert run(wer_file("a")) == run(wer_file("a", range(4))) == run(wer_file("a", text="Another subset.")) == 0
    assert sorted(len(one.rows) for one in stored.load_all(Path("out"))) == [4, 6]


def test_imports_rank_with_ours_only_on_the_users_word(capsys):
    stored.save([result("ours", cases=8)], Path("out"), None)
    files = ["--name", "theirs", wer_file("a"), sim_file("a")]
    assert run(*files) == 0
    assert Path("out/leaderboard.md").read_text().count("# Leaderboard") == 2
    compare = ["compare", "out", "out", "--pick-a", "ours", "--pick-b", "theirs"]
    assert main(compare) == 2
    assert main(["import", *files[:3], "--out", "out", "--same-judges-as", "ours"]) == 2
    assert "they need the same" in capsys.readouterr().err
    assert main(["import", *files, "--out", "out", "--same-judges-as", "ours"]) == main(compare) == 0
    page = Path("out/leaderboard.md").read_text()
    assert (page.count("# Leaderboard"), board()["theirs"]["scored"], board()["theirs"]["expected"]) == (1, 6, 8)
    assert "theirs: imported. The user states" in page


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda lines: lines[:-1], "may be cut short"),
        (lambda lines: [*lines[:3], lines[3][:30]], "line 4 (the file may be cut short)"),
        (lambda lines: lines[:2] + lines[3:], "the mean of its rows is 28"),
        (lambda lines: lines[:3] + lines[2:], "case-1 is also on line 3"),
        (lambda lines: lines + lines, "two files were put together"),
        (lambda lines: [*lines[:3], "x.wav|p.wav\t0.5\n", *lines[3:]], "the rows above hold WER"),
        (lambda lines: [*lines[:-1], "SIM: 0.25"], "its rows hold WER"),
        (lambda lines: [line.replace("\t0.2\t", "\tnan\t") for line in lines], "line 4: 'nan' cannot be"),
        (lambda lines: [json.dumps({"wav": "a", "wer": None})], "'None' cannot be"),
        (lambda lines: [], "no rows"),
    ],
)
def test_a_damaged_file_is_refused(edit, cause, capsys):
    path = Path(wer_file("a"))
    path.write_text("".join(edit(path.read_text().splitlines(keepends=True))))
    assert run(path) == 2
    assert cause in capsys.readouterr().err
    assert not Path("out").exists()


def test_files_that_do_not_belong_together_are_refused(capsys):
    for files, cause in (
        ([wer_file("a"), wer_file("a")], "given twice"),
        ([wer_file("a"), wer_file("b")], "both hold WER"),
        ([wer_file("a"), sim_file("b")], "not of one system"),
        ([wer_file("a"), sim_file("a", range(7, 9))], "no utterance in common"),
        ([wer_file("a"), "--testset", "mini"], "case-0 is not among them"),
    ):
        assert run("--name", "x", *files) == 2
        assert cause in capsys.readouterr().err


def test_other_ways_to_write_a_file_give_the_same_scores():
    clean = score_files.read(path := Path(wer_file("a")))
    rows = path.read_text().splitlines()[1:-1]
    path.write_bytes("\r\n".join([*rows, "", "WER: 25.0, WER_L50: 25.0, WER_CLIP: 25.0"]).encode("utf-8-sig"))
    assert score_files.read(path) == clean


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(UPSTREAM), st.floats(0, 1))
def test_a_file_that_is_cut_anywhere_is_refused_or_has_every_row(path, share):
    content = path.read_bytes()
    Path("cut").write_bytes(content[: int(share * len(content))])
    try:
        found = score_files.read(Path("cut")).scores
    except InputError:
        assert share < 1
    else:
        assert found == score_files.read(path).scores


@pytest.mark.skipif("F5BENCH_TEST_DATA" not in os.environ, reason="needs the real result files")
def test_real_files_of_36_systems_give_their_totals():
    with tarfile.open(Path(os.environ["F5BENCH_TEST_DATA"], "seedtts_en_results.tar.xz")) as archive:
        for member in (member for member in archive if member.isfile()):
            Path(Path(member.name).name).write_bytes(archive.extractfile(member).read())
    assert run(*Path().glob("*.txt")) == 0
    rows = board()
    assert len(rows) == 36
    for name, row in rows.items():
        wer, sim = (Path(f"{name}_{metric}.txt").read_text().split()[-1] for metric in ("wer", "sim"))
        assert (f"{round(row['wer'], 3)}%", row["sim"]) == (wer, pytest.approx(float(sim), abs=1e-12))
        assert (row["scored"], row["resampled"]) == (1088, "speakers")


def test_two_subsets_that_share_their_ids_stay_apart_and_stay_shown():
    for text in ("Guten Morgen.", "Bonjour tout le monde."):
        assert run("--name", "a", wer_file("a", text=text), sim_file("a")) == 0
    assert len({one.board_key for one in stored.load_all(Path("out"))}) == 2
    stored.save([result("evaluated", cases=4)], Path("out"), None)
    assert sorted(one.system for one in stored.load_all(Path("out"))) == ["a", "a", "evaluated"]
