"""One troubled log gives the same states and decisions in memory, in a folder and on a cluster."""

import json
import random
import time
from datetime import UTC, datetime
from itertools import product
from types import SimpleNamespace

import pytest

import learnstream
from learnstream import RefusedError
from learnstream.engine.engine import Engine
from learnstream.engine.state import dump_state
from learnstream.hosts.cluster import derivations
from learnstream.hosts.cluster.kafka import client
from learnstream.hosts.pace import Pace
from learnstream.hosts.sqlite import writer
from learnstream.models.bundle_files import load_bundle
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.events import make_event
from learnstream.schemas.list_order import in_list_order
from learnstream.tutoring.editing import read_course
from learnstream.web.demo import BUNDLE
from tests.agents.helpers import view
from tests.hosts.cluster.rig import in_rig
from tests.hosts.hosts import opened
from tests.support.courses import items
from tests.support.journal_replay import replay_journal

STUDENTS, SKILLS = ("ann", "ben", "cy", "di"), ("slope", "area", "microbes")
TROUBLES = ("late", "repeated", "respelt", "voided", "regraded", "misdated", "conflicting")
TROUBLES += ("undated", "resumed", "renamed", "moved", "slow", "fast", "enrolled")


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def troubled_log(seed, posts=60):
    """Posts of a few events, each with the whole second at which it arrives."""
    chance, began, held, sent = random.Random(seed), int(time.time()) - 21_600, [], []
    troubles = [*TROUBLES * 5, *[None] * (5 * posts - 5 * len(TROUBLES))]
    chance.shuffle(troubles)
    for post in range(posts):
        now, events = began + 300 * post, []
        for number in range(5 * post, 5 * post + 5):
            student, skill = chance.choice(STUDENTS), chance.choice(SKILLS)
            event = {"type": "response", "event_id": f"e{number}", "student_id": student}
            event |= {"item": f"{skill}-{chance.randrange(9)}", "skills": [skill]}
            event |= {"correct": chance.random() < (0.2 if student == "di" else 0.9)}
            event |= {"timestamp": at(now - 5 + number % 5)}
            earlier = chance.choice(sent or [event])
            about = {"event_id": f"c{number}", "student_id": earlier["student_id"]}
            target = about | {"target": earlier["event_id"]}
            events += {
                None: [event],
                "late": [],
                "repeated": [event, earlier],
                "respelt": [event | {"attempt": None}, event],
                "voided": [event, {"type": "void"} | target],
                "regraded": [event, {"type": "regrade", "correct": False} | target],
                "misdated": [event | {"timestamp": "2037-01-01T00:00:00Z"}],
                "conflicting": [earlier | {"item": "another"}, event],
                "slow": [event | {"timestamp": at(now - 600)}],
                "fast": [event | {"timestamp": at(now + 290)}],
                "undated": [event | {"timestamp": None}],
                "resumed": [event, {"type": "resume", "skills": [skill]} | about],
                "renamed": [event, {"type": "rename", "skill": "area", "to": "shapes"} | about],
                "moved": [event | {"group": chance.choice(["7a", "7b"])}],
                "enrolled": [event, {"type": "enrol", "group": f"8-{number}"} | about],
            }[troubles[number]]
            (held if troubles[number] == "late" else sent).append(event)
        if post % 15 == 14:
            events, held = events + held, []
        yield now, events


def with_a_changing_course(log, seed):
    """Most answers name no skills, and between posts the items are listed and retagged.

    Tests come, move and go, and their results are prompt, late, undated, replaced or voided.
    """
    chance, marking, table = random.Random(seed), random.Random(seed), {}
    for post, (now, events) in enumerate(log):
        if post % 8 == 3:
            for skill, number in chance.sample([*product(SKILLS, range(9))], 10):
                table[f"{skill}-{number}"] = chance.choice([skill] * 4 + [f"{skill} slope", ""])
            paper = [{"item": skill, "skills": [skill], "marks": 2} for skill in SKILLS]
            dates = {"dated": at(now + marking.choice([-900, 900])), "undated": None}
            tests = [{"test": name, "at": dates[name], "items": paper} for name in dates]
            yield now, {"items": items(**table), "tests": tests[: 1 if post == 59 else 2]}
        elif post > 3 and post % 2:
            result = {"event_id": f"r{post}", "student_id": marking.choice(STUDENTS)}
            void = result | {"type": "void", "event_id": f"v{post}", "target": f"r{post}"}
            result |= {"type": "result", "test": marking.choice(["dated", "undated"])}
            result |= {"timestamp": marking.choice([None, at(now), at(now - 2000)])}
            result |= {"marks": {one: marking.randrange(3) for one in marking.sample(SKILLS, 2)}}
            events = [*events, result, *[void] * (post % 5 == 0)]
        bare = (one | {"skills": []} if one.get("item", "8")[-1] != "8" else one for one in events)
        yield now, [*bare]


