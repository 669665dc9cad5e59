"""Reading a state without changing it."""

import math
from collections.abc import Sequence

import numpy as np

from learnstream.engine.arrays import ints, published
from learnstream.engine.course import Course
from learnstream.engine.skills.model import Knowledge, Questions
from learnstream.engine.state import LastDecision, SkillState, StudentState
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.outputs import CandidateForecast, Decision, SkillStatus, StudentStatus

Candidate = tuple[str | None, tuple[str, ...]]
"""(item, skills) of a question that a tutor might ask."""

_UNPRACTISED = SkillState(knowledge=b"")


def as_decision(
    course: Course, key: StudentKey, generation: int, skill: str, last: LastDecision
) -> Decision:
    """A stored decision as it is published."""
    return Decision(
        course=key[0],
        student_id=key[1],
        group=last.group,
        skill=skill,
        event_id=last.event_id,
        generation=generation,
        seq=last.seq,
        model=course.id,
        stop=last.reason is not None,
        reason=last.reason,
        policy=course.policy.settings.policy,
        attempts=last.attempts,
        p_correct=last.p_correct,
        p_mastery=last.p_mastery,
    )


def student_status(course: Course, key: StudentKey, state: StudentState) -> StudentStatus:
    """Every skill that the student has met, and the post-test forecast."""
    model = course.bundle.posttest
    return StudentStatus(
        course=key[0],
        student_id=key[1],
        group=state.group,
        generation=state.generation,
        seq=state.seq,
        model=course.id,
        skills=_skill_statuses(course, state, list(state.skills)),
        posttest=model.read(course.play([state.play]))[0] if model else None,
    )


def candidate_forecasts(
    course: Course, state: StudentState, candidates: Sequence[Candidate]
) -> list[CandidateForecast]:
    """The chance of each question, asked next at no particular time."""
    bundle = course.bundle
    names = [name for _, skills in candidates for name in skills]
    questions = Questions(
        items=ints(bundle.items.row(item) for item, _ in candidates),
        pause=np.full(len(candidates), math.nan),
        owners=ints(row for row, (_, skills) in enumerate(candidates) for _ in skills),
        skills=ints(map(bundle.skills.row, names)),
        rest=np.full(len(names), math.nan),
    )
    chances = course.model.predict(_knowledge(course, state, len(candidates), names), questions)
    statuses = _skill_statuses(course, state, list(dict.fromkeys(names)))
    return [
        CandidateForecast(
            item=item,
            predicted=chance,
            known=bundle.knows(item, skills),
            skills={name: statuses[name] for name in skills},
        )
        for (item, skills), chance in zip(candidates, published(chances), strict=True)
    ]


def _knowledge(course: Course, state: StudentState, questions: int, names: list[str]) -> Knowledge:
    skills = [(name, state.skills.get(name, _UNPRACTISED).knowledge) for name in names]
    return course.knowledge([state.knowledge] * questions, skills)


def _skill_statuses(
    course: Course, state: StudentState, names: list[str]
) -> dict[str, SkillStatus]:
    knowledge = _knowledge(course, state, len(names), names)
    typical = Questions.typical(ints(map(course.bundle.skills.row, names)))
    chances = published(course.model.predict(knowledge, typical))
    mastery = course.model.mastery(knowledge)
    masteries = [None] * len(names) if mastery is None else published(mastery)
    statuses = {}
    for name, p_correct, p_mastery in zip(names, chances, masteries, strict=True):
        skill = state.skills.get(name, _UNPRACTISED)
        statuses[name] = SkillStatus(
            attempts=skill.attempts,
            p_correct=p_correct,
            p_mastery=p_mastery,
            known=name in course.bundle.skills,
            stop=skill.reason is not None,
            reason=skill.reason,
        )
    return statuses
