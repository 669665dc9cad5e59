"""What only the embedded host does. What both hosts do is in the contract."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, suppress

import httpx
import psutil
import pytest

from learnstream.engine.bundle import Bundle
from learnstream.engine.bundle_files import load_bundle
from learnstream.engine.engine import Engine
from learnstream.engine.replay import Replay
from learnstream.engine.state import StudentState
from learnstream.formats.live import Rules
from learnstream.formats.sheets.course import CourseItem
from learnstream.runtime.audience import Audience
from learnstream.runtime.sqlite import database, erasing, models
from learnstream.runtime.sqlite.database import DATABASE
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.events import dump_event, make_event
from learnstream.schemas.settings import PolicySettings
from learnstream.simulation import simulate_class
from learnstream.web.demo import BUNDLE
from tests.runtime.hosts import MASTERY, dated, exported_events, opened
from tests.support.comparing import alike
from tests.support.processes import LEARNSTREAM, Process, run_cli
from tests.support.waiting import wait_until
from tests.web.gateways import SECRET, Caller, answer, answers, embedded, token

STRICT = PolicySettings(mastered_attempts=15, mastered_streak=15)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def serve(folder, tmp_path):
    """Starts `learnstream serve` with tokens, and returns it with a caller."""
    started = []

    def start():
        command = [*LEARNSTREAM, "serve", "--data", folder, "--port", "0"]
        env = {"LEARNSTREAM_TOKEN_SECRET": SECRET}
        started.append(server := Process(command, tmp_path / f"serve-{len(started)}", env))
        server.wait_for_log("/docs")
        address = re.search(r"http://127\.0\.0\.1:\d+", server.log)[0]
        return server, Caller(address, token=token("server", "default"))

    yield start
    for server in started:
        server.kill()


def assert_states_equal_a_replay(folder, engine):
    replay = Replay(engine)
    list(replay.run(map(make_event, exported_events(folder))))
    assert replay.states
    with opened(folder) as host:
        host.plain.engine = engine
        for key, state in replay.states.items():
            expected = engine.status(key, state, replay.learnt).model_dump(mode="json")
            stored = engine.status(key, host.state(*key), host.learnt()).model_dump(mode="json")
            assert alike(stored | {"generation": 1}, expected)


def rebuild(folder, engine, drop_courses=False):
    with opened(folder) as host:
        return host.switch_to(engine, drop_courses)


def erase(folder, student_id):
    with opened(folder) as host:
        return host.erase([("default", student_id)])["default", student_id]


def status(folder):
    with opened(folder) as host:
        return host.status()


def stored_bytes(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())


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


def test_another_bundle_or_policy_is_refused_once_there_are_students(folder, demo_engine):
    with embedded(folder, demo_engine):
        pass
    with embedded(folder) as api:
        api.publish(answer())
    for other in (demo_engine, Engine(policy=STRICT)):
        with pytest.raises(OperationError, match="learnstream rebuild"), embedded(folder, other):
            pass


def test_a_running_server_follows_a_rebuild_and_announces_only_what_changed(folder):
    with embedded(folder) as api, api.decisions() as stream:
        api.publish(answers("1" * 20, "same") + answers(MASTERY, "changed"))
        stream.take(2)
        for generation, engine, reason in [
            (2, Engine(policy=STRICT), None),
            (3, Engine(), "mastered"),
        ]:
            assert rebuild(folder, engine)[:2] == (2, 1)
            assert api.student("same").json()["generation"] == generation
            assert stream.take(1) == [("changed", "slope", reason)]
            assert_states_equal_a_replay(folder, engine)


def test_what_is_served_or_erased_during_a_rebuild_is_not_lost(folder, demo_engine, monkeypatch):
    step, events = demo_engine.step, dated("1100", "late")
    with opened(folder, Engine()) as host:
        host.post(answers("11", "plays") + events[2:] + answers("1", "gone"))

        def step_while_serving(*arguments):
            monkeypatch.undo()
            host.erase([("default", "gone")])
            host.post([answer("plays"), *events[:2], answer("new")])
            return step(*arguments)

        monkeypatch.setattr(demo_engine, "step", step_while_serving)
        assert rebuild(folder, demo_engine).students == 3
        states = {one.student_id: one.state for one in host.read(Audience("default"))}
        assert {name: (one.seq, one.generation) for name, one in states.items()} == {
            "plays": (3, 2),
            "late": (4, 3),
            "new": (1, 2),
        }
        assert host.post([answer("new")])[0][0].model == demo_engine.course("default").id


def test_a_rebuild_takes_heavy_events_a_few_at_a_time(folder, monkeypatch):
    engine, sizes = Engine(), []
    with opened(folder, engine) as host:
        host.post(answers("1" * 600, skills=[f"skill-{number}" for number in range(64)]))
    step = engine.step
    monkeypatch.setattr(engine, "step", lambda *given: sizes.append(len(given[1])) or step(*given))
    rebuild(folder, engine)
    assert sum(sizes) == 600 and max(sizes) < 300


def test_what_is_learnt_outlasts_restarts_and_a_rebuild_learns_it_again(folder, monkeypatch):
    monkeypatch.setattr(models, "_RECORDS_BETWEEN_SNAPSHOTS", 7)
    items = {"hard": CourseItem(("slope",), 0.9, None)}
    events = [answer(f"s{n % 9}", n % 3 > 0, item=["hard", "q1", "q2"][n % 3]) for n in range(130)]
    for start in range(0, 130, 43):
        with opened(folder, Engine(), items) as host:
            for event in events[start : start + 43]:
                host.post([event])
            served = host.learnt().tables("default")
    replay = Replay(Engine(), items)
    list(replay.run(map(make_event, events)))
    assert replay.learnt.answers("default") > 0
    assert alike(served, replay.learnt.tables("default"), 1e-9)

    assert rebuild(folder, Engine()).changed_decisions == 0
    with opened(folder, Engine(), items) as host:
        assert alike(host.learnt().tables("default"), served, 1e-9)


def test_learnt_parameters_are_exported_as_a_table_and_as_a_bundle(folder, run, tmp_path):
    with opened(folder, Engine()) as host:
        host.post(
            [answer(f"s{n // 2}", n % 2 == 0, item=["easy", "hard"][n % 2]) for n in range(80)]
        )
        learnt = host.learnt()
    header, easy, hard = (
        line.split(",") for line in run("parameters", "--data", folder).out.split()
    )
    assert (header[:2], easy[0], float(easy[1]) > float(hard[1])) == (
        ["item", "ease"],
        "easy",
        True,
    )

    run("parameters", "--data", folder, "--out", tmp_path / "bundle")
    question = ("default", "new"), StudentState(), [("hard", ("slope",))]
    (exported,) = Engine([load_bundle(tmp_path / "bundle")]).predict(*question)
    assert exported.predicted == Engine().predict(*question, learnt)[0].predicted
    with pytest.raises(InputError, match="is served by"):
        run("parameters", "--data", folder, "--model", BUNDLE)


def test_amend_needs_neither_a_server_nor_the_bundle(folder, run, demo_engine):
    with opened(folder, demo_engine) as host:
        host.post(dated("10", item="q1") + dated("1", first_hour=5))
    run("amend", "void", "--item", "q1", "--data", folder)
    with opened(folder) as host:
        assert host.state("default", "s1").seq == 1


def test_a_rebuild_drops_a_course_only_when_told_and_keeps_its_events(folder, demo_engine):
    with embedded(folder) as api:
        api.publish([answer(), answer(course="maths")])
    with pytest.raises(InputError, match="--drop-courses"):
        rebuild(folder, demo_engine)
    assert status(folder)["generation"] == 1

    assert rebuild(folder, demo_engine, drop_courses=True).students == 1
    with embedded(folder, demo_engine) as api:
        assert_states_equal_a_replay(folder, demo_engine)
    assert rebuild(folder, Engine(), drop_courses=False).students == 2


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
            patch.setattr("learnstream.runtime.sqlite.decisions.announce", fail)
            assert api.try_to_publish(events).status_code == 500
        assert api.statuses(events) == ["applied"] * 10
        assert_states_equal_a_replay(folder, Engine())
    assert "KeyError" in caplog.text and "private-name" not in caplog.text


def test_a_candidate_gets_its_skills_from_the_table_of_items(folder):
    with embedded(folder, rules=Rules(item_skills={"p12": ("slope",)})) as api:
        api.publish(answers("0" * 10, skills=(), item="p12"))
        (forecast,) = api.predict("s1", [{"item": "p12"}]).json()
        (result,) = api.publish(answer(skills=(), item="p12"))
    assert forecast["predicted"] == result["outputs"][0]["response"]["predicted"]
    assert forecast["skills"]["slope"]["stop"]
