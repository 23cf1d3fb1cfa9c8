import re
import socket
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from f5bench import Speaker
from f5bench.core.settings.judges import Judges
from tests.support import MINI


def test_the_page_makes_and_plays_a_clip_edits_and_fine_tunes(whisper, page, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_ANALYTICS_ENABLED", "False")
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "gradio"))
    monkeypatch.chdir(tmp_path)
    pytest.importorskip("gradio")
    from f5bench.inference.page import launch

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    served = launch(["f5_nano"], Speaker, Judges(asr=str(whisper)), "en", "cpu", "127.0.0.1", port)
    hosts, patient = set(), {"timeout": 120_000}
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    try:
        page.goto(served.local_url)
        page.get_by_role("button", name="Sampler").click()
        page.get_by_label("number input for Steps").fill("4")
        page.get_by_role("button", name="Say it").click()
        scores = page.get_by_label("Scores of this clip").first
        expect(scores).to_have_value(re.compile(r"morning.*WER .*SIM .*RTF", re.DOTALL), **patient)
        expect(page.locator("time#duration").first).not_to_have_text("0:00", timeout=30_000)
        page.get_by_role("button", name="Play", exact=True).click()
        expect(page.locator("time#time").first).not_to_have_text("0:00", timeout=30_000)
        page.screenshot(path=tmp_path / "compare.png", full_page=True)

        page.get_by_role("tab", name="Edit").click()
        page.get_by_role("tabpanel").filter(has_text="Edit it").locator("input[type=file]").set_input_files(
            MINI / "ljspeech-0.flac"
        )
        page.get_by_label("What it says now").fill("The old man sat by the fire and told us a story about the sea.")
        page.get_by_label("What it should say").fill("The old man sat by the door and told us a story about the sea.")
        page.get_by_role("button", name="Play", exact=True).wait_for()
        page.get_by_role("button", name="Edit it").click()
        expect(page.get_by_label("Replaced")).to_have_value(re.compile(r"\d to \d"), **patient)

        page.get_by_role("tab", name="Fine-tune").click()
        page.get_by_label("Updates").fill("2")
        page.get_by_role("button", name="Start", exact=True).click()
        expect(page.get_by_label("Status")).to_have_value(re.compile("Finished"), **patient)
        page.screenshot(path=tmp_path / "tune.png", full_page=True)
    finally:
        page.close()
        served.close()
    assert (tmp_path / "models/my-voice/update_00000002.safetensors").is_file()
    assert hosts <= {"127.0.0.1", None}
