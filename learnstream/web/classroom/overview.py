"""A whole class at a glance."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from learnstream.engine.engine import Engine
from learnstream.runtime.host import Student
from learnstream.schemas.identity import StudentKey
from learnstream.web.classroom.standing import STUCK, Standing, maximum_score, standing
from learnstream.web.classroom.views import ClassView, Order, SkillColumn, TestItem

MAX_STUDENTS = 5000
PAGE_LENGTH = 50

_HELP_SHOWN = 8
_SKILLS_SHOWN = 200


class Classroom:
    """Remembers each student's standing, so a refresh runs the models only for those who moved."""

    def __init__(self, low_score: float) -> None:
        self._low_score = low_score
        self._known: dict[StudentKey, tuple[tuple[int, ...], Standing]] = {}

    def view(
        self,
        engine: Engine,
        course: str,
        members: Sequence[Student],
        search: str,
        order: Order,
        page: int,
    ) -> ClassView:
        if len(self._known) > 2 * MAX_STUDENTS:
            self._known = {}
        by_name = sorted(members, key=lambda student: natural_order(student.student_id))
        everyone = [self._standing(engine, course, student) for student in by_name]
        by_need = sorted(everyone, key=lambda student: student.need)
        needing_help = [student.row for student in by_need if student.row.concerns]
        matches = [
            student.row
            for student in (by_need if order == "need" else everyone)
            if search.casefold() in student.row.student_id.casefold()
        ]
        pages = max(math.ceil(len(matches) / PAGE_LENGTH), 1)
        page = min(page, pages)
        scores = [student.posttest.expected_score for student in everyone if student.posttest]
        skills = _skill_columns(everyone)
        return ClassView(
            students=len(everyone),
            maximum_score=maximum_score(engine.course(course)),
            mean_score=fmean(scores) if scores else None,
            needing_help=len(needing_help),
            help=needing_help[:_HELP_SHOWN],
            items=_test_items(everyone),
            skills=sorted(skills[:_SKILLS_SHOWN], key=lambda skill: natural_order(skill.name)),
            skill_count=len(skills),
            rows=matches[(page - 1) * PAGE_LENGTH : page * PAGE_LENGTH],
            matches=len(matches),
            page=page,
            pages=pages,
        )

    def _standing(self, engine: Engine, course: str, student: Student) -> Standing:
        key = (course, student.student_id)
        version = (student.state.generation, student.state.seq, hash(student.trail))
        known = self._known.get(key)
        if known is None or known[0] != version:
            known = self._known[key] = version, standing(engine, course, student, self._low_score)
        return known[1]


def natural_order(name: str) -> tuple[list[str | int], str]:
    """Puts s2 before s10."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def _skill_columns(students: Sequence[Standing]) -> list[SkillColumn]:
    """Those that most students have met come first."""
    reasons: defaultdict[str, Counter[str | None]] = defaultdict(Counter)
    for student in students:
        for name, skill in student.row.skills.items():
            reasons[name][skill.reason] += 1
    columns = [
        SkillColumn(
            name=name,
            students=counts.total(),
            mastered=counts["mastered"],
            stuck=sum(counts[reason] for reason in STUCK),
        )
        for name, counts in reasons.items()
    ]
    return sorted(columns, key=lambda column: -column.students)


def _test_items(students: Sequence[Standing]) -> list[TestItem]:
    chances: defaultdict[str, list[float]] = defaultdict(list)
    for student in students:
        if student.posttest and student.posttest.items:
            for name, chance in student.posttest.items.items():
                chances[name].append(chance)
    items = [
        TestItem(name=name, chance=fmean(own), likely_to_miss=sum(chance < 0.5 for chance in own))
        for name, own in chances.items()
    ]
    return sorted(items, key=lambda item: item.chance)
