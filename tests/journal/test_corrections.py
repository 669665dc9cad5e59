"""What tutors are told when the last decision that they saw is not the true one."""

import msgspec

from learnstream.journal.rebuild import correction
from tests.engine.helpers import answers, engine_for

KEY = ("default", "s1")


def decided(engine, pattern, generation=1):
    states, outcomes, _ = engine.step({}, answers(pattern))
    state = msgspec.structs.replace(states[KEY], generation=generation)
    return state, [decision for outcome in outcomes for decision in outcome.decisions]


def test_a_switch_announces_only_what_changed():
    eager, wary = engine_for(policy="streak"), engine_for(policy="streak", streak=5)
    _, (stop,) = decided(eager, "1111")
    same, _ = decided(engine_for(policy="streak", streak=4), "1111", generation=2)
    assert correction(eager, KEY, same, "slope", stop, None) is None
    assert correction(eager, KEY, same, "slope", None, None).stop

    unstopped, _ = decided(wary, "1111", generation=2)
    lifted = correction(wary, KEY, unstopped, "slope", stop, None)
    assert (lifted.stop, lifted.generation, lifted.seq, lifted.attempts) == (False, 2, 4, 4)
    assert correction(wary, KEY, unstopped, "slope", lifted, None) is None
    assert correction(wary, KEY, unstopped, "slope", None, None) is None


def test_a_decision_that_a_switch_announces_names_the_present_group():
    engine = engine_for(policy="streak")
    played = answers("111", group="7a") + answers("1", start=3, group="7b")
    assert (
        correction(engine, KEY, engine.step({}, played).states[KEY], "slope", None, None).group
        == "7b"
    )


def test_a_stale_decision_is_replaced_by_the_latest_as_it_was_published():
    engine = engine_for(policy="streak")
    state, decisions = decided(engine, "1110111")
    replies = [correction(engine, KEY, state, "slope", decision, None) for decision in decisions]
    assert replies == [decisions[-1], decisions[-1], None]
