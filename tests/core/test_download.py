import io
import logging
import os
import random
import shutil
import socket
import subprocess
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from f5bench import testsets
from f5bench.core import InputError, download, store
from f5bench.core.download import transfer
from f5bench.core.settings.evaluation import TestSetSpec
from f5bench.metrics.asr import files as asr_files
from tests import stand_ins
from tests.support import write_tone

SEED = "datasets/someone/seed/resolve/main"
WHISPER = ("model.bin", "config.json", "tokenizer.json", "vocabulary.txt")


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(transfer, "_FIRST_BACKOFF", 0.005)
    monkeypatch.setattr(transfer, "_MAX_BACKOFF", 0.1)
    monkeypatch.setattr(transfer, "_PATIENCE_UNANSWERED", 1)


@pytest.fixture(autouse=True)
def hub_cache(tmp_path, monkeypatch):
    """Puts a file into an empty Hugging Face cache, in the layout of the hub library."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf"))

    def add(repository, revision, name, content):
        store.write(blob := tmp_path / "hf" / repository / "blobs" / store.fingerprint(content.hex()), content)
        (path := tmp_path / "hf" / repository / "snapshots" / revision / name).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.path.relpath(blob, path.parent))
        return path

    return add


@pytest.fixture
def said(caplog, monkeypatch):
    """The lines that are logged."""
    monkeypatch.setattr(logging.getLogger("f5bench"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("f5bench"), "propagate", False)
    caplog.set_level(logging.INFO, "f5bench")
    return caplog


@pytest.fixture
def seedtts(publish, hub, tmp_path):
    """Publishes `seedtts_zh`, with a prompt and a recording for each row."""

    def add(rows):
        tone = write_tone(tmp_path / "tone.wav", 0.3, 8000).read_bytes()
        store.write(hub / SEED / "zh/meta.lst", "\n".join(f"{n}|你好|prompt-wavs/{n}.wav|你好" for n in range(rows)))
        for kind in ("prompt-wavs", "wavs"):
            (hub / SEED / "zh" / kind).mkdir()
            for n in range(rows):
                (hub / SEED / "zh" / kind / f"{n}.wav").write_bytes(tone[:-2] + n.to_bytes(2))
        publish("seedtts_zh", repo="someone/seed", tree="zh")
        return hub / SEED / "zh"

    return add


def in_turn(*faults):
    left = list(faults)
    return lambda _: left.pop(0) if left else None


def content(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "model.bin").write_bytes(b"weights")
    return tmp_path / "model.bin"


def test_a_file_is_fetched_once(file, publish):
    served = publish("model", file) / file.name
    assert download.fetch_file("model").read_bytes() == b"weights"
    served.unlink()
    assert download.fetch_file("model").read_bytes() == b"weights"


def test_a_damaged_download_is_never_used_and_a_retry_completes(file, publish):
    served = publish("model", file) / file.name
    served.write_bytes(b"weigh")
    with pytest.raises(InputError, match="arrived damaged"):
        download.fetch_file("model")
    assert not download.is_cached("model")
    served.write_bytes(b"weights")
    assert download.fetch_file("model").read_bytes() == b"weights"


def test_a_missing_file_can_be_put_where_the_error_says(file, publish):
    (publish("model", file) / file.name).unlink()
    with pytest.raises(InputError) as error:
        download.fetch_file("model")
    place = download.folder("model") / file.name
    assert f"save it as {place}" in str(error.value)
    place.write_bytes(b"other weights")
    with pytest.raises(InputError, match="not the published file"):
        download.fetch_file("model")
    assert place.read_bytes() == b"other weights"
    place.write_bytes(b"weights")
    assert download.fetch_file("model") == place


@pytest.mark.parametrize("member", ["inside/file", "../../outside"])
def test_an_archive_unpacks_only_inside_its_folder(member, publish, tmp_path):
    with tarfile.open(tmp_path / "set.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo(member), io.BytesIO())
    url = f"{os.environ['HF_ENDPOINT']}/someone/set/resolve/main"
    publish("set", tmp_path / "set.tar", repo=None, url=url, unpack=True)
    if member == "inside/file":
        assert (download.fetch_file("set") / member).is_file()
    else:
        with pytest.raises(InputError, match="safely"):
            download.fetch_file("set")
        assert not list(tmp_path.rglob("outside"))


@pytest.mark.parametrize("fault", ["drop", "cut", (429, {}), (500, {}), (503, {})])
def test_a_passing_fault_is_outlasted(fault, file, publish, server):
    publish("model", file)
    server.fault = in_turn(fault, fault)
    assert download.fetch_file("model").read_bytes() == b"weights"
    ranges = [headers.get("Range") for _, headers in server.requests]
    assert ranges == ([None, "bytes=5-", "bytes=6-"] if fault == "cut" else [None] * 3)


def test_a_server_that_knows_no_ranges_gives_a_whole_file(file, publish, server):
    publish("model", file, files={file.name: None})
    server.fault = in_turn("cut", "whole")
    assert download.fetch_file("model").read_bytes() == b"weights"


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_refusal_is_not_tried_again(status, file, publish, server):
    publish("model", file)
    server.fault = in_turn((status, {}))
    with pytest.raises(InputError, match=f"answered {status}"):
        download.fetch_file("model")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("fault", "seconds"),
    [
        ((429, {"Retry-After": "120"}), 120),
        ((503, {"Retry-After": "120"}), 120),
        ((429, {"RateLimit": '"resolvers";r=0;t=299'}), 299),
        ((503, {"RateLimit": '"resolvers";r=2000;t=299'}), 0),
    ],
)
def test_the_wait_is_as_long_as_the_server_asks(fault, seconds, file, publish, server, monkeypatch):
    waits = []
    monkeypatch.setattr(transfer.Session, "_sleep", lambda _, seconds: waits.append(seconds))
    monkeypatch.setattr(transfer, "time", SimpleNamespace(monotonic=lambda: sum(waits)))
    publish("model", file)
    server.fault = in_turn(fault, "drop")
    download.fetch(["model"])
    assert waits == pytest.approx([seconds, 0], abs=0.1)


def test_a_host_that_stays_down_is_given_up_once(file, publish, server, monkeypatch):
    monkeypatch.setattr(transfer, "_PATIENCE", 0.2)
    publish("first", file), publish("second", file)
    server.fault = lambda _: (503, {})
    with pytest.raises(InputError) as error:
        download.fetch(["first", "second"])
    assert str(error.value).count("answered 503") == 2
    assert {path for path, _ in server.requests} == {"someone/first/resolve/main/model.bin"}


@pytest.mark.parametrize("left", [b"weig", b"weights", b"WEIG", b"weights and more"])
def test_what_a_killed_download_left_is_resumed_if_it_is_right(left, file, publish, server):
    publish("model", file)
    store.write(download.folder("model") / ".incoming" / file.name, left)
    assert download.fetch_file("model").read_bytes() == b"weights"
    afresh = [] if b"weights".startswith(left) else [None]
    assert [headers.get("Range") for _, headers in server.requests] == [f"bytes={len(left)}-", *afresh]


def test_a_file_whose_digest_is_in_doubt_is_held_to_the_hubs(file, publish):
    publish("model", file, unconfirmed=True, files={file.name: "0" * 64})
    store.write(download.folder("model") / ".incoming" / file.name, b"WEIG")
    assert download.fetch_file("model").read_bytes() == b"weights"


def test_the_token_stays_with_the_hub_across_a_redirect(file, publish, server, monkeypatch):
    publish("model", file)
    store.write(server.folder / "storage", b"weights")
    monkeypatch.setenv("HF_TOKEN", "secret")
    server.fault = in_turn((302, {"Location": f"http://localhost:{server.server_port}/storage"}))
    assert download.fetch_file("model").read_bytes() == b"weights"
    assert ["secret" in str(headers) for _, headers in server.requests] == [True, False]


def test_modelscope_gets_no_token_and_only_its_small_files_may_differ(file, publish, server, monkeypatch):
    store.write(config := file.with_name("config.json"), "{}")
    publish("model", file, config, modelscope="someone/other")
    copies = server.folder / "models/someone/other/resolve/master"
    store.write(copies / file.name, b"other weights"), store.write(copies / config.name, "{ }")
    monkeypatch.setenv("MODELSCOPE_ENDPOINT", f"http://localhost:{server.server_port}")
    monkeypatch.setenv("F5BENCH_HUB", "modelscope")
    monkeypatch.setenv("HF_TOKEN", "secret")
    with pytest.raises(InputError, match=r"model\.bin: it arrived damaged"):
        download.fetch_file("model")
    store.write(copies / file.name, b"weights")
    download.fetch(["model"])
    monkeypatch.delenv("F5BENCH_HUB")
    assert download.fetch_file("model").with_name(config.name).read_text() == "{ }"
    assert all(path.startswith("models/") and "secret" not in str(headers) for path, headers in server.requests)


def test_seaco_comes_from_modelscope_by_default():
    address = download.table()["seaco_paraformer"].address("model.pt")
    assert address.startswith("https://modelscope.cn/models/iic/speech_seaco_paraformer_large")


@pytest.mark.parametrize("one_disk", [True, False])
def test_any_revision_in_the_hugging_face_cache_serves_if_its_digest_matches(
    one_disk, file, publish, server, hub_cache, monkeypatch
):
    def across_disks(*_):
        raise OSError("Invalid cross-device link")

    if not one_disk:
        monkeypatch.setattr(Path, "hardlink_to", across_disks)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    publish("model", revision="pinned", files={file.name: store.digest(file), "config.json": None})
    hub_cache("models--someone--model", "a", file.name, b"other weights")
    hub_cache("models--someone--model", "a", "config.json", b"other settings")
    with pytest.raises(InputError, match=r"(?s)model.bin: HF_HUB_OFFLINE is set.*config.json: HF_HUB_OFFLINE"):
        download.fetch(["model"])
    copy = hub_cache("models--someone--model", "b", file.name, b"weights")
    hub_cache("models--someone--model", "b", "config.json", b"settings")
    assert download.is_cached("model")
    assert download.fetch_file("model").samefile(copy)
    assert (download.folder("model") / "config.json").read_bytes() == b"settings"
    assert not server.requests


def test_an_offline_hub_does_not_block_other_hosts(file, publish, server, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    publish("model", file, repo=None, url=f"http://localhost:{server.server_port}/someone/model/resolve/main")
    assert download.fetch_file("model").read_bytes() == b"weights"


def test_a_judge_in_the_hugging_face_cache_needs_no_request_once_it_is_whole(server, hub_cache):
    for name in WHISPER[1:]:
        hub_cache("models--someone--whisper", "a", name, b"{}")
    server.fault = in_turn((503, {}), "drop")
    with pytest.raises(InputError, match="cannot be had: the server answered 404"):
        asr_files.locate("someone/whisper")
    server.requests.clear()
    weights = hub_cache("models--someone--whisper", "a", WHISPER[0], b"weights")
    assert (asr_files.locate("someone/whisper").folder, server.requests) == (weights.parent, [])


def test_the_cost_is_said_first_and_a_full_disk_is_refused(file, publish, server, said, monkeypatch):
    publish("model", file, bytes=3 * 10**9), publish("archive", file, bytes=10**9, unpack=True)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4.5e9))
    with pytest.raises(InputError, match=r"need about 5\.0 GB .* 4\.5 GB are free"):
        download.fetch(["model", "archive"])
    assert not server.requests
    download.fetch(["model", "model"]), download.fetch(["model"])
    assert said.messages == [f"Downloading 1 file (about 3.0 GB) to {store.cache_folder()}"]
    assert download.is_cached("model")


def test_3000_files_arrive_whole_though_a_tenth_of_the_requests_fail(seedtts, server, said):
    served, chance = seedtts(1500), random.Random(0)
    faults = ["drop", "cut", (429, {"Retry-After": "0"}), (503, {})]
    server.fault = lambda _: chance.choice(faults) if chance.random() < 0.1 else None
    assert all(case.recording for case in testsets.listed("seedtts_zh", None, None, recordings=True).cases)
    assert content(download.folder("seedtts_zh") / "zh") == content(served)
    assert 3200 < len(server.requests) < 3500
    assert said.messages[-1].startswith("Downloading 3000 files (about 14.5 MB)")


def test_only_the_files_that_are_needed_are_fetched(seedtts, server, cli):
    def requested():
        paths = [path.removeprefix(f"{SEED}/zh/") for path, _ in server.requests if not path.startswith("api/")]
        server.requests.clear()
        return sorted(paths)

    seedtts(60)
    assert (len(testsets.listed("seedtts_zh", None).cases), requested()) == (60, ["meta.lst"])
    cli("prepare", "--testset", "seedtts_zh", "--limit", 20)
    assert len(server.requests) == 20
    assert requested() == sorted(f"prompt-wavs/{n}.wav" for n in range(20))
    store.write(by_hand := download.folder("seedtts_zh") / "zh/wavs/0.wav", b"by hand")
    assert all(case.recording for case in testsets.load(TestSetSpec("seedtts_zh", limit=20), recordings=True).cases)
    assert requested() == sorted(f"wavs/{n}.wav" for n in range(1, 20))
    assert by_hand.read_bytes() == b"by hand"


def test_a_recording_is_absent_only_if_the_data_set_lacks_it(seedtts, server):
    (seedtts(3) / "wavs/2.wav").unlink()
    server.fault = lambda path: (403, {}) if path.endswith("/wavs/1.wav") else None
    with pytest.raises(InputError, match=r"and save it as .*zh/wavs/1\.wav"):
        testsets.load(TestSetSpec("seedtts_zh"), recordings=True)
    server.fault = in_turn()
    for requests in (1, 0):
        server.requests.clear()
        cases = testsets.load(TestSetSpec("seedtts_zh"), recordings=True).cases
        assert ([bool(case.recording) for case in cases], len(server.requests)) == ([True, True, False], requests)


@pytest.mark.parametrize("place", ["own cache", "hub cache"])
def test_a_whole_folder_without_an_index_needs_no_request(place, seedtts, publish, server, hub_cache):
    served = seedtts(3)
    publish("seedtts_zh", repo="someone/seed", tree="zh", revision="pinned")
    for path, held in content(served).items():
        if place == "own cache":
            store.write(download.folder("seedtts_zh") / "zh" / path, held)
        else:
            hub_cache("datasets--someone--seed", "pinned", f"zh/{path}", held)
    download.fetch(["seedtts_zh"])
    assert all(case.recording for case in testsets.load(TestSetSpec("seedtts_zh"), recordings=True).cases)
    assert not server.requests


@pytest.mark.parametrize(("rows", "named"), [(2, ["zh/prompt-wavs/0.wav", "zh/prompt-wavs/1.wav"]), (51, ["zh"])])
def test_with_no_hub_a_sets_missing_files_are_named(rows, named, seedtts, monkeypatch):
    store.write(download.folder("seedtts_zh") / "zh/meta.lst", (seedtts(rows) / "meta.lst").read_bytes())
    monkeypatch.setattr(transfer, "_PATIENCE_UNANSWERED", 0.05)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{unanswered.getsockname()[1]}")
        with pytest.raises(InputError) as error:
            testsets.load(TestSetSpec("seedtts_zh"))
    places = [line.partition("save it as ")[2] for line in str(error.value).splitlines() if "save it as" in line]
    assert places == [str(download.folder("seedtts_zh") / path) for path in named]


def test_librispeech_pcs_list_alone_needs_no_audio(publish, server, tmp_path):
    store.write(tmp_path / "pairs.lst", "1-2-0\t3\tA boat.\t1-2-1\t4\tTwo boats.")
    publish("librispeech_pc", tmp_path / "pairs.lst")
    assert ([case.id for case in testsets.listed("librispeech_pc", None).cases], len(server.requests)) == (["1-2-1"], 1)


READ_ONLY = """
from f5bench.core import download
from f5bench import testsets
from f5bench.core import InputError
from f5bench.metrics.asr import files as asr_files

