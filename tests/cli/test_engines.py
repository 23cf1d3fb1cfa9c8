import json
import logging
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import f5bench
from f5bench.core import Audio, audio
from f5bench.core.settings.systems import SystemSpec
from f5bench.systems import command, endpoint, external
from f5bench.testsets import recipes

TONE = audio.encode_wav(Audio(0.3 * np.sin(np.arange(16_000, dtype=np.float32) / 9), 16_000))
EVAL = ["eval", "--testset", "mini", "--limit", "4", "--metrics", "sim", "--out", "out"]
SCRIPT = """
printf '%s\\n' "$1" >> calls
echo chatter
if [ -e "fail-$1" ]; then echo out of luck >&2; exit 3; fi
if [ -e "hang-$1" ]; then sleep 600 & echo $! > child; wait; fi
cat > "said-$1"
cp tone.wav "$2"
"""
SAY = "sh say.sh {id} {out}"
CLASS = """
import numpy as np, f5bench
print("loading")
class Hum:
    name, identity = "hum", {}
    def speak(self, cases, sampling):
        print("speaking")
        return [f5bench.Audio(0.3 * np.sin(np.arange(16000, dtype="f") / 9), 16000) for _ in cases]
"""


@pytest.fixture
def cases(cli):
    Path("tone.wav").write_bytes(TONE)
    Path("say.sh").write_text(SCRIPT)
    return recipes.mini(None).cases[:4]


def calls():
    found = Path("calls").read_text().split() if Path("calls").exists() else []
    Path("calls").unlink(missing_ok=True)
    return found


def stored_text():
    return b"".join(file.read_bytes() for file in Path("out").rglob("*") if file.is_file()).decode("latin-1")


class Speech(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(asked | {"path": self.path, "key": self.headers["Authorization"]})
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(TONE[:44] if status == 200 else f"not for {self.headers['Authorization']}".encode())
        if status == 200:
            time.sleep(0.05)
            self.wfile.write(TONE[44:])

    def log_message(self, *_):
        pass


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setattr(endpoint, "BACKOFF", (0, 0))
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Speech) as running:
        running.requests, running.statuses, running.url = [], [], f"http://127.0.0.1:{running.server_port}/v1"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


def test_a_command_is_warmed_timed_and_resumed_until_its_script_changes(cli, cases):
    [row] = cli.json(*EVAL, "--command", SAY)
    assert (row["system"], row.get("nfe"), len(calls())) == ("say", None, 5) and row["rtf"] > 0
    assert Path(f"said-{cases[0].id}").read_text() == cases[0].text.strip()
    assert "RTF includes start-up" in Path("out/leaderboard.md").read_text()
    assert cli.json(*EVAL, "--command", SAY) == [row] and not calls()
    Path("say.sh").write_text(SCRIPT + "\n")
    cli(*EVAL, "--command", SAY)
    assert len(calls()) == 5


def test_a_command_that_fails_or_hangs_costs_one_clip(cli, cases):
    failing, hanging, *_ = (case.id for case in sorted(cases, key=lambda case: len(case.text)))
    markers = [Path(f"fail-{failing}"), Path(f"hang-{hanging}")]
    for marker in markers:
        marker.touch()
    words = [*EVAL, "--command", SAY, "--command", "cp tone.wav {out}", "--timeout", "1"]
    error = cli.error(*words)
    assert f"{failing}: the command ended with status 3: chatter out of luck" in error
    assert f"{hanging}: the command was stopped at its time limit of 1 s" in error
    assert [len(list(Path("out/audio", name).rglob("*.wav"))) for name in ("say", "cp")] == [2, 4]
    child = int(Path("child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE
    calls()
    cli(*words, "--allow-missing")
    assert calls() == [failing, hanging]
    for marker in markers:
        marker.unlink()
    cli(*words)
    assert set(calls()) == {failing, hanging}


@given(st.text())
def test_a_text_stays_one_argument_and_is_never_an_option(text):
    for said in (text, f"-{text}", f"{{out}}'{text}"):
        found = command.filled(["tts", "{text}", "--say={text}", "{{out}}", '{"a": 1}', "--", "{text}"], {"text": said})
        assert found[1] in (said, f" {said}") and not found[1].startswith("-")
        assert found[2:] == [f"--say={said}", "{out}", '{"a": 1}', "--", said]


def test_a_command_is_told_the_language_and_its_clips_depend_on_it(cli, cases):
    Path("list.lst").write_text("one|Hello there.\n")
    for lang in ("en", "zh"):
        cli("synth", "--testset", "list.lst", "--lang", lang, "--command", "sh say.sh {lang} {out}", "--out", "out")
        assert calls() == [lang, lang]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--command", "cp {txt} {out}"], "unknown placeholder '{txt}'"),
        (["--command", "no-such-tts {text} {out}"], "'no-such-tts' is not on the PATH"),
        (["--command", ""], "needs {out}"),
        (["--command", "cp '{out}"], "No closing quotation"),
        (["--command", "echo {text} > {out}"], "without a shell"),
        (["--command", "env bash -ec 'echo {text} {out}'"], "would be run as code"),
        (["--command", "bash -o pipefail -c 'echo {text} {out}'"], "would be run as code"),
        (["--command", SAY, "--name", "a", "--name", "b"], "2 for 1"),
        (["--command", SAY, "--name", "f5_nano", "--model", "f5_nano"], "a name of its own"),
        (["--command", SAY, "--voice", "alloy"], "--voice once for each --endpoint"),
        (["--endpoint", "127.0.0.1:8000"], "starts with http://"),
        (["--model", "no_such_module:Engine"], "No module named 'no_such_module'"),
    ],
)
def test_a_mistake_is_refused_before_any_work(words, cause, cli):
    assert cause in cli.error(*EVAL, *words)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("line", "cause"), [("true {out}", "without writing {out}"), ("cp say.sh {out}", "file cannot be read as audio")]
)
def test_a_command_that_never_works_is_found_by_the_trials(line, cause, cli, cases):
    error = cli.error(*EVAL, "--command", line, "--allow-missing")
    assert "every case that was tried failed" in error and cause in error


