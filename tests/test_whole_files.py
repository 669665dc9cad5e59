import errno
import os
import stat
import threading
from pathlib import Path

import pytest

from learnstream.models.bundle_files import MANIFEST, WEIGHTS, bundle_id, load_bundle, save_bundle
from learnstream.whole_files import whole_file, write_whole
from tests.engine.helpers import bkt_bundle


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "report"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), whole_file(path) as file:
        file.write(b"half")
        file.flush()
        assert path.read_bytes() == b"old"
        raise KeyboardInterrupt
    assert [found.read_bytes() for found in tmp_path.iterdir()] == [b"old"]


def test_a_link_and_permissions_survive(tmp_path):
    path, link = tmp_path / "private", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    write_whole(link, b"new")
    assert link.is_symlink()
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", 0o600)


def test_a_pipe_is_written_into_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    writer = threading.Thread(target=write_whole, args=(pipe, b"through"))
    writer.start()
    assert pipe.read_bytes() == b"through"
    writer.join()
    assert pipe.is_fifo()


@pytest.mark.parametrize("renames_done", [0, 1, 2])
def test_a_save_that_stops_anywhere_leaves_a_whole_bundle(tmp_path, monkeypatch, renames_done):
    old, new, next_one = (bkt_bundle(prior, 0.1, 0.3, 0.05) for prior in (0.2, 0.4, 0.6))
    save_bundle(old, tmp_path)
    allowed, replace = [True] * renames_done, Path.replace

    def failing(path, target):
        if not allowed:
            raise OSError(errno.EIO, "stopped")
        allowed.pop()
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="stopped"):
        patch.setattr(Path, "replace", failing)
        save_bundle(new, tmp_path)
    assert bundle_id(load_bundle(tmp_path)) == bundle_id(new if renames_done == 2 else old)

    save_bundle(next_one, tmp_path)
    assert bundle_id(load_bundle(tmp_path)) == bundle_id(next_one)
    assert {path.name for path in tmp_path.iterdir()} == {MANIFEST, WEIGHTS}
