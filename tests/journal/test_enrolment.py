"""Enrolments in memory, in a replay and in a file. `tests/web/test_groups.py` has both hosts."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from learnstream import RefusedError, live
from learnstream.engine.dating import Dating
from learnstream.engine.engine import Engine
from learnstream.engine.history import Arrival, corrected_log, state_of
from learnstream.hosts.memory import MemoryHost
from learnstream.journal.retention import Activity, Retention
from learnstream.models.bundle_files import load_bundle
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import make_event
from learnstream.schemas.identity import content_digest
from learnstream.web.demo import BUNDLE
from tests.support.processes import run_cli

START = datetime(2026, 1, 5, tzinfo=UTC)
KEY = ("default", "ada")


def event(kind, name, day=None, **fields):
    dated = {} if day is None else {"timestamp": (START + timedelta(days=day)).isoformat()}
    own = {"skills": ["slope"], "correct": True} if kind == "response" else {}
    return {"type": kind, "event_id": name, "student_id": "ada"} | dated | own | fields


def struct(fields):
    return as_struct(make_event(fields))


def groups_after_each(*events):
    engine, groups = live(), []
    for one in events:
        engine.apply(one)
        groups.append(engine.state("ada").group)
    return groups


def test_an_enrolment_outranks_the_group_of_later_and_of_late_events():
    assert groups_after_each(
        event("response", "a", 1, group="7a"),
        event("enrol", "m", 0, group="7b"),
        event("response", "b", 9, group="7a"),
        event("response", "late", 3, group="7c"),
        event("response", "undated", group="7a"),
    ) == ["7a", "7b", "7b", "7b", "7b"]


def test_the_last_enrolment_stands_though_it_is_dated_earlier_that_day():
    assert groups_after_each(
        event("enrol", "a", 5.9, group="7a"),
        event("enrol", "midnight", 5, group="6a"),
        event("enrol", "undated", group="7b"),
        event("enrol", "ahead", 30_000, group="7c"),
        event("enrol", "soon", timestamp=datetime.now(UTC) + timedelta(minutes=4), group="7d"),
        event("enrol", "now", timestamp=datetime.now(UTC), group="7e"),
    ) == ["7a", "6a", "7b", "7c", "7d", "7e"]


@pytest.mark.parametrize("day", [None, 5, 30_000])
def test_an_enrolment_from_over_a_day_before_another_is_refused(day):
    engine = live()
    engine.apply(event("enrol", "a", day, group="7b"))
    with pytest.raises(RefusedError, match="new id and no timestamp"):
        engine.apply(event("enrol", "old", 3.9, group="7a"))
    engine.apply([event("response", "b", 6), event("void", "v", target="b")])
    assert engine.state("ada").group == "7b"


def test_an_export_keeps_the_time_of_an_undated_enrolment():
    days = {"a": (None, 5), "old": (2, 6), "b": (8, 8)}
    arrivals = [
        Arrival(struct(event("enrol", name, dated, group=name)), START.timestamp() + came * 86400)
        for name, (dated, came) in days.items()
    ]
    exported = [*map(Dating(), arrivals)]
    assert [*map(content_digest, exported)] == [content_digest(one) for one, _ in arrivals]
    for log in (arrivals, [Arrival(one, START.timestamp() + 99 * 86400) for one in exported]):
        host, groups = MemoryHost(Engine(learn=False)), []
        for one, at in log:
            host.step([one], at)
            groups.append(host.states[KEY].group)
        assert groups == ["a", "a", "b"]


def test_a_voided_enrolment_never_counted():
    played, mistake = event("response", "a", 1), event("enrol", "m", group="7b")
    void = event("void", "v", target="m")
    assert groups_after_each(played | {"group": "7a"}, mistake, void) == ["7a", "7b", "7a"]
    assert groups_after_each(played, mistake, void) == [None, "7b", None]
    assert groups_after_each(mistake, void) == ["7b", None]
    assert groups_after_each(void, mistake) == [None, None]
    assert groups_after_each(void | {"made_by": "teacher lee"}, mistake) == [None, "7b"]


def test_an_enrolment_needs_a_group():
    with pytest.raises(InputError, match="group"):
        make_event(event("enrol", "m"))
    with pytest.raises(InputError, match="a group that no teacher has"):
        make_event(event("enrol", "m", group=None))


@pytest.mark.parametrize("bundles", [[], [BUNDLE]])
def test_an_enrolment_is_not_play(bundles):
    answers = [struct(event("response", f"a{day}", day)) for day in (1, 2)]
    enrolment = struct(event("enrol", "m", 40, group="7b"))
    states = []
    for log in (answers, [answers[0], enrolment, answers[1]], [*answers, enrolment]):
        host = MemoryHost(Engine(map(load_bundle, bundles)))
        for one in log:
            host.step([one], one.timestamp.timestamp())
        assert not host.settle() and host.states[KEY].generation == 1
        states.append(replace(host.states[KEY], seq=0, group=None, grouped_at=None, enrolled=False))
        assert list(corrected_log(log)) == answers
    assert states[0] == states[1] == states[2]


@pytest.mark.parametrize("seed", range(20))
def test_a_derivation_agrees_with_stepping_forward(seed):
    chance, engine = random.Random(seed), Engine(learn=False)
    host, arrivals = MemoryHost(engine), []
    for day in range(12):
        kind, group = chance.choice(["response", "response", "enrol"]), chance.choice("abc")
        dated = chance.choice([None, day, chance.randrange(20) if kind == "enrol" else day])
        one = struct(event(kind, f"e{day}", dated, group=group))
        arrivals.append(Arrival(one, (START + timedelta(days=day)).timestamp()))
        host.step([one], arrivals[-1].at)
    derived = state_of(engine, KEY, arrivals, host.learnt)
    assert replace(derived, timeline=None) == replace(host.states[KEY], timeline=None)


def test_replay_follows_the_enrolments_of_a_table(tmp_path):
    (log := tmp_path / "log.csv").write_text(
        "type,student_id,group,skills,correct\n"
        "response,ada,7a,slope,1\nenrol,ada,7b,,\nresponse,ada,7a,slope,0\nenrol,bo,7c,,\n"
    )
    outputs = map(json.loads, run_cli("replay", log).stdout.splitlines())
    assert [one["group"] for one in outputs] == ["7a", "7b", "7b", "7c"]


def test_who_made_an_event_is_no_part_of_its_content():
    resume = event("resume", "r", skills=['a,"made_by":"b'])
    signed = resume | {"made_by": 'teacher "O\\', "made_at": START}
    assert content_digest(struct(signed)) == content_digest(struct(resume))
    other = resume | {"skills": ['a,"made_by":"c']}
    assert content_digest(struct(other)) != content_digest(struct(resume))
    values = [event("response", "a", values={"a": 1, "made_by": name}) for name in "xy"]
    assert len({content_digest(struct(one)) for one in values}) == 2


def test_an_enrolment_since_the_date_keeps_a_child_from_erasure():
    since = (START + timedelta(days=5)).timestamp()
    log = [event("response", "a", 1), event("enrol", "m", 9, group="7b")]
    log.append(log[-1] | {"student_id": "new"})
    activity = Activity(Retention(since, False))
    activity.add(Arrival(one, one.timestamp.timestamp()) for one in map(struct, log))
    assert activity.students() == {KEY: True, ("default", "new"): True}
