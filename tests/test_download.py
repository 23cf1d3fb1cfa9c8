import io
import os
import tarfile

import pytest

from f5bench import download
from f5bench.core import InputError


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
