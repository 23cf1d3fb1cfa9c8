import io
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import requests
from faster_whisper import decode_audio

from f5bench import Speaker
from f5bench.inference import encoding, server


@pytest.fixture(scope="module")
def speaker(nano):
    return Speaker(nano, nfe=1)


@pytest.fixture(scope="module")
def client(speaker):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        running = server.build(speaker, "127.0.0.1")
        thread = threading.Thread(target=running.run, args=([listening],))
        thread.start()
        yield openai.OpenAI(base_url=f"http://127.0.0.1:{listening.getsockname()[1]}/v1", api_key="none", max_retries=0)
        running.should_exit = True
        thread.join()


def fetch(client, text, voice="john", **options):
    return client.audio.speech.create(model="tts-1", voice=voice, input=text, **options).content


def test_every_format_holds_the_speech(client, speaker):
    expected = np.concatenate([part.samples for part in speaker.stream("One. Two.", "john")]).clip(-1, 1)
    assert len(fetch(client, "One. Two.", response_format="pcm")) / 48_000 == pytest.approx(
        len(expected) / 16_000, abs=0.01
    )
    for name in set(encoding.FORMATS) - {"pcm"}:
        found = decode_audio(io.BytesIO(fetch(client, "One. Two.", response_format=name)))
        assert len(found) == pytest.approx(len(expected), abs=2000)
        if name in ("wav", "flac"):
            assert np.corrcoef(found[:8000], expected[:8000])[0, 1] > 0.9


def test_openais_voice_names_and_forms_are_taken(client):
    first, john = (fetch(client, "Hello.", voice, response_format="pcm") for voice in ("ljspeech", "john"))
    assert fetch(client, "Hello.", "alloy", response_format="pcm") == first != john
    assert fetch(client, "Hello.", {"id": "john"}, response_format="pcm") == john
    assert server.SpeechRequest(input="Hello.", voice="nova").voice_among(["main", "nova"]) == "nova"


def test_eight_clients_each_get_their_own_audio(client):
    texts = [f"Number {word}. Yes." for word in range(8)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda text: fetch(client, text, response_format="pcm"), texts))
    assert together == [fetch(client, text, response_format="pcm") for text in texts]
    assert len(set(together)) == 8


def test_audio_comes_before_the_end_and_work_stops_when_the_client_leaves(client, speaker, monkeypatch):
    made, left, render = [], threading.Event(), speaker.system.render

    def held(items, sampling):
        made.extend(items)
        assert len(made) == 1 or left.wait(60)
        return render(items, sampling)

    monkeypatch.setattr(speaker.system, "render", held)
    text = "This is one of a great many sentences, and all of them are rather long. " * 40
    with client.audio.speech.with_streaming_response.create(model="any", voice="john", input=text) as response:
        assert next(response.iter_bytes())
    left.set()
    for _ in range(3):  # each waits its turn behind whatever the first request still does
        fetch(client, "Done.")
    assert len(made) - 3 <= 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"text": " "}, "no word"),
        ({"text": "a" * 4097}, "limit is 4096"),
        ({"text": "a" * 100_000}, "too large"),
        ({"voice": "../voice.wav"}, "choose from ljspeech"),
        ({"voice": {"id": "nobody"}}, "choose from ljspeech"),
        ({"voice": {"name": "john"}}, "voice"),
        ({"response_format": "ogg"}, "choose from mp3"),
        ({"speed": 9}, "speed must be"),
    ],
)
def test_a_bad_request_gets_one_error(options, cause, client):
    with pytest.raises(openai.BadRequestError, match=cause):
        fetch(client, **{"text": "Hello."} | options)


@pytest.mark.parametrize("field", ["input", "voice", "response_format", "speed", "\ud83d"])
def test_half_an_emoji_gets_one_error(field, client):
    response = requests.post(f"{client.base_url}audio/speech", json={"input": "Hi."} | {field: "Hi \ud83d"})
    assert response.status_code == 400
    assert "\\ud83d" in response.json()["error"]["message"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_clients_that_leave_or_stall_cause_no_traceback_and_do_not_keep_the_server(stop, nano):
    command = [sys.executable, "-m", "f5bench", "serve", "--model", nano, "--nfe", "1", "--port", "0"]
    unfinished = (
        b"POST /v1/audio/speech HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        b"Content-Length: 99\r\nExpect: 100-continue\r\n\r\n"
    )
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            serving = next(line for line in process.stderr if line.startswith("Serving"))
            address = "127.0.0.1", int(re.search(r":(\d+)/v1", serving)[1])
            with socket.create_connection(address, 60) as stalled, socket.create_connection(address, 60) as leaving:
                for connection in (stalled, leaving):
                    connection.sendall(unfinished)
                    assert b"100 Continue" in connection.recv(99)  # the server is waiting for the body
                leaving.close()
                assert "client left" in process.stderr.readline()
                process.send_signal(stop)
                assert "Traceback" not in process.communicate(timeout=30)[1]
        finally:
            process.kill()


def test_another_sites_page_is_refused(client):
    address = f"{client.base_url}audio/speech"
    assert requests.post(address, data='{"input": "Hi."}', headers={"Content-Type": "text/plain"}).status_code == 400
    assert requests.post(address, json={"input": "Hi."}, headers={"Host": "site.example"}).status_code == 400
    assert requests.post(address, json={"input": "Hi."}).status_code == 200
