"""Folders of format 1, as the first release wrote them, opened by this one."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from learnstream.engine.engine import Engine
from learnstream.hosts.announcing import Audience
from learnstream.hosts.sqlite.database import DATABASE, held
from learnstream.models.bundle_files import load_bundle
from learnstream.schemas.errors import OperationError
from learnstream.schemas.identity import event_digest, json_digest, student_digest
from learnstream.schemas.settings import PolicySettings
from learnstream.tutoring.editing import read_course
from tests.hosts.hosts import correction, exported_events, from_now, opened
from tests.support.courses import items
from tests.web.gateways import answer

_TESTS = Path(__file__).parents[2]
_STOPS = {"steady": "mastered", "hasty": "mastered", "late": "wheel_spinning", "pinned": None}
_SEQS = {"steady": 10, "hasty": 3, "late": 30, "pinned": 2}


def restored(name, folder):
    with closing(sqlite3.connect(folder / DATABASE)) as db:
        db.executescript((Path(__file__).parent / "fixtures" / name).read_text("utf-8"))
    return folder


def states(host):
    host.settle()
    return {one.student_id: one.state for one in host.read(Audience("default"))}


def assert_the_old_faults_are_mended(host):
    now = states(host)
    assert {name: state.seq for name, state in now.items()} == _SEQS
    assert (now["late"].skills["slope"].reason, now["pinned"].group) == ("mastered", "7b")
    undated, new = host.post([answer("erased"), answer("erased", timestamp=from_now(minutes=5))])
    assert (undated, new[0].seq) == ("erased", 1)


def test_a_class_on_the_first_starter_moves_to_the_new_one_at_its_next_start(tmp_path):
    folder = restored("starter-class-1.sql", tmp_path)
    with closing(sqlite3.connect(folder / DATABASE)) as db:
        (identity,) = db.execute("SELECT json FROM facts WHERE name = 'identity'").fetchone()
        (end,) = db.execute("SELECT max(position) FROM decisions").fetchone()
    with opened(folder, Engine()) as host:
        news, _ = host.decisions(Audience("default"), f"{json.loads(identity)}-{end}")
        told = {
            one["student_id"]: one["reason"] for one in (json.loads(one.record) for one in news)
        }
        now = {name: state.skills["slope"].reason for name, state in states(host).items()}
        assert (
            told == {name: reason for name, reason in now.items() if reason != _STOPS[name]} != {}
        )
        assert now["steady"] == now["hasty"] == "mastered"
        assert host.learnt().answers("default") > 0
        assert_the_old_faults_are_mended(host)
    with opened(folder, Engine()) as host:
        assert states(host)["steady"].generation == 2


def test_a_class_on_a_trained_bundle_is_rebuilt_and_keeps_its_masteries(tmp_path):
    folder = restored("trained-class-1.sql", tmp_path)
    with opened(folder) as operator:
        before = {one.student_id: one.state for one in operator.read(Audience("default"))}
    with opened(folder, Engine([load_bundle(_TESTS / "engine/fixtures/bundle-1")])) as host:
        now = states(host)
        assert all(state.generation > 1 for state in now.values())
        new, old = (np.frombuffer(own["steady"].skills["slope"].knowledge) for own in (now, before))
        assert new == pytest.approx(old)
        mastered = [name for name in before if before[name].skills["slope"].reason == "mastered"]
        assert {now[name].skills["slope"].reason for name in mastered} == {"mastered"}
        assert_the_old_faults_are_mended(host)


def test_its_events_are_known_again_and_can_be_corrected(tmp_path):
    folder = restored("data-format-1.sql", tmp_path)
    events = exported_events(folder)
    with opened(folder, Engine()) as host:
        assert host.post([*events, answer("erased")]) == [None] * 4 + ["erased"]
        host.post([correction("void", events[0])])
        assert host.state("default", "ada").seq == 3


def test_other_settings_are_still_refused(tmp_path):
    folder, other = restored("data-format-1.sql", tmp_path), PolicySettings(policy="streak")
    with (
        pytest.raises(OperationError, match="--policy is calibrated"),
        opened(folder, Engine(policy=other)),
    ):
        pass


def test_a_folder_is_not_migrated_under_an_older_server(tmp_path):
    folder = restored("data-format-1.sql", tmp_path)
    with held(folder), pytest.raises(OperationError, match="in use"):
        exported_events(folder)


def test_listing_an_item_reaches_an_answer_that_an_earlier_release_stored(tmp_path):
    folder = restored("data-format-1.sql", tmp_path)
    record = b'{"type":"response","event_id":"x","student_id":"bo","item":"q9","correct":true}'
    with closing(sqlite3.connect(folder / DATABASE)) as db, db:
        row = [student_digest("default", "bo"), event_digest("x"), json_digest(record), 1e9, record]
        db.execute("INSERT INTO journal VALUES (NULL, ?, ?, ?, ?, ?)", row)
    with opened(folder, Engine()) as host:
        assert host.status()["answers_without_skills"] == 1
        host.set_courses({"default": read_course({"items": items(q9="add")})})
        assert states(host)["bo"].skills["add"].attempts == 1
