import io
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import requests
import uvicorn
from faster_whisper import decode_audio

from f5bench import Speaker
from f5bench.speak import encoding, server


@pytest.fixture(scope="module")
def speaker(nano):
    return Speaker(nano, nfe=1)


@pytest.fixture(scope="module")
def client(speaker):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        running = uvicorn.Server(uvicorn.Config(server.build(speaker, "127.0.0.1"), log_level="warning"))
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
        ({"response_format": "ogg"}, "choose from mp3"),
        ({"speed": 9}, "speed must be"),
    ],
)
def test_a_bad_request_gets_one_error(options, cause, client):
    with pytest.raises(openai.BadRequestError, match=cause):
        fetch(client, **{"text": "Hello."} | options)


def test_another_sites_page_is_refused(client):
    address = f"{client.base_url}audio/speech"
    assert requests.post(address, data='{"input": "Hi."}', headers={"Content-Type": "text/plain"}).status_code == 400
    assert requests.post(address, json={"input": "Hi."}, headers={"Host": "site.example"}).status_code == 400
    assert requests.post(address, json={"input": "Hi."}).status_code == 200
