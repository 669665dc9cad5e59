"""What a class's summary keeps of stored states."""

import numpy as np
from msgspec.structs import replace

from learnstream.engine.engine import Engine
from learnstream.engine.state import LastDecision, SkillState, StudentState, dump_state
from learnstream.hosts.host import Student
from learnstream.web.classroom.progress import PAIR, REASONS, pairs_of
from learnstream.web.classroom.questions import Questions
from learnstream.web.classroom.summary import ClassLoader


def test_a_pair_holds_the_skills_fields_with_nan_for_unknown_times():
    stop = LastDecision("mastered", "e1", 1, 3, 0.5, None, None, at=3.0)
    full = SkillState(
        b"k", attempts=70_000, history=2**62, decision=stop, practised_at=7.5, review_at=9.0
    )
    stopped, new = np.frombuffer(
        pairs_of({"a": full, "b": SkillState(b"k")}, {"b"}, True), PAIR
    ).tolist()
    assert stopped == (70_000, 2**62, REASONS["mastered"], 7.5, 3.0, 9.0, 3.0, True, *[False] * 6)
    np.testing.assert_equal(
        new, (0, 0, REASONS[None], *[np.nan] * 4, False, False, True, *[False] * 4)
    )


def test_a_class_has_only_the_skills_that_were_practised():
    course = Engine().course("default")
    lifted = SkillState(b"", decision=LastDecision(None, "e1", 1, 0, 0.5, None, None))
    skills = {
        "gone": lifted,
        "old": replace(lifted, knowledge=b"k"),
        "new": replace(lifted, online=b"o"),
    }
    states = [StudentState(), StudentState(seq=1, model=course.id, skills=skills)]
    loader = ClassLoader(course, Questions({"q": ("old",)}))
    for place, state in enumerate(states):
        loader.add([Student(f"s{place}", dump_state(state))])
    assert [*loader.skills] == [name for name, skill in skills.items() if skill.is_practised]
    assert [(one.student_id, one.pairs) for one in loader.students] == [("s1", slice(0, 2))]
