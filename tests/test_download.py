import io
import os
import tarfile

import pytest

from f5bench import download, store
from f5bench.core import InputError
from tests import stand_ins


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


def test_a_cut_off_download_is_never_used_and_a_retry_completes(file, publish, server):
    publish("model", file)
    server.cut = lambda path: True
    with pytest.raises(InputError, match="cannot be had"):
        download.fetch_file("model")
    assert not download.is_cached("model")
    assert download.fetch_file("model").read_bytes() == b"weights"


@pytest.mark.parametrize("left", [b"weig", b"weights", b"WEIG", b"weights and more"])
def test_what_a_killed_download_left_is_resumed_if_it_is_right(left, file, publish, server):
    publish("model", file)
    store.write(download.folder("model") / ".incoming" / file.name, left)
    if not b"weights".startswith(left):
        with pytest.raises(InputError, match="arrived damaged"):
            download.fetch_file("model")
    assert download.fetch_file("model").read_bytes() == b"weights"
    assert server.requests[0][1]["Range"] == f"bytes={len(left)}-"


def test_a_folder_counts_only_when_it_is_whole(publish, server):
    stand_ins.seedtts_folder(server.folder / "datasets/someone/seed/resolve/main", "en")
    publish("set", repo="someone/seed", tree="en")
    server.cut = lambda path: path.endswith("b.wav")
    with pytest.raises(InputError, match="cannot be had"):
        download.fetch_file("set")
    assert not download.is_cached("set")
    server.requests.clear()
    assert len([file for file in download.fetch_file("set").rglob("*") if file.is_file()]) == 4
    assert [path.rpartition("/")[2] for path, _ in server.requests] == ["seed", "b.wav"]


def test_modelscope_can_be_the_source_and_gets_no_token(file, publish, server, monkeypatch):
    publish("model", file, modelscope="someone/other")
    store.write(server.folder / "models/someone/other/resolve/master" / file.name, b"weights")
    monkeypatch.setenv("MODELSCOPE_ENDPOINT", f"http://localhost:{server.server_port}")
    monkeypatch.setenv("F5BENCH_HUB", "modelscope")
    monkeypatch.setenv("HF_TOKEN", "secret")
    assert download.fetch_file("model").read_bytes() == b"weights"
    [(path, headers)] = server.requests
    assert path.startswith("models/")
    assert "secret" not in str(headers)


def test_a_file_whose_digest_is_in_doubt_is_held_to_the_hubs(file, publish):
    publish("model", file, unconfirmed=True, files={file.name: "0" * 64})
    store.write(download.folder("model") / ".incoming" / file.name, b"WEIG")
    with pytest.raises(InputError, match="arrived damaged"):
        download.fetch_file("model")
    assert download.fetch_file("model").read_bytes() == b"weights"