def as_posted(events):
    """What a gateway or an intake hands to its host."""
    return in_list_order([as_struct(make_event(event)) for event in events])


def by_student(decisions):
    """Students are independent, so only each one's own decisions have an order."""
    return {name: [one for one in decisions if one["student_id"] == name] for name in STUDENTS}


def in_memory(log, bundle, learn):
    live, outputs = learnstream.live(bundle, learn=learn), []
    for now, events in log:
        if isinstance(events, dict):
            live.set_course(events)
            continue
        try:
            outputs += live.apply(events, at=at(now))
        except RefusedError as error:
            outputs += error.outputs
            live._owed.clear()  # They are taken, and a later repeat would bring them again.
    decisions = [one.model_dump(mode="json") for one in outputs if one.type == "decision"]
    states = {key: dump_state(state) for key, state in live._host.states.items()}
    return states, by_student(decisions)


def in_a_folder(log, engine, folder, clock):
    with opened(folder, engine) as host:
        for clock.now, events in log:
            if isinstance(events, dict):
                host.set_courses({"default": read_course(events)})
                host.amend([])
            else:
                host.apply(as_posted(events))
        states = {("default", name): host.student(("default", name)).stored for name in STUDENTS}
        rows = host.plain._db.execute("SELECT record FROM decisions WHERE kind = 'decision'")
        return states, by_student([json.loads(record) for (record,) in rows])


def on_a_cluster(log, engine, stack, clock):
    async def play(rig):
        for clock.now, events in log:
            if isinstance(events, dict):
                await rig.set_course(events)
            else:
                await rig.append(as_posted(events))
            await rig.catch_up()

    in_rig(stack, engine, play)
    states = {key: dump_state(state) for key, state in view(stack).everyone().items()}
    return states, by_student(stack.read_json(stack.topics.decisions))


@pytest.fixture
def clock(monkeypatch):
    """The time at which the stored hosts think that events arrive. No derivation waits."""
    clock = SimpleNamespace(now=time.time(), monotonic=lambda: 0.0)
    clock.time = lambda: float(clock.now)
    monkeypatch.setattr(writer, "time", clock)
    monkeypatch.setattr(client, "time", clock)
    monkeypatch.setattr(Pace, "is_due", lambda *_: True)
    monkeypatch.setattr(derivations, "_PRIORS_SECONDS", 0)
    return clock


@pytest.mark.parametrize(("seed", "bundle"), [(1, None), (2, None), (3, BUNDLE)])
def test_all_three_hosts_agree(stack, tmp_path, clock, seed, bundle):
    log, engine = (
        [*troubled_log(seed)],
        Engine([load_bundle(bundle)] if bundle else [], learn=False),
    )
    states, decisions = expected = in_memory(log, bundle, learn=False)
    reasons = {one["reason"] for own in decisions.values() for one in own}
    assert len(states) == len(STUDENTS) and reasons >= {"mastered", "wheel_spinning", None}
    assert in_a_folder(log, engine, tmp_path / "data", clock) == expected
    assert on_a_cluster(log, engine, stack, clock) == expected


@pytest.mark.parametrize("seed", [8, 9])
def test_all_three_hosts_agree_while_the_course_changes(stack, tmp_path, clock, seed):
    log, engine = [*with_a_changing_course(troubled_log(seed), seed)], Engine(learn=False)
    states, decisions = expected = in_memory(log, None, learn=False)
    assert any(one["reason"] == "mastered" for own in decisions.values() for one in own)
    assert in_a_folder(log, engine, tmp_path / "data", clock) == expected
    assert on_a_cluster(log, engine, stack, clock) == expected
    replayed = replay_journal(stack, engine).states
    assert {key: dump_state(state) for key, state in replayed.items()} == states


def test_memory_and_a_folder_learn_alike_while_the_course_changes(tmp_path, clock):
    log = [*with_a_changing_course(troubled_log(10), 10)]
    assert in_a_folder(log, Engine(), tmp_path, clock) == in_memory(log, None, learn=True)


@pytest.mark.parametrize("seed", range(4, 8))
def test_memory_and_a_folder_agree_with_learning_on(tmp_path, clock, seed):
    """A cluster learns a moment later than they do, so its numbers differ a little."""
    log = [*troubled_log(seed)]
    assert in_a_folder(log, Engine(), tmp_path, clock) == in_memory(log, None, learn=True)
