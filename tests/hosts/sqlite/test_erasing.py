"""What an erasure leaves in a data folder's files."""

import sqlite3
import subprocess
from contextlib import closing
from random import Random

import pytest

from learnstream.engine.engine import Engine
from learnstream.hosts.sqlite import database, scrubbing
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
    monkeypatch.setattr(scrubbing, "_SCRUB_SECONDS", 0.1)
    with opened(folder, Engine()) as host, closing(sqlite3.connect(folder / DATABASE)) as other:
        host.post([answer("private-name", course="maths"), answer("stays"), answer("stays")])
        reading = other.execute("SELECT * FROM journal")
        with pytest.raises(OperationError, match="may still hold copies"):
            run("erase", "private-name", "--data", folder)
        assert host.post([answer("stays")])[0] and host.status()["problems"]

        reading.close()
        assert "0 events" in run("erase", "private-name", "--data", folder).err
        assert b"private-name" not in stored_bytes(folder) and not host.status()["problems"]


def churn(db, random, names):
    """States that change in size, which is what makes SQLite spread rows over other pages."""
    with database.transaction(db):
        for name in random.choices(names, k=50):
            row = [name, name * random.choice([3, 20, 60, 150, 900])]
            db.execute("REPLACE INTO students VALUES (?, 'c', NULL, '', ?)", row)


@pytest.mark.parametrize("is_busy", [False, True])
def test_scrubbing_clears_the_copies_that_deleting_leaves_and_harms_no_row(
    folder, monkeypatch, is_busy
):
    database.create(folder)
    random, zero_gaps = Random(1), scrubbing._zero_gaps
    gone, kept = ([b"%b-%04d" % (kind, n) for n in range(300)] for kind in (b"gone", b"kept"))
    with database.connected(folder) as db, database.connected(folder) as server:
        for _ in range(60):
            churn(server, random, gone + kept)
        db.execute("DELETE FROM students WHERE student < ?", [b"h"])
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        assert b"gone-" in stored_bytes(folder)
        rows = server.execute("SELECT * FROM students").fetchall()

        def after_some_posts(file, numbers):
            if is_busy and not db.in_transaction:
                server.execute("UPDATE students SET course = 'd'")
            zero_gaps(file, numbers)

        monkeypatch.setattr(scrubbing, "_zero_gaps", after_some_posts)
        scrubbing.note_deletion(db)
        scrubbing.scrub(db)
        server.execute("UPDATE students SET course = 'c'")
        assert b"gone-" not in stored_bytes(folder)
    with database.connected(folder) as db:
        assert db.execute("SELECT * FROM students").fetchall() == rows
        assert database.one_value(db, "PRAGMA integrity_check") == "ok"


@pytest.mark.parametrize("can_shrink", [True, False])
def test_the_file_shrinks_even_when_others_played_in_between(folder, can_shrink):
    names = [f"s{number}" for number in range(20)]
    with opened(folder, Engine()) as host:
        host.post([answer(name) for _ in range(300) for name in names])
    if not can_shrink:
        with database.connected(folder) as db:
            db.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    before = len(stored_bytes(folder))
    with opened(folder) as host:
        host.erase([("default", name) for name in names[::2]])
        assert host.status()["events"] == 3000 and len(host.history(("default", "s1"))) == 300
    assert len(stored_bytes(folder)) < 0.65 * before


def test_an_erasure_checkpoints_as_durably_as_the_server_commits(folder, monkeypatch):
    checkpoint, settings = scrubbing._checkpoint, set()

    def noting(db):
        names = ("synchronous", "fullfsync")
        settings.add(tuple(db.execute(f"PRAGMA {name}").fetchone()[0] for name in names))
        return checkpoint(db)

    with opened(folder, Engine()) as host:
        host.post([answer("ada")])
        monkeypatch.setattr(scrubbing, "_checkpoint", noting)
        host.erase([("default", "ada")])
    assert settings == {(2, 1)}
