"""Students who stay open across steps end as those who are stored after every event."""

import random
from unittest.mock import Mock

import msgspec
import pytest

import learnstream
from learnstream.engine.engine import Engine
from learnstream.engine.state import dump_state, load_state
from learnstream.hosts.memory import MemoryHost
from learnstream.models.bundle_files import load_bundle
from learnstream.models.vocabulary import item_key
from learnstream.schemas.errors import OperationError
from learnstream.schemas.event_structs import ActionStruct, ResponseStruct, ResumeStruct, VoidStruct
from learnstream.tutoring.policies.calibrated import Calibrated
from learnstream.web.demo import BUNDLE
from tests.engine.helpers import after, answers


def varied_events(count, chance):
    for number in range(count):
        skills = tuple(chance.sample(["microbes", "slope", "area"], chance.randrange(3)))
        common = {
            "event_id": f"e{number}",
            "student_id": f"s{chance.randrange(3)}",
            "timestamp": chance.choice([None, after(40 * number)]),
        }
        if (kind := chance.random()) < 0.02 and skills:
            yield ResumeStruct(**common, skills=skills)
        elif kind < 0.2:
            yield ActionStruct(**common, action="walk")
        else:
            item = chance.choice([None, *(f"q{at}" for at in range(20))])
            right, attempt = chance.random() < 0.8, chance.choice([1, 1, 1, 2])
            yield ResponseStruct(**common, skills=skills, item=item, correct=right, attempt=attempt)


@pytest.mark.parametrize("predictor", [None, "best", "bkt"])
def test_reading_the_states_between_steps_changes_nothing(predictor):
    bundles = [load_bundle(BUNDLE)] if predictor else []
    engine, chance = Engine(bundles, predictor=predictor or "best", learn=False), random.Random(1)
    events, stored, alone = list(varied_events(400, chance)), {}, []
    for event in events:
        step = engine.step({key: load_state(one) for key, one in stored.items()}, [event])
        stored |= {key: dump_state(state) for key, state in step.states.items()}
        alone += step.outcomes

    replay, together = MemoryHost(engine), []
    while len(together) < len(events):
        together += replay.step(events[len(together) :][: chance.randint(1, 30)])
        if chance.random() < 0.3:
            assert sum(state.seq for state in replay.states.values()) == len(together)
    assert any(outcome.decisions for outcome in alone)
    assert together == alone
    assert {key: dump_state(state) for key, state in replay.states.items()} == stored


def test_a_skill_keeps_its_latest_items():
    items = [f"q{number}" for number in [*range(20), 15, 19, 19, 2]]
    events = [
        ResponseStruct(
            event_id=f"e{at}", student_id="s1", item=item, skills=("slope",), correct=True
        )
        for at, item in enumerate(items)
    ]
    (state,) = Engine().step({}, events).states.values()
    newest_first = [*map(item_key, reversed(items))]
    assert state.skills["slope"].items == b"".join(
        key.to_bytes(4, "little") for key in newest_first[:16]
    )


def test_a_predictor_that_does_not_learn_keeps_what_the_learning_one_stored():
    bundle, events = load_bundle(BUNDLE), answers("1101")
    learnt = Engine([bundle]).step({}, events[:3]).states
    (before,) = learnt.values()
    (later,) = Engine([bundle], predictor="bkt").step(learnt, events[3:]).states.values()
    assert later.skills["slope"].attempts == 4
    assert later.skills["slope"].online == before.skills["slope"].online != b""
    assert later.online == before.online != b""


def test_after_an_interrupted_step_no_number_is_given(monkeypatch):
    replay, events = MemoryHost(Engine()), answers("1" * 12)
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Calibrated, "reasons", Mock(side_effect=KeyboardInterrupt))
        replay.step(events)
    with pytest.raises(OperationError, match="interrupted"):
        replay.step(events)
    with pytest.raises(OperationError, match="interrupted"):
        replay.states.get(("default", "s1"))


def test_after_an_interrupted_derivation_no_number_is_given(monkeypatch):
    replay, events = MemoryHost(Engine()), answers("111")
    replay.step([*events, VoidStruct(event_id="v", student_id="s1", target=events[0].event_id)])
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(
            "learnstream.journal.processor.state_of", Mock(side_effect=KeyboardInterrupt)
        )
        replay.settle()
    with pytest.raises(OperationError, match="interrupted"):
        replay.states.get(("default", "s1"))


def test_a_void_shows_even_if_its_call_was_interrupted_before_the_derivation(monkeypatch):
    live, events = learnstream.live(), answers("111")
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(MemoryHost, "settle", Mock(side_effect=KeyboardInterrupt))
        live.apply(
            [
                *map(msgspec.to_builtins, events),
                {"type": "void", "event_id": "v", "student_id": "s1", "target": "e0"},
            ]
        )
    assert live.state("s1").skills["slope"].attempts == 2
