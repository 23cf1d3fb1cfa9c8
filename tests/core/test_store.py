import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from f5bench.core import InputError, store


@given(cut=st.integers(0, 150))
def test_records_survive_a_cut_anywhere(cut, tmp_path):
    path = tmp_path / f"{cut}.jsonl"
    path.unlink(missing_ok=True)
    wanted = {key: {"text": f"é\u2028{key}"} for key in "abc"}
    store.Records(path).add(wanted.items())
    os.truncate(path, cut)
    resumed = store.Records(path)
    resumed.add([(key, value) for key, value in wanted.items() if key not in resumed])
    assert {key: store.Records(path)[key] for key in wanted} == wanted


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "new").write_text('{"format": 2}')
    for read in (store.Records, store.read_json):
        with pytest.raises(InputError, match="upgrade"):
            read(tmp_path / "new")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    store.write(tmp_path / "file", "old")
    with pytest.raises(OSError, match="full"), store.replacing(tmp_path / "file") as partial:
        partial.write_text("ne")
        raise OSError("the disk is full")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("file", "old")]


def test_a_large_file_is_read_again_though_its_size_and_time_are_unchanged(tmp_path):
    path = tmp_path / "weights"
    path.write_bytes(bytes(33 << 20))
    before, status = store.digest(path), path.stat()
    with path.open("r+b") as file:
        file.write(b"1")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert store.digest(path) != before


def test_one_command_at_a_time_in_a_folder(tmp_path):
    with store.locked(tmp_path), pytest.raises(InputError, match="another f5bench command"), store.locked(tmp_path):
        pass


@given(st.text(), st.text())
def test_slugs_are_safe_and_distinct(one, other):
    assert store.slug(one).replace("-", "a").replace("_", "a").isalnum()
    assert (store.slug(one).lower() == store.slug(other).lower()) == (one == other)
