import csv
import json
import re
import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image

from f5bench import report
from f5bench.core import Sampling
from f5bench.core.settings.evaluation import Timing
from f5bench.report import exports, latex, markdown, notes, plots, tables
from f5bench.results import leaderboard
from f5bench.results.records import Latency
from tests.results.made_up import judged_by, result, spoken_by, with_failures, with_scores


def board_of(*results, times=()):
    [board] = leaderboard.boards(results, times)
    return board


def test_seeds_are_pooled_and_references_are_not_ranked():
    seeds = [result(sampling=Sampling(seed=seed)) for seed in range(3)]
    board = board_of(result("bad", slips=0.9), *seeds, result("truth", slips=0, kind="ground-truth"), result("twin"))
    rows = {line["label"]: line for line in board.table()}
    assert [entry.label for entry in board.entries][::3] == ["truth", "bad nfe 32"]
    assert {label: row.get("wer_rank") for label, row in rows.items()} == {
        "truth": None,
        "f5 nfe 32": 1,
        "twin nfe 32": 1,
        "bad nfe 32": 3,
    }
    assert rows["f5 nfe 32"]["wer"] == pytest.approx(sum(one.summary.intervals["wer"].mean for one in seeds) / 3)
    assert (rows["f5 nfe 32"]["seeds"], rows["f5 nfe 32"]["scored"]) == (3, 600)


def test_other_judges_or_lists_never_share_a_ranking():
    other_judge = judged_by(result("b"), "sim", name="other")
    boards = leaderboard.boards([result("a"), other_judge, result("c", testset={"digest": "1"})])
    assert len({board.name for board in boards}) == 3


def test_published_figures_stand_only_beside_the_same_measurement():
    def beside(one, times=()):
        return [row[1:2] + row[3:] for row in tables.beside_published(board_of(one, times=times))[1:]]

    ours = result(published="F5TTS_Base", sim=0.7)
    assert beside(ours) == [
        ["WER %", "2.42", f"{ours.summary.intervals['wer'].mean - 2.42:+.2f}", "arXiv:2410.06885 Table 1"],
        ["SIM", "0.66", f"{ours.summary.intervals['sim'].mean - 0.66:+.3f}", "arXiv:2410.06885 Table 1"],
    ]
    assert [row[1] for row in beside(result(kind="ground-truth"))] == ["2.23", "0.69"]
    assert len(beside(judged_by(ours, "wer", name="openai/whisper-base"))) == 1
    rtfs = dict.fromkeys(("rtf", "rtf_least", "rtf_most"), 0.2)
    timed = Latency(
        system="f5",
        sampling=Sampling(),
        precision="fp16",
        **rtfs,
        stage_seconds={},
        peak_memory_mb=0,
        timing=Timing(model_only=True),
        hardware="NVIDIA GeForce RTX 3090",
    )
    assert Latency.from_columns(timed.columns()) == timed
    assert beside(ours, [timed])[-1][:3] == ["RTF", "0.31", "-0.110"]
    assert beside(ours, [replace(timed, hardware="NVIDIA H100")]) == beside(ours)
    for other in (
        result("F5TTS_Base"),
        result(published="F5TTS_v1_Base"),
        result(published="F5TTS_Base", testset={"complete": False}),
        result(published="F5TTS_Base", sampling=Sampling(cfg=1)),
        with_failures(ours, "missing"),
    ):
        assert not beside(other)


def cheapest_of(*sweep):
    return markdown.render([board_of(*sweep)], [{}], None).splitlines()[-1].removeprefix("- ")


def test_the_cheapest_setting_is_named_only_if_it_is_shown():
    def verdict(cases, *sims):
        sweep = [
            result(sampling=Sampling(nfe=4 << at), slips=0.05, sim=sim, cases=cases) for at, sim in enumerate(sims)
        ]
        return cheapest_of(*sweep)

    assert verdict(900, 0.5, 0.598, 0.6) == "f5: nfe 8 is the cheapest setting that is shown to be within the margins."
    assert verdict(900, 0.5, 0.59, 0.6).endswith("cannot tell whether nfe 8 would do.")
    assert "the data cannot tell; no setting" in verdict(10, 0.5, 0.598, 0.6)


