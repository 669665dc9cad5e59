"""What an erasure leaves in a data folder's files."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from learnstream.engine.engine import Engine
from learnstream.hosts.sqlite import erasing
from learnstream.hosts.sqlite.database import DATABASE
from learnstream.schemas.errors import OperationError
from tests.hosts.hosts import opened
from tests.hosts.sqlite.folders import erase, stored_bytes
from tests.support.processes import LEARNSTREAM, run_cli
from tests.web.gateways import answer, answers


def test_an_erased_student_is_gone_from_the_files_while_the_server_runs(serve, folder):
    private = {"skills": ["private-skill"], "group": "private-group", "item": "private-item"}
    _, api = serve()
    for _ in range(20):
        api.publish(answers("11111", "private-name", **private) + answers("00000", "stays"))
    assert b"private-name" in stored_bytes(folder)

    assert "100 events" in run_cli("erase", "private-name", "--data", folder).stderr
    assert b"private-" not in stored_bytes(folder)
    assert api.student("private-name").status_code == 404
    assert "private-" not in api.overview().text
    with api.decisions() as stream:
        assert stream.take(1)[0][0] == "stays"
    assert api.student("stays").json()["seq"] == 100


def test_erase_does_not_wait_for_an_export_that_nobody_reads(folder):
    with opened(folder, Engine()) as host:
        host.post(answers("10" * 1500, "stays") + answers("1", "private-name"))
        command = [*LEARNSTREAM, "export", "--data", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as export:
            export.stdout.readline()
            assert erase(folder, "private-name") == 1
            assert export.poll() is None and b"private-name" not in stored_bytes(folder)
            export.kill()


def test_an_erasure_that_another_reader_holds_up_says_so_and_is_finished_later(
    folder, run, monkeypatch
):
    monkeypatch.setattr(erasing, "_SCRUB_SECONDS", 0.1)
    with opened(folder, Engine()) as host, closing(sqlite3.connect(folder / DATABASE)) as other:
        host.post([answer("private-name", course="maths"), answer("stays"), answer("stays")])
        reading = other.execute("SELECT * FROM journal")
        with pytest.raises(OperationError, match="may still hold copies"):
            run("erase", "private-name", "--data", folder)
        assert host.post([answer("stays")])[0] and host.status()["problems"]

        reading.close()
        assert "0 events" in run("erase", "private-name", "--data", folder).err
        assert b"private-name" not in stored_bytes(folder) and not host.status()["problems"]
