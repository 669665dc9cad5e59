import json
import re
import shutil
import sqlite3
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest

from learnstream.engine.bundle import Bundle
from learnstream.engine.engine import Engine
from learnstream.engine.replay import Replay
from learnstream.formats.live import Rules
from learnstream.runtime.sqlite.database import DATABASE
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.events import dump_event, make_event
from learnstream.schemas.settings import PolicySettings
from learnstream.simulation import simulate_class
from tests.runtime.hosts import exported_events, opened
from tests.support.comparing import alike
from tests.support.processes import LEARNSTREAM, Process, run_cli
from tests.support.waiting import wait_until
from tests.web.gateways import SECRET, Caller, answer, answers, embedded, token

FORMAT_1 = Path(__file__).parent / "fixtures" / "data-format-1.sql"
STRICT = PolicySettings(mastered_attempts=6)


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


def assert_states_equal_a_replay(api, folder, engine):
    replay = Replay(engine)
    list(replay.run(map(make_event, exported_events(folder))))
    assert replay.states
    for key, state in replay.states.items():
        expected = engine.status(key, state).model_dump(mode="json")
        served = api.student(key[1]).json()
        assert alike(served | {"generation": 1}, expected)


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
        api.publish(answers("1111", "ada"))
        stream.take(1)
    api.publish(answers("1111", "ada", skills=["area"]))
    for player in players:
        player.start()
    wait_until(lambda: len(acknowledged) > 100)
    server.kill()
    for player in players:
        player.join()

    again, api = serve()
    assert set(api.statuses(acknowledged)) == {"duplicate"}
    assert_states_equal_a_replay(api, folder, Engine())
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
            assert_states_equal_a_replay(api, folder, demo_engine)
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


def test_a_rebuild_announces_only_what_changed_and_can_go_back(folder):
    with embedded(folder) as api, api.decisions() as stream:
        api.publish(answers("11111111", "same") + answers("1111", "changed"))
        stream.take(2)

    for generation, engine, reason in [(2, Engine(policy=STRICT), None), (3, Engine(), "mastered")]:
        rebuilt = rebuild(folder, engine)
        assert (rebuilt.students, rebuilt.changed_decisions) == (2, 1)
        with embedded(folder, engine) as api, api.decisions(after=stream.last_id) as stream:
            assert stream.take(1) == [("changed", "slope", reason)]
            assert api.student("same").json()["generation"] == generation
            assert api.student("same").json()["seq"] == 8
            assert_states_equal_a_replay(api, folder, engine)


def test_a_rebuild_drops_a_course_only_when_told_and_keeps_its_events(folder, demo_engine):
    with embedded(folder) as api:
        api.publish([answer(), answer(course="maths")])
    with pytest.raises(InputError, match="--drop-courses"):
        rebuild(folder, demo_engine)
    assert status(folder)["generation"] == 1

    assert rebuild(folder, demo_engine, drop_courses=True).students == 1
    with embedded(folder, demo_engine) as api:
        assert_states_equal_a_replay(api, folder, demo_engine)
    assert rebuild(folder, Engine(), drop_courses=False).students == 2


def test_an_erased_student_is_gone_from_the_files_while_the_server_runs(serve, folder):
    private = {"skills": ["private-skill"], "group": "private-group", "item": "private-item"}
    _, api = serve()
    for _ in range(20):
        api.publish(answers("11111", "private-name", **private) + answers("10101", "stays"))
    assert b"private-name" in stored_bytes(folder)

    assert "100 events" in run_cli("erase", "private-name", "--data", folder).stderr
    assert b"private-" not in stored_bytes(folder)
    assert api.student("private-name").status_code == 404
    assert "private-" not in api.overview().text
    with api.decisions() as stream:
        assert stream.take(1)[0][0] == "stays"
    assert api.student("stays").json()["seq"] == 100


def test_only_new_play_brings_an_erased_student_back(folder):
    old = [answer("gone"), answer("gone", timestamp="2020-01-01T00:00:00Z")]
    with embedded(folder) as api:
        api.publish(old)
        assert erase(folder, "gone") == 2
    rebuild(folder, Engine())
    with embedded(folder) as api:
        unsent = answer("gone", timestamp="2020-01-02T00:00:00Z")
        assert ["erased" in result["cause"] for result in api.publish([*old, unsent])] == [True] * 3
        assert b"gone" not in stored_bytes(folder)

        (result,) = api.publish(answer("gone", timestamp=datetime.now(UTC).isoformat()))
        assert (result["outputs"][0]["generation"], result["outputs"][0]["seq"]) == (3, 1)
    assert status(folder)["erased_students"] == 1


def test_a_folder_of_format_1_still_serves_and_rebuilds(folder):
    folder.mkdir()
    with closing(sqlite3.connect(folder / DATABASE)) as db:
        db.executescript(FORMAT_1.read_text("utf-8"))
    first = exported_events(folder)[0]
    with embedded(folder) as api, api.decisions() as stream:
        assert stream.take(1) == [("ada", "slope", "mastered")]
        assert api.statuses([first, answer("erased"), answer("ada")]) == [
            "duplicate",
            "rejected",
            "applied",
        ]
        assert api.student("ada").json()["seq"] == 5
        assert_states_equal_a_replay(api, folder, Engine())
    assert rebuild(folder, Engine(), drop_courses=False).changed_decisions == 0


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

    events = answers("1111", "private-name")
    with embedded(folder) as api:
        with monkeypatch.context() as patch:
            patch.setattr("learnstream.runtime.sqlite.decisions.announce", fail)
            assert api.try_to_publish(events).status_code == 500
        assert api.statuses(events) == ["applied"] * 4
    assert "KeyError" in caplog.text and "private-name" not in caplog.text


def test_an_erased_event_from_a_fast_clock_stays_out(folder):
    ahead = answer(timestamp=(datetime.now(UTC) + timedelta(minutes=4)).isoformat())
    with embedded(folder) as api:
        api.publish(ahead)
        erase(folder, "s1")
        assert api.statuses(ahead) == ["rejected"]


def test_a_candidate_gets_its_skills_from_the_table_of_items(folder):
    with embedded(folder, rules=Rules(item_skills={"p12": ("slope",)})) as api:
        api.publish(answers("111111", skills=(), item="p12"))
        (forecast,) = api.predict("s1", [{"item": "p12"}]).json()
        (result,) = api.publish(answer(skills=(), item="p12"))
    assert forecast["predicted"] == result["outputs"][0]["response"]["predicted"]
    assert forecast["skills"]["slope"]["stop"]