def test_a_setting_with_a_failed_clip_is_never_the_cheapest():
    cheap, dear = (result(sampling=Sampling(nfe=nfe), slips=0, cases=2000) for nfe in (4, 8))
    assert "nfe 4 is the cheapest" in cheapest_of(cheap, dear)
    assert "nfe 8 is the cheapest" in cheapest_of(with_failures(cheap, "missing"), dear)


def test_the_board_states_its_claim():
    def stated(*scored):
        board = board_of(*scored)
        row = board.table()[0]
        return " ".join(notes.caveats(board)), row["resampled"], row["sim_high"] - row["sim_low"]

    three = spoken_by(result(), 3)
    fixed = replace(three, fixed_voices=True)
    (new_text, new_unit, wide), (fixed_text, fixed_unit, narrow) = stated(three), stated(fixed)
    assert "about new speakers like these 3" in new_text and "--fixed-voices" in new_text
    assert "only about these 3 voices" in fixed_text
    assert (new_unit, fixed_unit) == ("speakers", "utterances")
    assert wide > 5 * narrow
    assert "only about this one voice" in stated(spoken_by(result(), 1))[0]
    assert stated(fixed, replace(three, system="other"))[1] == "speakers"


def test_every_format_gives_the_language_the_failures_and_a_low_sample_rate(tmp_path):
    failing = with_failures(result("a", cases=10), "missing", "broken", "missing", "missing")
    narrow = result("b", cases=10)
    for at, rate in enumerate([8000, 11025, 16000, 24000]):
        narrow.rows[at] = narrow.rows[at]._replace(rate=rate)
    report.write([failing, narrow], tmp_path, tmp_path, None)
    for name in ("leaderboard.md", "leaderboard.tex", "listen.html"):
        text = (tmp_path / name).read_text()
        assert "The language is English, and intelligibility is the word error rate (WER)." in text
        assert "a nfe 32 lacks 4 of 10 clips: missing (3); broken (1)." in text
        assert "with a WER of 100% and a SIM of 0." in text.replace("\\%", "%")
        assert "16 kHz: 2 of 4 clips of b nfe 32 (as low as 8 kHz)." in text
    with (tmp_path / "utterances.csv").open() as clips, (tmp_path / "leaderboard.csv").open() as board:
        rows = list(csv.DictReader(clips))
        assert {row["language"] for row in csv.DictReader(board)} == {"en"}
    assert ([row["failure"] for row in rows[:3]], rows[10]["rate"]) == (["missing", "broken", "missing"], "8000")
    mandarin = " ".join(notes.caveats(board_of(judged_by(result(testset={"language": "zh"}), "wer", title="CER %"))))
    assert "Mandarin, and intelligibility is the character error rate" in mandarin
    assert "kHz" not in mandarin


def test_reasons_are_counted_together_without_their_paths():
    long = [f"/home/me/my clips/case-{at}.wav lasts {600 + at} s or more" for at in range(3)]
    failing = with_failures(result(cases=10), *long, "case-3 has no letters", "case-4 has no letters", "no", "none")
    assert (
        "lacks 7 of 10 clips: the file lasts 600 s or more (3); case-3 has no letters (2); no (1); others are in"
        in " ".join(notes.caveats(board_of(failing)))
    )


@pytest.mark.parametrize("sweep", [(), (4, 8)])
def test_an_engine_may_be_timed_without_a_sampler(sweep, tmp_path):
    engines = [result(name, kind="python", cases=20) for name in "ab"]
    engines = [replace(one, summary=replace(one.summary, rtf=at / 4)) for at, one in enumerate(engines, 1)]
    scored = [*engines, *(result(sampling=Sampling(nfe=nfe), cases=20) for nfe in sweep)]
    [board] = report.write(scored, tmp_path, tmp_path, None)
    header, *rows = tables.main(board)
    assert {row[0]: row[header.index("Throughput RTF")] for row in rows}["b"] == "0.5"
    assert (tmp_path / "plots/librispeech_pc-speed.png").is_file()
    assert "None" not in (tmp_path / "leaderboard.md").read_text()


