"""A whole class at a glance: who needs help, what to reteach, and a page of students."""

import math

import numpy as np

from learnstream.models.arrays import Bools, Floats, Ints
from learnstream.models.practice import Practice
from learnstream.web.classroom.names import folded
from learnstream.web.classroom.progress import (
    ACROSS_SKILLS,
    DUE,
    MASTERED,
    ON_ONE_SKILL,
    PROGRESS,
    STRUGGLING,
    STUCK,
    latest_answers,
    moment,
)
from learnstream.web.classroom.summary import WEEK, ClassSummary
from learnstream.web.classroom.views import (
    Cell,
    ClassView,
    Order,
    Practiser,
    Review,
    Row,
    SkillColumn,
    SkillView,
    TestItem,
)

PAGE_LENGTH = 50
MOST_SKILLS = 200

_GETTING_ON = 2 / 3
_NEWS_SECONDS = 5 * 60
_LESSON_SECONDS = 45 * 60
_STALE_SECONDS = 4 * WEEK
_MOST_IN_NEED, _MOST_EARLIER = 100, 30
_STUDENTS_NAMED = 3


def class_view(
    summary: ClassSummary,
    *,
    search: str,
    order: Order,
    page: int,
    columns: int,
) -> ClassView:
    """The class, with a page of rows by `columns` skills. Each row's `skills` is left to fill."""
    lesson, week = summary.now - _LESSON_SECONDS, summary.now - WEEK
    moved_on, lasting = _has_moved_on(summary), summary.has_lasting_trouble
    held_back = summary.has_tried_again | lasting & ~moved_on
    in_need = _in_need(summary, lesson, np.where(moved_on, np.nan, summary.stuck_at), held_back)
    earlier = _in_need(summary, week, summary.stuck_at, lasting)
    earlier = earlier[~np.isin(earlier, in_need)]
    matches = _matching(
        summary, _ordered(summary, order, np.concatenate([in_need, earlier])), search
    )
    pages = max(math.ceil(len(matches) / PAGE_LENGTH), 1)
    page = min(page, pages)
    skills = _skill_columns(summary)
    shown = {skill.name for skill in skills[:columns]}
    return ClassView(
        students=len(summary.students),
        working=np.count_nonzero(summary.active_at >= lesson),
        active_at=moment(np.fmax.reduce(summary.active_at, initial=np.nan)),
        maximum_score=summary.maximum_score,
        mean_score=np.nanmean(summary.scores) if summary.maximum_score else None,
        needing_help=len(in_need),
        help=[summary.glance(place, lesson) for place in in_need[:_MOST_IN_NEED]],
        earlier=[summary.glance(place, week) for place in earlier[:_MOST_EARLIER]],
        skills=skills,
        skill_count=len(summary.skills),
        due_students=np.count_nonzero(summary.by_student[:, DUE]),
        reviews=_reviews(summary),
        questions=summary.misses.most_missed(),
        items=_test_items(summary),
        rows=[
            _row(summary, place, shown)
            for place in matches[(page - 1) * PAGE_LENGTH : page * PAGE_LENGTH]
        ],
        matches=len(matches),
        page=page,
        pages=pages,
    )


def skill_view(summary: ClassSummary, skill: str) -> SkillView:
    """One of `summary.skills`, and each student who has practised it."""
    row = summary.skills.index(skill)
    own = _most_pressing_first(summary, np.flatnonzero(summary.skill_rows == row))
    practised_at = summary.practised_at()[row]
    return SkillView(
        skill=_skill_column(summary, row, practised_at, own[summary.progress[own] <= STRUGGLING]),
        students=[
            Practiser(
                **dict(summary.person(place)),
                standing=PROGRESS[code],
                practised_at=moment(at),
                recent=latest_answers(attempts, history, ON_ONE_SKILL.window),
            )
            for place, code, (attempts, history, at) in zip(
                summary.owners[own].tolist(),
                summary.progress[own].tolist(),
                summary.pairs[own][["attempts", "history", "at"]].tolist(),
                strict=True,
            )
        ],
        questions=summary.misses.most_missed(skill),
    )


def _has_moved_on(summary: ClassSummary) -> Bools:
    """Whose stop is some minutes old, and who has gone on to get most answers right."""
    asked = np.minimum(summary.recent.attempts, ACROSS_SKILLS.window)
    getting_on = summary.recent.rights_in_last(ACROSS_SKILLS.window) >= _GETTING_ON * asked
    is_news = summary.stopped_at >= np.fmin(summary.answered_at, summary.now - _NEWS_SECONDS)
    moved_on: Bools = getting_on & ~is_news
    return moved_on


