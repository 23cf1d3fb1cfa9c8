import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from f5bench import report
from f5bench.core import InputError, Sampling, store
from f5bench.report import exports, paper
from f5bench.results import leaderboard
from tests.results.made_up import judged_by, result, with_failures

SEED_TTS = {"name": "seedtts_en", "digest": "1"}
PART = {"name": "seedtts_zh", "digest": "2", "complete": False}
NAME = r"[a]_b & 5% \input{x} $#~^ <é> | **c** --d"


def written(folder, *scored, with_published=False):
    """The header, the cells by system and the remarks of table.md."""
    paper.write(leaderboard.boards(scored), folder, with_published=with_published)
    _, table, remarks = (folder / "table.md").read_text().split("\n\n")
    header, _, *body = (line[2:-2].split(" | ") for line in table.splitlines())
    return header[1:], {line[0]: line[1:] for line in body}, remarks


def test_the_best_and_its_ties_are_bold_and_references_are_not(tmp_path):
    truth = result("truth", slips=0, sim=0.9, kind="ground-truth")
    scored = [result("a"), result("twin"), result("bad", slips=0.9, sim=0.7), truth, result("a", testset=SEED_TTS)]
    header, rows, _ = written(tmp_path, *scored)
    assert header == [
        f"{name} {metric}" for name in ("librispeech_pc", "seedtts_en") for metric in ("WER % ↓", "SIM ↑")
    ]
    bold = {name: [cell.startswith("**") for cell in cells] for name, cells in rows.items()}
    assert bold.pop("a (nfe 32)") == bold.pop("twin (nfe 32)") == [True, False, False, False]
    assert bold == {"truth": [False] * 4, "bad (nfe 32)": [False, True, False, False]}
    assert rows["a (nfe 32)"][2] == f"{scored[-1].summary.intervals['wer'].mean:.2f}"
    assert rows["truth"][2:] == ["\N{EN DASH}"] * 2


def test_subsets_failures_other_judges_and_other_weights_are_marked(tmp_path):
    other = judged_by(result("b"), "sim", name="small", note="It is small.")
    header, rows, remarks = written(
        tmp_path, with_failures(result("a"), "lost"), other, result("b", testset=PART, update=1)
    )
    assert header[1::2] == [
        "librispeech_pc (1) SIM<sup>a</sup> ↑",
        "librispeech_pc (2) SIM<sup>b</sup> ↑",
        "seedtts_zh<sup>§</sup> SIM<sup>a</sup> ↑",
    ]
    assert list(rows) == ["a (nfe 32)", "b (nfe 32)<sup>‡</sup>"]
    assert all(cell.endswith("<sup>†</sup>") for cell in rows["a (nfe 32)"][:2])
    for part in ("seedtts_zh (200 cases)", "(1 of 200)", "<sup>b</sup>SIM: small.", "It is small."):
        assert part in remarks


def test_published_figures_need_the_papers_list_and_judge(tmp_path):
    scored = [result(), judged_by(result(testset=SEED_TTS), "wer", name="tiny"), result(testset=PART)]
    assert len(written(tmp_path, *scored)[1]) == 1
    _, rows, remarks = written(tmp_path, *scored, with_published=True)
    assert "|".join(rows["F5TTS_Base (nfe 32), published"]).replace("\N{EN DASH}", "") == "2.42|0.66||0.67||"
    assert "No published figure has the list and the judges of seedtts_zh." in remarks
    ablation = result(published="F5TTS_Base", sampling=Sampling(sway=-0.8))
    assert len(written(tmp_path, ablation, with_published=True)[1]) == len(rows) + 1


def test_names_stay_text_in_markdown(tmp_path):
    written(tmp_path, result(NAME, kind="python", cases=4))
    page = MarkdownIt().enable("table").render((tmp_path / "table.md").read_text())
    assert f"{MarkdownIt().utils.escapeHtml(NAME)}</td>" in page


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_both_tables_compile(tmp_path):
    scored = [
        result(name, cases=20, testset=one) for name in ("a", NAME) for one in ({}, SEED_TTS, PART | {"name": NAME})
    ]
    boards = leaderboard.boards([with_failures(scored[0], "lost\x1b"), *scored[1:]])
    paper.write(boards, tmp_path, with_published=True)
    exports.write_tables(boards, tmp_path)
    (tmp_path / "main.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
        r"\begin{document}x\input{table}\input{leaderboard}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "-draftmode", "main.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout
    assert not re.search("Overfull|Missing character", done.stdout)
    assert "tab:results" in (tmp_path / "main.aux").read_text()


@pytest.mark.parametrize("name", ["table.md", "table.tex", "breakdown.csv"])
def test_a_users_table_is_kept_even_in_a_folder_of_the_first_release(name, tmp_path):
    store.write_json(tmp_path / "leaderboard.json", {"rows": []})
    report.check_writable(tmp_path)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        report.check_writable(tmp_path)