def test_a_users_picture_is_never_replaced_or_removed(tmp_path):
    boards = leaderboard.boards([result(sampling=Sampling(nfe=nfe), cases=20) for nfe in (4, 8)])
    mine, copy = tmp_path / "plots/librispeech_pc-nfe.png", tmp_path / "plots/best-speed.png"
    mine.parent.mkdir()
    Image.new("RGB", (2, 2)).save(mine)
    before = mine.read_bytes()
    [pictures] = plots.draw(boards, tmp_path)
    assert list(pictures) == ["plots/librispeech_pc-nfe-2.png", "plots/librispeech_pc-speed.png"]
    shutil.copy(tmp_path / "plots/librispeech_pc-speed.png", copy)
    assert plots.draw(boards, tmp_path) == [pictures]
    plots.draw([], tmp_path)
    assert (set(mine.parent.iterdir()), mine.read_bytes()) == ({mine, copy}, before)


def test_plots_follow_the_sweep(tmp_path):
    run = [result(f"run@{update}", Sampling(nfe=nfe), update=update, cases=20) for update in (5, 10) for nfe in (4, 8)]
    report.write(run, tmp_path, tmp_path, None)
    linked = re.findall(r"\((plots/.*)\)", (tmp_path / "leaderboard.md").read_text())
    assert [name.rpartition("-")[2] for name in linked] == ["nfe.png", "speed.png", "updates.png"]
    assert all((tmp_path / name).read_bytes().startswith(b"\x89PNG") for name in linked)
    (tmp_path / "plots/mine-nfe.png").write_text("a user's own file")
    report.write(run[:1], tmp_path, tmp_path, None)
    assert [file.name for file in (tmp_path / "plots").iterdir()] == ["mine-nfe.png"]


@pytest.mark.parametrize(
    "text", ["=cmd()", "</script><script>alert(1)</script>", "a | b", r"\input{x} $\bad$", '@x,\n"']
)
def test_names_and_transcripts_stay_text(text, tmp_path):
    scored = [result(text, Sampling(nfe=nfe), cases=4) for nfe in (4, 8)]
    scored[0].rows[0] = with_scores(scored[0].rows[0], transcript=text, wer=1.0)._replace(text=text)
    report.write(scored, tmp_path, tmp_path, text)
    with (
        (tmp_path / "utterances.csv").open(newline="") as clips,
        (tmp_path / "leaderboard.csv").open(newline="") as rows,
    ):
        clip, row = next(csv.DictReader(clips)), next(csv.DictReader(rows))
    assert clip["transcript"] == row["system"] == ("'" if text[0] in "=@" else "") + text
    assert row["sway"] == "-1.0"
    assert (tmp_path / "listen.html").read_text().count("<script") == 2
    page = MarkdownIt().enable("table").render((tmp_path / "leaderboard.md").read_text())
    assert "<script" not in page
    assert MarkdownIt().utils.escapeHtml(" ".join(text.split())) + "</td>" in page
    assert "\\input" not in (tmp_path / "leaderboard.tex").read_text()


@given(st.text(alphabet="a_*`|<>[]()\\&#;~!-+", min_size=1, max_size=12))
def test_any_name_stays_text_in_a_table(name):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(f"| {markdown.escape(name)} | b |\n|--|--|")
    cell = next(token for token in tokens if token.type == "inline")
    assert [(child.type, child.content) for child in cell.children] == [("text", name)]


@given(st.text(alphabet="a\\{}$%&#_^~\n", max_size=12))
def test_latex_gets_no_active_character(text):
    assert not set(re.sub(r"\\text\w+?\{\}|\\[{}$%&#_]", "", latex.escape(text))) - set("a ")


def test_another_setting_changes_the_values_of_the_metrics_and_not_their_keys(tmp_path):
    def metrics(*scored):
        exports.write_tables(leaderboard.boards(scored), tmp_path)
        return json.loads((tmp_path / "metrics.json").read_text())["librispeech_pc"]

    before = metrics(result(sampling=Sampling(nfe=4)))
    after = metrics(with_failures(result(sampling=Sampling(nfe=8, cfg=1), testset={"complete": False}), "lost"))
    assert list(before) == list(after) == ["f5"]
    assert [before["f5"][key] for key in ("rtf", "missing", "complete")] == [0.04, 0, True]
    assert [after["f5"][key] for key in ("rtf", "missing", "complete")] == [0.08, 1, False]
    sweep = [result(sampling=Sampling(nfe=nfe, cfg=1)) for nfe in (4, 8)]
    assert set(metrics(*sweep, result("e2"))) == {"f5 nfe 4", "f5 nfe 8", "e2"}