download.fetch(["model", "archive", "seedtts_zh"])
assert testsets.listed("seedtts_zh", None, None, recordings=True).cases[0].recording
assert asr_files.locate("whisper").folder.parent.name == "whisper"
try:
    download.fetch(["lacking"])
except InputError as error:
    print(error)
"""


def test_a_filled_cache_may_be_read_only(file, publish, seedtts, server, tmp_path, monkeypatch):
    # Root may write anywhere, unless it gives up that right.
    unprivileged = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    if unprivileged and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to be kept from writing")
    seedtts(2)
    store.write(tmp_path / "corpus/clip", "audio")
    publish("archive", Path(shutil.make_archive(tmp_path / "set", "tar", tmp_path / "corpus")), unpack=True)
    publish("model", file), publish("lacking", file)
    names = ("model.safetensors", "config.json", "tokenizer.json", "preprocessor_config.json")
    publish("whisper", *(stand_ins.saved({}, tmp_path / name) for name in names))
    monkeypatch.setattr(asr_files, "_convert", lambda _, target: store.write(target / "model.bin", b"converted"))
    download.fetch(["model", "archive"]), asr_files.locate("whisper")
    testsets.load(TestSetSpec("seedtts_zh"), recordings=True)
    server.requests.clear()
    subprocess.run(["chmod", "-R", "a-w", store.cache_folder()], check=True)
    done = subprocess.run([*unprivileged, sys.executable, "-c", READ_ONLY], capture_output=True, text=True)
    subprocess.run(["chmod", "-R", "u+w", store.cache_folder()], check=True)
    assert "the cache cannot be written to" in done.stdout, done.stderr
    assert not server.requests
