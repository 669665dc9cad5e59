"""The rules that need no server."""

from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from learnstream.engine.engine import Engine
from learnstream.runtime.announcing import correction
from learnstream.runtime.cluster import journal
from learnstream.runtime.cluster.kafka.chunks import Cursor
from learnstream.runtime.erasure import admits
from learnstream.runtime.switches import check_active, check_courses_kept, describe
from learnstream.schemas import events
from learnstream.schemas.canonical import canonical_json
from learnstream.schemas.errors import InputError, OperationError
from learnstream.schemas.identity import content_digest
from learnstream.schemas.topics import student_key
from tests.engine.helpers import answers, bkt_bundle, engine_for

KEY = ("default", "s1")
TEXT = st.text(min_size=1, max_size=8)
VALUES = st.dictionaries(TEXT, st.floats(-1e15, 1e15) | st.text(max_size=8), max_size=3)
MOMENTS = st.datetimes(datetime(1970, 1, 2), datetime(2200, 1, 1), timezones=st.just(UTC))
COMMON = {"event_id": TEXT, "student_id": TEXT, "course": TEXT, "timestamp": st.none() | MOMENTS}
SKILLS = st.lists(TEXT, min_size=1, max_size=3)
EVENTS = st.one_of(
    st.builds(events.Response, **COMMON, skills=SKILLS, correct=st.booleans(), values=VALUES),
    st.builds(events.Action, **COMMON, action=TEXT, target=st.none() | TEXT, values=VALUES),
    st.builds(events.Profile, **COMMON, values=VALUES),
    st.builds(events.Resume, **COMMON, skills=SKILLS),
)


@given(EVENTS)
def test_an_event_comes_back_from_the_journal_with_every_field(event):
    key = student_key(event.course, event.student_id) + next(journal.unique_suffixes())
    found = journal.read_record(
        SimpleNamespace(key=key, value=journal.EVENT + canonical_json(event))
    )
    assert {"type": found.event.type, **msgspec.structs.asdict(found.event)} == dict(event)
    assert found.content == content_digest(event)


@pytest.mark.parametrize(
    ("dated", "admitted"),
    [(None, False), (999, False), (1000, False), (1001, True), (2200, True), (9000, False)],
)
def test_only_events_dated_between_the_erasure_and_their_arrival_are_admitted(dated, admitted):
    (event,) = answers("1", timestamp=dated and datetime.fromtimestamp(dated, UTC))
    assert admits(event, erased_at=1000, arrived_at=2000) is admitted


def decided(engine, pattern, generation=1):
    states, outcomes, _ = engine.step({}, answers(pattern))
    state = msgspec.structs.replace(states[KEY], generation=generation)
    return state, [decision for outcome in outcomes for decision in outcome.decisions]


def test_a_switch_announces_only_what_changed():
    eager, wary = engine_for(policy="streak"), engine_for(policy="streak", streak=5)
    _, (stop,) = decided(eager, "1111")
    same, _ = decided(engine_for(policy="streak", streak=4), "1111", generation=2)
    assert correction(eager, KEY, same, "slope", stop) is None
    assert correction(eager, KEY, same, "slope", None).stop

    unstopped, _ = decided(wary, "1111", generation=2)
    lifted = correction(wary, KEY, unstopped, "slope", stop)
    assert (lifted.stop, lifted.generation, lifted.seq, lifted.attempts) == (False, 2, 4, 4)
    assert correction(wary, KEY, unstopped, "slope", lifted) is None
    assert correction(wary, KEY, unstopped, "slope", None) is None


def test_a_decision_that_a_switch_announces_names_the_present_group():
    engine = engine_for(policy="streak")
    played = answers("111", group="7a") + answers("1", start=3, group="7b")
    assert correction(engine, KEY, engine.step({}, played).states[KEY], "slope", None).group == "7b"


def test_a_stale_decision_is_replaced_by_the_latest_as_it_was_published():
    engine = engine_for(policy="streak")
    state, decisions = decided(engine, "1110111")
    replies = [correction(engine, KEY, state, "slope", decision) for decision in decisions]
    assert replies == [decisions[-1], decisions[-1], None]


def test_another_policy_is_refused_with_the_flag_that_differs():
    active = describe(Engine())
    check_active(active, Engine())
    with pytest.raises(OperationError, match=r"--attempt-limit is 50, not 20.*rebuild"):
        check_active(active, engine_for(attempt_limit=20))


def test_a_switch_that_drops_a_course_names_it():
    engine = engine_for(bkt_bundle(0.2, 0.1, 0.2, 0.1))
    check_courses_kept(["default"], engine)
    with pytest.raises(InputError, match=r"'maths'.*--drop-courses"):
        check_courses_kept(["default", "maths"], engine)


def test_a_chunk_that_faust_dropped_is_read_again_with_those_after_it():
    cursor = Cursor("topic", 0, "id", start=0, done=0)
    first, _, third, fourth = (cursor.chunk((), end) for end in (10, 20, 30, 40))
    assert [cursor.take(chunk) for chunk in (first, third, fourth)] == [True, False, False]
    again = cursor.chunk((), 25)
    assert (again.start, cursor.take(again)) == (10, True)
