"""What only the embedded host does. What both hosts do is in the contract."""

import asyncio
import json
import re
import shutil
import sqlite3
import sys
import threading
from contextlib import closing, suppress

import httpx
import psutil
import pytest

from learnstream.engine.engine import Engine
from learnstream.hosts.sqlite import database, writer
from learnstream.hosts.sqlite.database import DATABASE
from learnstream.models.bundle import Bundle
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.events import dump_event, make_event
from learnstream.simulation import simulate_class
from tests.hosts.hosts import MASTERY, correction, dated, exported_events, hour, opened
from tests.hosts.sqlite.folders import (
    assert_states_equal_a_replay,
    status,
)
from tests.support.courses import flags_with
from tests.support.events import struct
from tests.support.waiting import wait_until
from tests.web.gateways import SECRET, answer, answers, embedded


def test_every_acknowledged_event_survives_kill_9(serve, folder):
    server, api = serve()
    acknowledged = []

    def play(student):
        with suppress(httpx.TransportError):
            while True:
                event = answer(student)
                assert api.statuses(event) == ["applied"]
                acknowledged.append(event)

    players = [threading.Thread(target=play, args=[f"private-{number}"]) for number in range(4)]
    with api.decisions(student_id="ada") as stream:
        api.publish(answers(MASTERY, "ada"))
        stream.take(1)
    api.publish(answers(MASTERY, "ada", skills=["area"]))
    for player in players:
        player.start()
    wait_until(lambda: len(acknowledged) > 100)
    server.kill()
    for player in players:
        player.join()

    again, api = serve()
    assert set(api.statuses(acknowledged)) == {"duplicate"}
    assert_states_equal_a_replay(folder, Engine())
    with api.decisions(student_id="ada", after=stream.last_id) as stream:
        assert stream.take(1) == [("ada", "area", "mastered")]
        assert again.stop() == 0
        assert list(stream) == []
    logs = server.log + server.output + again.log + again.output
    assert not re.search("private-|eyJ|Traceback", logs) and SECRET not in logs


def test_a_trained_bundle_serves_what_replay_gives_across_a_restart(folder, demo_engine):
    events = [json.loads(dump_event(event)) for event in simulate_class(4, steps=40).events]
    for part in (events[:70], events[70:]):
        with embedded(folder, demo_engine) as api:
            assert set(api.statuses(part)) == {"applied"}
            assert_states_equal_a_replay(folder, demo_engine)
            assert len(api.student("sim-001").json()["posttest"]["items"]) == 17


def test_a_course_with_no_bundle_is_rejected_and_not_kept(folder):
    with embedded(folder, Engine([Bundle("maths")])) as api:
        (result,) = api.publish(answer())
        assert (result["status"], result["cause"][:17]) == ("rejected", "course: no bundle")
        assert {api.student("s1").status_code, api.predict("s1", []).status_code} == {404}
    assert exported_events(folder) == []


def test_a_folder_has_one_server(folder):
    with embedded(folder) as api:
        with pytest.raises(OperationError, match="in use"), embedded(folder):
            pass
        assert api.statuses(answer()) == ["applied"]
    assert (folder / DATABASE).stat().st_mode & 0o077 == 0


def test_amend_needs_neither_a_server_nor_the_bundle(folder, run, demo_engine):
    with opened(folder, demo_engine) as host:
        host.post(dated("10", item="q1") + dated("1", first_hour=5))
    run("amend", "void", "--item", "q1", "--data", folder)
    with opened(folder) as host:
        assert host.state("default", "s1").seq == 1


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's files")
def test_a_server_that_cannot_write_is_unready_and_says_so_until_it_can(serve, folder):
    server, api = serve()
    api.publish(answer())
    size = (folder / f"{DATABASE}-wal").stat().st_size
    psutil.Process(server.pid).rlimit(psutil.RLIMIT_FSIZE, (size + 5000, psutil.RLIM_INFINITY))
    assert (api.try_to_publish(answer()).status_code, api.get("/readyz").status_code) == (503, 503)
    assert "the data folder cannot be used" in server.log

    psutil.Process(server.pid).rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
    assert (api.get("/readyz").status_code, api.statuses(answer())) == (200, ["applied"])
    assert_states_equal_a_replay(folder, Engine())


def test_commits_ask_macos_to_empty_the_drives_cache(folder):
    database.create(folder)
    with database.connected(folder) as db:
        assert db.execute("PRAGMA fullfsync").fetchall() == [(1,)]


