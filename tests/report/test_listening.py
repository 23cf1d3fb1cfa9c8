import shutil
from pathlib import Path

from f5bench import report, testsets
from f5bench.results import stored
from tests.results.made_up import ERRORS, JUDGES, TEXT, with_scores

CASES = testsets.mini(None).cases[:3]
MARKUP = "<img src=x onerror=alert(1)>"


def test_the_page_sorts_filters_and_plays_from_a_moved_folder(cli, nano, page):
    models = ("--model", "resynthesis", "--model", nano)
    cli("eval", "--testset", "mini", "--limit", 3, "--metrics", "sim", *models, "--nfe", 1, "--out", "the out#1")
    scored = stored.load(Path("the out#1"))
    for result in scored:
        result.judges["wer"] = JUDGES["wer"]
        for at, errors in enumerate([ERRORS[0], ERRORS[0], ERRORS[1]]):
            result.rows[at] = with_scores(result.rows[at], **errors)._replace(text=TEXT if at else f"{TEXT} {MARKUP}")
    scored[0].rows[1] = scored[0].rows[1]._replace(audio=None, digest=None, failure="missing")
    report.write(scored, Path("the out#1"), Path("the out#1"), None)
    shutil.move("the out#1", "moved")
    page.goto(Path("moved/listen.html").absolute().as_uri())

    def ids():
        return page.locator("tbody .id").all_inner_texts()

    assert page.locator("thead th").all_inner_texts() == ["Text", "Prompt", "Recording", "resynthesis", "nano nfe 1"]
    assert ids() == [row.id for row in sorted(scored[1].rows, key=lambda row: row.scores["sim"])]
    assert page.locator("td", has_text="missing").count() == 1
    page.select_option("#sort", label="WER %, worst first")
    assert ids()[0] == CASES[2].id
    assert (page.locator("tbody del").first.inner_text(), page.locator("tbody ins").first.inner_text()) == (
        "fox",
        "box",
    )
    page.check("#errors")
    assert ids() == [CASES[2].id]
    page.uncheck("#errors")
    page.fill("#filter", "ONERROR")
    assert ids() == [CASES[0].id]
    assert MARKUP in page.inner_text("tbody th")
    for button in page.locator(".play").all():
        button.click()
        page.wait_for_function("player.currentTime > 0 && !player.paused")
    assert page.evaluate("player.src").endswith(f"/{CASES[0].id}.wav")
