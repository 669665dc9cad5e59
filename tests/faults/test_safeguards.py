"""The fault suite can fail: it catches each safeguard being switched off."""

import json

import pytest

from tests.faults.faults import FAULTS
from tests.faults.trial import Trial
from tests.faults.verdict import journal_differences


@pytest.mark.parametrize(
    ("safeguard", "fault", "problem"),
    [
        ("compare-and-set", "freeze before commit", "wrong students"),
        ("seek back", "Redis loses its last writes", "wrong students"),
        ("outbox", "kill -9 after commit", "missing predictions"),
    ],
)
def test_a_missing_safeguard_is_caught(install, private_redis, safeguard, fault, problem):
    with Trial(install(redis=private_redis.url), [private_redis], without=safeguard) as trial:
        FAULTS[fault](trial)
        assert problem in trial.verdict().problems


def test_changes_that_take_no_effect_are_caught(install, private_redis):
    with Trial(install(redis=private_redis.url), [private_redis], without="retagging") as trial:
        editor = trial.load.editor
        trial.wait(lambda: editor.edits["retagged"], "an item to be retagged")
        editor.end()
        editor.document["items"][-1]["retired"] ^= True
        unsent = {"type": "enrol", "event_id": "unsent", "student_id": "sim-1", "group": "8a"}
        trial.load.change_class()
        trial.load.published.append(json.dumps(unsent).encode())
        problems = trial.verdict().problems
    assert {"course differs", "answers counted for the wrong skills"} <= problems.keys()
    assert "sim-1" in problems["wrong groups"]
    assert "unsent" in problems["journal differs"]


def test_a_journal_that_differs_is_shown_where_it_first_does():
    a, b, c = (json.dumps({"event_id": x, "student_id": "s1", "type": "action"}) for x in "abc")
    assert journal_differences([a, b, c], [a, b, c]) == []
    assert journal_differences([a, c], [a, b, c]) == [
        {"place": 1, "journal": c, "published": b, "in the journal": 2, "of": 3}
    ]