def test_a_missing_newer_or_damaged_folder_is_named_as_such(folder, tmp_path):
    with pytest.raises(InputError, match="not a data folder"):
        status(folder)
    with embedded(folder):
        pass
    damaged = shutil.copytree(folder, tmp_path / "damaged")
    (damaged / DATABASE).write_bytes(b"not a database" * 100)
    with closing(sqlite3.connect(folder / DATABASE)) as db:
        db.execute("PRAGMA user_version = 99")
    for path, cause in [(folder, "format 99"), (damaged, "damaged")]:
        with pytest.raises(OperationError, match=cause), embedded(path):
            pass


def test_a_fault_stores_nothing_and_logs_no_id(folder, monkeypatch, caplog):
    def fail(db, decisions):
        raise KeyError(decisions[0].student_id)

    events = answers(MASTERY, "private-name")
    with embedded(folder) as api:
        with monkeypatch.context() as patch:
            patch.setattr("learnstream.hosts.sqlite.decisions.announce", fail)
            assert api.try_to_publish(events).status_code == 500
        assert api.statuses(events) == ["applied"] * 10
        assert_states_equal_a_replay(folder, Engine())
    assert "KeyError" in caplog.text and "private-name" not in caplog.text


def test_a_damaged_state_fails_no_other_students_post(folder):
    async def post_together():
        posts = (host.plain.apply([struct(make_event(answer(one)))]) for one in ("s1", "s2"))
        return await asyncio.gather(*posts, return_exceptions=True)

    with opened(folder, Engine()) as host:
        host.post([answer("s1")])
        with closing(sqlite3.connect(folder / DATABASE)) as db, db:
            db.execute("UPDATE students SET state = substr(state, 1, 9)")
        damaged, sound = host.portal.call(post_together)
    assert "damaged" in str(damaged) and isinstance(sound, list)


def test_a_candidate_gets_its_skills_from_the_table_of_items(folder):
    with embedded(folder, flags=flags_with({"p12": ["slope"]})) as api:
        api.publish(answers("0" * 10, skills=(), item="p12"))
        (forecast,) = api.predict("s1", [{"item": "p12"}]).json()
        (result,) = api.publish(answer(skills=(), item="p12"))
    assert forecast["predicted"] == result["outputs"][0]["response"]["predicted"]
    assert forecast["skills"]["slope"]["stop"]


@pytest.mark.parametrize("erased", [False, True])
def test_posts_go_on_during_a_long_derivation_and_are_not_lost_to_it(folder, monkeypatch, erased):
    monkeypatch.setattr(writer, "_SHORT_HISTORY_BYTES", 0)
    begun, posted, work_ahead = threading.Event(), threading.Event(), writer.Recap
    waits = []

    def held_up(*arguments):
        begun.set()
        waits.append(posted.wait(20))
        return work_ahead(*arguments)

    monkeypatch.setattr(writer, "Recap", held_up)
    events = dated("0" + MASTERY)
    with opened(folder, Engine(learn=False)) as host:
        listener = host.listen("default")
        host.post(events[1:3] + events[:1])
        assert begun.wait(30)
        host.post([*events[3:], answer("classmate")])
        if erased:
            host.erase([("default", "s1")])
        posted.set()
        host.settle()
        if not erased:
            state = host.state("default", "s1")
            assert (state.generation, state.skills["slope"].attempts) == (2, 11)
            assert listener.stops() == {("s1", "slope"): "mastered"}
        else:
            host.post([answer("classmate", timestamp=hour(hours)) for hours in (9, 0)])
            host.settle()  # Derivations take turns, so the one that was held up is over.
            assert host.student(("default", "s1")) is None
    assert all(waits)


def test_metrics_count_derivations_and_the_decisions_that_they_make(folder):
    events = dated(MASTERY)
    with opened(folder, Engine(learn=False)) as host:
        host.post(events)
        host.post([correction("void", event) for event in events])
        host.settle()
        count = host.registry.get_sample_value
        assert count("learnstream_decisions_total", {"reason": "none"}) == 1
        assert count("learnstream_derivations_total") == 1


def test_a_late_event_redoes_only_the_end_of_a_long_history(folder, monkeypatch):
    engine, work = Engine(learn=False), []
    monkeypatch.setattr(writer.Pace, "note_derived", lambda _, __, done, ___: work.append(done))
    events = [answer(timestamp=hour(at - 2000)) for at in range(1100)]
    with opened(folder, engine) as host:
        host.post(events)
        for back in 10, 20:
            host.post([answer(timestamp=hour(-900 - back))])
            host.settle()
        assert host.state("default", "s1").skills["slope"].attempts == 1102
    assert work[1] < work[0] / 10
