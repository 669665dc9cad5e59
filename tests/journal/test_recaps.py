"""A recap that takes in late events gives what the whole history gives, for much less work."""

import random
from datetime import timedelta

import pytest
from msgspec.structs import replace

from learnstream.engine.engine import Engine
from learnstream.engine.history import Arrival, state_of
from learnstream.engine.learning import Learnt
from learnstream.journal import recaps
from learnstream.journal.recaps import Recap
from learnstream.schemas.event_structs import (
    ActionStruct,
    RenameStruct,
    ResponseStruct,
    VoidStruct,
)
from learnstream.tutoring.contents import NO_CONTENTS
from tests.engine.helpers import MORNING

ENGINE, KEY = Engine(), ("default", "s1")
LEARNT = Learnt(ENGINE)


def answer(name, minute, **fields):
    about = {"event_id": name, "student_id": "s1", "item": f"q{minute % 7}", "skills": ("a",)}
    when = MORNING + timedelta(minutes=minute)
    return ResponseStruct(**about | {"correct": minute % 3 > 0, "timestamp": when} | fields)


def troubled(chance):
    for now in range(0, 3000, 20):
        name, back = f"e{now}", chance.choice([0, 0, 0, 3, 45, 130, 130, 2000])
        event = answer(name, now - back, attempt=chance.choice([1, None]))
        about = {"event_id": name, "student_id": "s1"}
        rare = [
            replace(event, timestamp=None),
            replace(event, attempt_id=f"try{chance.randrange(6)}"),
            replace(event, skills=("b",), group=name),
            ActionStruct(**about, action="read", timestamp=event.timestamp),
            VoidStruct(**about, target=f"e{now + chance.choice([-20, 40])}"),
            RenameStruct(**about, skill="b", to="c"),
        ]
        event = chance.choice(rare) if chance.random() < 0.25 else event
        yield Arrival(event, MORNING.timestamp() + 60 * now)


@pytest.mark.parametrize("seed", range(3))
def test_it_gives_the_state_of_the_whole_history(seed, monkeypatch):
    monkeypatch.setattr(recaps, "_STEPS_APART", 4)
    monkeypatch.setattr(recaps, "_CHECKPOINTS", 5)
    arrivals, resumed = [*troubled(random.Random(seed))], 0
    recap = Recap(ENGINE, KEY, arrivals[:2], LEARNT, NO_CONTENTS)
    for end in range(4, len(arrivals), 2):
        if recap.add(arrivals[end - 2 : end], LEARNT):
            resumed += 1
        else:
            recap = Recap(ENGINE, KEY, arrivals[:end], LEARNT, NO_CONTENTS)
        assert recap.state == state_of(ENGINE, KEY, arrivals[:end], LEARNT)
    assert 30 < resumed < 70


def test_the_work_follows_the_lateness_and_not_the_history():
    def work(length, back):
        history = [Arrival(answer(f"e{at}", at)) for at in range(length)]
        recap = Recap(ENGINE, KEY, history, LEARNT, NO_CONTENTS)
        assert recap.add([Arrival(answer("late", length - back))], LEARNT)
        return recap.work

    assert work(512, 10) == work(5120, 10) < work(5120, 1000) / 3
