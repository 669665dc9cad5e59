"""The reviews that a class is due, ranked by how far they have faded."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from learnstream.engine.view import View
from learnstream.models.arrays import Ints
from learnstream.web.classroom.progress import DUE, LAPSED
from learnstream.web.classroom.summary import ClassSummary, sample
from learnstream.web.classroom.views import Fading, Review

Chances = Mapping[str, Mapping[str, Fading]]
"""By student and skill."""

_MOST_STUDENTS = 100


def due_counts(tally: Ints) -> Ints:
    """For each row of a summary's tally. A lapse needs a review most of all."""
    counts: Ints = tally[:, DUE] + tally[:, LAPSED]
    return counts


def due_skills(summary: ClassSummary) -> dict[str, list[str]]:
    """What each student is due to review. The models run for each, so a large class is sampled."""
    return {
        summary.students[place].student_id: [
            name for name, now in summary.progress_of(place).items() if now in ("due", "lapsed")
        ]
        for place in sample(np.flatnonzero(due_counts(summary.by_student)).tolist(), _MOST_STUDENTS)
    }


def due_on(summary: ClassSummary, skill: str) -> dict[str, list[str]]:
    """As `due_skills`, for one skill and all of its students."""
    due = (summary.skill_rows == summary.skills.index(skill)) & np.isin(
        summary.progress, (DUE, LAPSED)
    )
    return {summary.students[place].student_id: [skill] for place in summary.owners[due]}


def fading(view: View, skills: Sequence[str]) -> dict[str, Fading]:
    """One student's chances on these skills."""
    own = view.state.skills
    statuses = view.status(name for name in skills if name in own).skills
    return {
        name: Fading(today=one.p_correct, was=own[name].p_correct) for name, one in statuses.items()
    }


def reviews(summary: ClassSummary, chances: Chances) -> list[Review]:
    """First the skill that most of those who are due would get wrong today."""
    by_skill = defaultdict(list)
    for own in chances.values():
        for name, chance in own.items():
            by_skill[name].append(chance)
    found = [
        Review(skill=name, students=students, chance=_mean(by_skill[name]))
        for name, students in zip(
            summary.skills, due_counts(summary.by_skill).tolist(), strict=True
        )
        if students
    ]
    return sorted(
        found, key=lambda one: one.students * ((one.chance.today if one.chance else 0.5) - 1)
    )


def _mean(chances: list[Fading]) -> Fading | None:
    if not chances:
        return None
    was = [one.was for one in chances if one.was is not None]
    return Fading(today=fmean(one.today for one in chances), was=fmean(was) if was else None)
