"""Voids, regrades, renames and erasures, as the gateway's callers see them on both hosts."""

import pytest

from learnstream.engine.engine import Engine
from learnstream.hosts.opening import Cluster, open_host
from tests.hosts.hosts import opened
from tests.support.waiting import wait_until
from tests.web.gateways import Caller, answer, mastering, serving, spinning


def correction(kind, student="ada", **fields):
    return {"type": kind, "event_id": answer()["event_id"], "student_id": student, **fields}


def attempts(api, student="ada"):
    return {name: one["attempts"] for name, one in api.student(student).json()["skills"].items()}


def test_a_void_and_a_rename_change_the_state_and_may_be_sent_again(api):
    first, second = answer("ada"), answer("ada")
    sent = [correction("void", target=second["event_id"]), first, second]
    assert api.statuses(sent) == ["applied"] * 3
    wait_until(lambda: attempts(api) == {"slope": 1})
    assert api.statuses([*sent, correction("rename", skill="slope", to="gradient")]) == [
        *["duplicate"] * 3,
        "applied",
    ]
    wait_until(lambda: attempts(api) == {"gradient": 1})


def test_a_regrade_reaches_the_stream_as_a_decision_of_a_higher_generation(api):
    wrong = spinning("ada")
    api.publish(wrong)
    with api.decisions() as stream:
        stuck = next(iter(stream))
        api.publish([correction("regrade", target=one["event_id"], correct=True) for one in wrong])
        mended = next(one for one in stream if one["reason"] == "mastered")
    assert (stuck["reason"], mended["generation"] > stuck["generation"]) == ("wheel_spinning", True)


@pytest.mark.parametrize(
    ("sent", "from_the_teacher"),
    [
        (correction("void", target="e"), 200),
        (correction("regrade", target="e", correct=True), 200),
        (correction("rename", skill="slope", to="gradient"), 403),
    ],
    ids=["void", "regrade", "rename"],
)
def test_a_player_corrects_nothing_and_a_teacher_only_answers_of_their_own_students(
    holder, sent, from_the_teacher
):
    holder("server").publish(answer("ada", group="7a"))
    callers = [
        holder("player", "ada", ["7a"]),
        *(holder("teacher", None, [g]) for g in ("7b", "7a")),
    ]
    statuses = [caller.try_to_publish(sent).status_code for caller in callers]
    assert statuses == [403, 403, from_the_teacher]


def test_an_erasure_is_a_named_event_for_those_who_could_hear_the_student(place, course):
    with serving(open_host(place, Engine())) as address, Caller(address, course) as api:
        api.publish(mastering("ada", group="7a"))
        with api.decisions(group="7a") as own, api.decisions(group="7b") as other:
            assert [name for name, _ in (next(own.events()), next(own.events()))] == [
                None,
                "current",
            ]
            assert next(other.events()) == ("current", None)
            with opened(place) as operator:
                operator.erase([(course, "ada")])
            name, notice = next(own.events())
            assert (name, notice["type"], notice["student_id"]) == ("erasure", "erasure", "ada")
            api.publish(mastering("bo", group="7b"))
            assert next(other.events())[1]["student_id"] == "bo"


def test_a_listener_that_has_had_no_decision_misses_none_across_a_restart(place, course):
    def gateway():
        return serving(open_host(place, Engine()))

    with gateway() as address, Caller(address, course) as api, api.decisions() as stream:
        assert next(stream.events()) == ("current", None) and stream.last_id
    with gateway() as address, Caller(address, course) as api:
        api.publish([*mastering("ada"), correction("resume", skills=["slope"])])
        with api.decisions(last_event_id=stream.last_id) as stream:
            reasons = [decision[2] for decision in stream.take(1)]
            # A cluster's new gateway has only the current decision, and a folder has each.
            assert reasons == ([None] if isinstance(place, Cluster) else ["mastered"])