def _in_need(summary: ClassSummary, since: float, stuck_at: Floats, lasting: Bools) -> Ints:
    """Those whose answers show trouble, the latest first; then `lasting`; then by the forecast."""
    trouble_at = np.fmax(stuck_at, summary.struggling_at)
    troubled = np.flatnonzero(trouble_at >= since)
    minutes_ago = np.maximum(summary.now - trouble_at[troubled], 0) // 60
    rights = summary.recent.rights_in_last(ACROSS_SKILLS.window)[troubled]
    calm = ~(trouble_at >= since)
    worrying = np.flatnonzero((summary.worrying_at >= since) & calm & ~lasting)
    return np.concatenate(
        [
            troubled[np.lexsort([rights, minutes_ago])],
            np.flatnonzero(lasting & calm),
            worrying[summary.scores[worrying].argsort()],
        ]
    )


def _ordered(summary: ClassSummary, order: Order, in_need: Ints) -> Ints:
    if order == "name":
        return np.arange(len(summary.students))
    if order == "score":
        return summary.scores.argsort(kind="stable")
    tally = summary.by_student
    others = np.lexsort([summary.scores, -tally[:, STRUGGLING], -tally[:, STUCK]])
    return np.concatenate([in_need, others[~np.isin(others, in_need)]])


def _matching(summary: ClassSummary, places: Ints, search: str) -> list[int]:
    """Those whose name or id holds every word of the search."""
    words = folded(search).split()

    def matches(place: int) -> bool:
        person = summary.person(place)
        text = folded(f"{person.name or ''} {person.student_id}")
        return all(word in text for word in words)

    return [place for place in places.tolist() if not words or matches(place)]


def _row(summary: ClassSummary, place: int, shown: set[str]) -> Row:
    pairs = summary.pairs[summary.students[place].pairs][["attempts", "history"]].tolist()
    cells = {
        name: Cell(standing=progress, right=sum(latest), asked=len(latest))
        for (name, progress), (attempts, history) in zip(
            summary.progress_of(place).items(), pairs, strict=True
        )
        if name in shown
        for latest in [latest_answers(attempts, history, ON_ONE_SKILL.window)]
    }
    return Row(**dict(summary.glance(place)), cells=cells, skills={})


def _skill_columns(summary: ClassSummary) -> list[SkillColumn]:
    """Those with most students behind come first, unless the class left them four weeks ago."""
    practised_at = summary.practised_at()
    stale = practised_at < practised_at.max(initial=0) - _STALE_SECONDS
    stuck, struggling = summary.by_skill[:, STUCK], summary.by_skill[:, STRUGGLING]
    behind_count, size = stuck + struggling, summary.by_skill.sum(axis=1)
    ranked = np.lexsort([-size, -stuck, -behind_count, stale, behind_count == 0])
    behind = _most_pressing_first(summary, np.flatnonzero(summary.progress <= STRUGGLING))
    behind_on = summary.skill_rows[behind]
    return [
        _skill_column(summary, row, practised_at[row], behind[behind_on == row])
        for row in ranked[:MOST_SKILLS]
    ]


def _skill_column(
    summary: ClassSummary, row: int, practised_at: float, behind: Ints
) -> SkillColumn:
    tally = summary.by_skill[row]
    return SkillColumn(
        name=summary.skills[row],
        students=tally.sum(),
        mastered=tally[MASTERED] + tally[DUE],
        stuck=tally[STUCK],
        struggling=tally[STRUGGLING],
        practised_at=moment(practised_at or None),
        behind=[summary.person(place) for place in summary.owners[behind[:_STUDENTS_NAMED]]],
    )


def _most_pressing_first(summary: ClassSummary, pairs: Ints) -> Ints:
    """By progress, and within one those with the fewest recent right answers first."""
    practice = Practice(summary.pairs["attempts"][pairs], summary.pairs["history"][pairs])
    rights = practice.rights_in_last(ON_ONE_SKILL.window)
    return pairs[np.lexsort([summary.owners[pairs], rights, summary.progress[pairs]])]


def _reviews(summary: ClassSummary) -> list[Review]:
    due = summary.by_skill[:, DUE]
    most_first = (-due).argsort(kind="stable")[: min(np.count_nonzero(due), MOST_SKILLS)]
    return [Review(skill=summary.skills[row], students=due[row]) for row in most_first]


def _test_items(summary: ClassSummary) -> list[TestItem]:
    items = [
        TestItem(name=name, chance=shares.mean(), likely_to_miss=np.count_nonzero(shares < 0.5))
        for name, shares in zip(
            summary.test.items if summary.test else (), summary.shares.T, strict=False
        )
    ]
    return sorted(items, key=lambda item: item.chance)
