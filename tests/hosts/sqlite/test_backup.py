"""Backups of a data folder, and what streams are told after a restore or a pruning."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pytest

from learnstream.engine.engine import Engine
from learnstream.hosts.announcing import Audience
from learnstream.hosts.sqlite import database, decisions
from learnstream.schemas.errors import InputError, OperationError
from tests.hosts.hosts import opened
from tests.hosts.sqlite.folders import assert_states_equal_a_replay, erase, status
from tests.web.gateways import answer, answers, mastering

EVERYONE = Audience("default")


def resumed(host, cursor):
    return [one.kind for one in host.decisions(EVERYONE, cursor)[0]]


def test_a_backup_taken_during_play_is_whole_and_private(folder, tmp_path, run):
    copy, done = tmp_path / "new" / "copy", Event()
    with opened(folder, Engine()) as host, ThreadPoolExecutor(1) as pool:
        host.post(answers("10" * 50))

        def play():
            while not done.is_set():
                host.post([answer(name) for name in "abcd"])

        playing = pool.submit(play)
        try:
            run("backup", copy, "--data", folder)
        finally:
            done.set()
        playing.result()
    modes = {path.name: path.stat().st_mode & 0o777 for path in copy.parent.rglob("*")}
    assert modes == {"copy": 0o700, database.DATABASE: 0o600}
    assert status(copy)["events"] >= 100 and status(copy)["events"] % 4 == 0
    assert_states_equal_a_replay(copy, Engine())


def test_a_backup_replaces_nothing_and_leaves_nothing_if_it_fails(folder, tmp_path, run):
    with opened(folder, Engine()) as host:
        host.post([answer()])
    (notes := tmp_path / "notes").write_text("mine")
    for taken in (notes, folder):
        with pytest.raises(InputError, match="exists"):
            run("backup", taken, "--data", folder)
    with pytest.raises(InputError, match="not a data folder"):
        run("backup", tmp_path / "copy", "--data", tmp_path / "mistyped")
    assert ({*tmp_path.iterdir()}, notes.read_text()) == ({folder, notes}, "mine")


@pytest.mark.parametrize(("name", "left"), [("SIGTERM", []), ("SIGKILL", ["monday.partial"])])
def test_an_interrupted_backup_hides_no_copy(folder, tmp_path, run, name, left):
    with opened(folder, Engine()) as host:
        host.post([answer()])
    program = f"""
import signal
from learnstream.cli.app import main
from learnstream.hosts.sqlite import database
database.write_fact = lambda *_: signal.raise_signal({getattr(signal, name).value})
main()"""
    copy = tmp_path / "backups" / "monday"
    command = [sys.executable, "-c", program, "backup", copy, "--data", folder]
    assert subprocess.run(command, capture_output=True).returncode
    assert [path.name for path in copy.parent.iterdir()] == left
    run("backup", copy, "--data", folder)
    assert [*copy.parent.iterdir()] == [copy] and status(copy)["events"] == 1


def test_a_backup_leaves_another_that_is_under_way_alone(folder, tmp_path, run, monkeypatch):
    with opened(folder, Engine()) as host:
        host.post([answer()])

    def second(*_):
        with pytest.raises(OperationError, match="in use by another `learnstream backup`"):
            database.back_up(folder, tmp_path / "monday")

    with monkeypatch.context() as patch:
        patch.setattr(database, "write_fact", second)
        run("backup", tmp_path / "monday", "--data", folder)
    assert status(tmp_path / "monday")["events"] == 1


def test_a_backup_upgrades_neither_side(folder, tmp_path, run):
    database.create(folder)
    with closing(sqlite3.connect(folder / database.DATABASE)) as db, db:
        for migration in database.MIGRATIONS[:2]:
            migration(db)
        db.execute("PRAGMA user_version = 2")
    run("backup", tmp_path / "copy", "--data", folder)
    for one in (folder, tmp_path / "copy"):
        with closing(sqlite3.connect(one / database.DATABASE)) as db:
            assert database.one_value(db, "PRAGMA user_version") == 2
    assert status(tmp_path / "copy")["events"] == 0


@pytest.mark.parametrize("copied_by", ["backup", "hand"])
def test_an_id_resumes_after_a_restart_but_not_after_a_restore(folder, tmp_path, run, copied_by):
    copy = tmp_path / "copy"
    with opened(folder, Engine()) as host:
        host.post(mastering("s1") + mastering("s2") + mastering("s3"))
        before = host.decisions(EVERYONE, None)[1]
    run("backup", copy, "--data", folder) if copied_by == "backup" else shutil.copytree(
        folder, copy
    )
    with opened(folder, Engine()) as host:
        host.post(mastering("lost"))
        after = host.decisions(EVERYONE, None)[1]
    erase(folder, "s1")
    with opened(folder, Engine()) as host:
        assert (resumed(host, before), resumed(host, after)) == (
            ["decision", "erasure"],
            ["erasure"],
        )

    erase(copy, "s1")
    with opened(copy, Engine()) as host:
        host.post(mastering("s4") + mastering("s5"))
        assert resumed(host, after) == ["reset", *["decision"] * 4]
        assert resumed(host, before)[0] == ("reset" if copied_by == "backup" else "erasure")


def test_pruning_keeps_the_current_decisions_and_resets_a_listener_from_before(folder, monkeypatch):
    monkeypatch.setattr(decisions, "_ROWS_KEPT", 2)
    monkeypatch.setattr(decisions, "_ROWS_AT_ONCE", 3)
    with opened(folder, Engine()) as host:
        host.post(mastering("early") + mastering("erased"))
        old = host.decisions(EVERYONE, None)[1]
        erase(folder, "erased")
        for number in range(5):
            resume = {"type": "resume", "event_id": f"r{number}", "student_id": "s1"}
            recent = host.decisions(EVERYONE, None)[1]
            host.post([resume | {"skills": ["slope"]}, *mastering()])
        current, news = (host.decisions(EVERYONE, cursor)[0] for cursor in (None, recent))
        with database.connected(folder) as db:
            while decisions.prune(db):
                pass
            assert database.one_value(db, "SELECT count(*) FROM decisions") == 4
        assert host.decisions(EVERYONE, None)[0] == current
        assert host.decisions(EVERYONE, recent)[0] == news and len(news) == 2
        assert resumed(host, old) == ["reset", "decision", "decision"]