def test_an_endpoint_gets_voices_and_its_retries_are_not_timed(cli, cases, api, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-another-host")
    monkeypatch.setattr(endpoint, "BACKOFF", (0.5, 0.5))
    api.statuses += [200, 429, 503]
    words = [*EVAL, "--endpoint", api.url, "--endpoint-model", "big", "--voice", f"nova,{cases[0].speaker}=onyx"]
    [row] = cli.json(*words)
    assert row["system"] == "big" and len(api.requests) == 7
    assert {(one["path"], one["key"], one["model"]) for one in api.requests} == {("/v1/audio/speech", None, "big")}
    voices = {case.text.strip(): "onyx" if case.speaker == cases[0].speaker else "nova" for case in cases}
    assert {one["input"]: one["voice"] for one in api.requests} == voices
    [listing] = Path("out/audio/big").rglob("clips.jsonl")
    retried = json.loads(listing.read_text().splitlines()[0])["value"]
    assert 0.05 <= retried["first_audio"] <= retried["elapsed"] < 1  # the header is not audio; the waits took 1 s
    assert row["first_audio_seconds"] >= 0.05
    assert cli.json(*words) == [row] and len(api.requests) == 7


def test_no_secret_is_stored_or_shown(cli, cases, api, monkeypatch, caplog):
    monkeypatch.setenv("MY_KEY", "s3cret-key\n")
    caplog.set_level(logging.DEBUG, "httpx2")
    with_password = api.url.replace("//", "//me:s3cret@") + "?api-version=2&api_key=s3cret-query"
    words = ["--endpoint", api.url, "--api-key-env", "MY_KEY", "--endpoint", with_password, "--api-key-env", ""]
    api.statuses += [200, 200, 401, 200, 200, 200, 401]
    shown = cli(*EVAL, *words, "--allow-missing")
    assert {one["key"] for one in api.requests} == {"Bearer s3cret-key", "Basic bWU6czNjcmV0"}
    assert all(f"401 Unauthorized not for {scheme} ***" in stored_text() for scheme in ("Bearer", "Basic"))
    assert "s3cret" not in stored_text() + shown.out + shown.err + caplog.text
    assert "once for each --endpoint" in cli.error(*EVAL, *words[:-2])
    assert "s3cret" not in cli.error(*EVAL, "--endpoint", api.url, "--api-key-env", "s3cret")


def test_the_default_key_goes_only_where_openais_client_sends_it(api, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-1")
    assert endpoint.api_key(SystemSpec(endpoint=api.url)) == ""
    monkeypatch.setenv("OPENAI_BASE_URL", api.url)
    assert endpoint.api_key(SystemSpec(endpoint=api.url)) == "sk-1"
    assert endpoint.api_key(SystemSpec(endpoint=api.url.replace("http", "https"))) == ""
    assert (
        external.without_credentials("http://a:b@c@host/v1?token=t&lang_code=a") == "http://host/v1?token=&lang_code=a"
    )


def test_a_redirect_a_large_response_and_a_slow_or_dead_server_are_failures(cli, cases, api, monkeypatch):
    api.statuses += [307] * 4
    assert "answered 307" in cli.error(*EVAL, "--endpoint", api.url) and len(api.requests) == 4
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        words = [*EVAL, "--endpoint", f"http://127.0.0.1:{own.getsockname()[1]}", "--timeout", "0.1"]
        assert "no answer from" in cli.error(*words)
        own.listen()
        assert "time limit of 0.1 s" in cli.error(*words)
    monkeypatch.setattr(endpoint, "MAX_BYTES", 1000)
    assert "larger than the limit" in cli.error(*EVAL, "--endpoint", api.url)


def test_names_follow_the_order_of_the_engines(cli, cases, api, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("hum_engine.py").write_text(CLASS)
    words = ["--endpoint", api.url, "--name", "web", "--model", "hum_engine:Hum", "--name", "own"]
    rows = cli.json(*EVAL, *words, "--model", "ground-truth", "--command", SAY, "--name", "a, b")
    assert {row["system"]: bool(row.get("first_audio_seconds")) for row in rows} == {
        **dict.fromkeys(["own", "a, b", "ground-truth"], False),
        "web": True,
    }
    assert "a, b: The program" in Path("out/leaderboard.md").read_text()
    options = {"limit": 4, "metrics": "sim", "out": "out"}
    table = f5bench.evaluate("mini", endpoint=api.url, command=f"{SAY} a,b", name=["web", "sh"], **options)
    assert table.set_index("system").first_audio_seconds.notna().to_dict() == {"web": True, "sh": False}


def test_a_class_keeps_its_name_and_is_not_reused_after_its_code_changes(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    for code, speaks in ((CLASS, True), (CLASS, False), (CLASS.replace("/ 9", "/ 19"), True)):
        sys.modules.pop("changing_engine", None)
        Path("changing_engine.py").write_text(code)
        shown = cli(*EVAL, "--model", "changing_engine:Hum", "--json")
        assert json.loads(shown.out)[0]["system"] == "hum" and ("speaking" in shown.err) == speaks
