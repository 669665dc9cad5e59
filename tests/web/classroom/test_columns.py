"""Columns read from stored bytes hold what decoding each state would give."""

import random
from operator import attrgetter
from typing import get_args

import numpy as np
import pytest
from msgspec import Raw, msgpack
from msgspec.structs import astuple, replace

from learnstream.engine.engine import Engine
from learnstream.engine.state import LastDecision, SkillState, StudentState, dump_state
from learnstream.hosts.host import Student
from learnstream.schemas.errors import OperationError
from learnstream.schemas.outputs import Reason
from learnstream.web.classroom.columns import SkillColumns
from learnstream.web.classroom.questions import Questions
from learnstream.web.classroom.register import Register

NAMES = ["a", "b", "ab", "ba", "é" * 16, "x" * 255, "数" * 255, *(f"skill {n}" for n in range(30))]
WHOLE, FLOATS = ["attempts", "history"], ["practised_at", "review_at", "decision.at"]


def random_skill(draw):
    """As a list, which may end early like those that an earlier release stored."""

    def time():
        return draw.choice([None, 7, draw.uniform(0, 2e9)])

    def blob():
        return draw.randbytes(draw.choice([0, 4, 64, 300]))

    reason = draw.choice([None, *get_args(Reason)])
    decision = LastDecision(reason, draw.choice(NAMES), 70_000, 3, 0.5, None, "7a", 0.25, time())
    counts = [draw.getrandbits(draw.randrange(63)) for _ in range(3)]
    last = draw.choice([None, astuple(decision), astuple(decision)[:7]])
    skill = SkillState(blob(), time(), *counts, last, blob(), blob(), time(), time(), 0.5)
    return astuple(skill)[: draw.choice([6, None])]


@pytest.mark.parametrize("seed", range(5))
def test_columns_equal_the_decoded_fields(seed):
    draw = random.Random(seed)
    stored = [
        msgpack.encode({name: random_skill(draw) for name in draw.sample(NAMES, size)})
        for size in (3, 0, 30, 16, 15)
    ]
    decoded = [msgpack.decode(one, type=dict[str, SkillState]) for one in stored]
    skills = [skill for own in decoded for skill in own.values()]

    def expected(field):
        read = attrgetter(field)
        return [read(one) if one.decision or "." not in field else None for one in skills]

    columns = SkillColumns([*map(Raw, stored)], [*WHOLE, *FLOATS, "items", "decision.reason"])
    assert columns.owners.tolist() == [place for place, own in enumerate(decoded) for _ in own]
    for field in WHOLE:
        assert columns.whole(field).tolist() == expected(field)
    for field in FLOATS:
        np.testing.assert_array_equal(columns.floats(field), np.array(expected(field), float))
    spans = zip(*columns.spans("items"), strict=True)
    assert [columns.data[at : at + size].tobytes() for at, size in spans] == expected("items")
    reasons, places = columns.texts("decision.reason")
    assert [reasons[place] or None for place in places] == expected("decision.reason")
    names, places = columns.texts("name")
    assert [names[place] for place in places] == [name for own in decoded for name in own]
    assert len(names) == len(set(names))


@pytest.mark.parametrize(
    "skills",
    [
        2**40,
        [1],
        {1: [b""]},
        {"a": 2**40},
        {"a": [-1]},
        {"a": [[[1]]]},
        {"a": [[1] * 99]},
        {"a": [1] * 99},
    ],
)
def test_skills_of_another_shape_are_called_damaged(skills):
    with pytest.raises(OperationError, match="damaged"):
        SkillColumns([Raw(msgpack.encode(skills))], WHOLE)


def test_a_class_has_only_the_skills_that_were_practised():
    course = Engine().course("default")
    lifted = SkillState(b"", decision=LastDecision(None, "e1", 1, 0, 0.5, None, None))
    skills = {
        "gone": lifted,
        "old": replace(lifted, knowledge=b"k"),
        "new": replace(lifted, online=b"o"),
    }
    states = [StudentState(), StudentState(seq=1, model=course.id, skills=skills)]
    register = Register(course, Questions({"q": ("old",)}))
    for place, state in enumerate(states):
        register.add([Student(f"s{place}", dump_state(state))])
    assert [*register.skills] == [name for name, skill in skills.items() if skill.is_practised]
    assert [(one.student_id, one.pairs) for one in register.students] == [("s1", slice(0, 2))]
