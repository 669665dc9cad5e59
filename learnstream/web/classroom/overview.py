"""A whole class at a glance: who needs help, what to reteach, and a page of students."""

import math

import numpy as np

from learnstream.models.arrays import Bools, Floats, Ints
from learnstream.models.practice import Practice
from learnstream.web.classroom.names import folded
from learnstream.web.classroom.roll import Roll
from learnstream.web.classroom.standing import (
    ACROSS_SKILLS,
    DUE,
    MASTERED,
    ON_ONE_SKILL,
    STANDINGS,
    STRUGGLING,
    STUCK,
    latest_answers,
    moment,
)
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
_WEEK_SECONDS = 7 * 24 * 3600
_STALE_SECONDS = 4 * _WEEK_SECONDS
_MOST_IN_NEED, _MOST_EARLIER = 100, 30
_STUDENTS_NAMED = 3


def class_view(
    roll: Roll,
    *,
    search: str,
    order: Order,
    page: int,
    columns: int,
) -> ClassView:
    """The class, with a page of rows by `columns` skills. Each row's `skills` is left to fill."""
    lesson, week = roll.now - _LESSON_SECONDS, roll.now - _WEEK_SECONDS
    in_need = _in_need(roll, lesson, np.where(_has_moved_on(roll), np.nan, roll.stuck_at))
    earlier = _in_need(roll, week, roll.stuck_at)
    earlier = earlier[~np.isin(earlier, in_need)]
    matches = _matching(roll, _ordered(roll, order, np.concatenate([in_need, earlier])), search)
    pages = max(math.ceil(len(matches) / PAGE_LENGTH), 1)
    page = min(page, pages)
    skills = _skill_columns(roll)
    shown = {skill.name for skill in skills[:columns]}
    return ClassView(
        students=len(roll.students),
        working=np.count_nonzero(roll.active_at >= lesson),
        active_at=moment(np.fmax.reduce(roll.active_at, initial=np.nan)),
        maximum_score=roll.maximum_score,
        mean_score=roll.scores.mean() if roll.maximum_score else None,
        needing_help=len(in_need),
        help=[roll.glance(place, lesson) for place in in_need[:_MOST_IN_NEED]],
        earlier=[roll.glance(place, week) for place in earlier[:_MOST_EARLIER]],
        skills=skills,
        skill_count=len(roll.skills),
        due_students=np.count_nonzero(roll.by_student[:, DUE]),
        reviews=_reviews(roll),
        questions=roll.misses.most_missed(),
        items=_test_items(roll),
        rows=[
            _row(roll, place, shown)
            for place in matches[(page - 1) * PAGE_LENGTH : page * PAGE_LENGTH]
        ],
        matches=len(matches),
        page=page,
        pages=pages,
    )


def skill_view(roll: Roll, skill: str) -> SkillView:
    """One of `roll.skills`, and each student who has practised it."""
    row = roll.skills.index(skill)
    own = _most_pressing_first(roll, np.flatnonzero(roll.skill_rows == row))
    practised_at = roll.practised_at()[row]
    return SkillView(
        skill=_skill_column(roll, row, practised_at, own[roll.standings[own] <= STRUGGLING]),
        students=[
            Practiser(
                **dict(roll.person(place)),
                standing=STANDINGS[code],
                practised_at=moment(at),
                recent=latest_answers(attempts, history, ON_ONE_SKILL.window),
            )
            for place, code, (attempts, history, at) in zip(
                roll.owners[own].tolist(),
                roll.standings[own].tolist(),
                roll.pairs[own][["attempts", "history", "at"]].tolist(),
                strict=True,
            )
        ],
        questions=roll.misses.most_missed(skill),
    )


def _has_moved_on(roll: Roll) -> Bools:
    """Whose stop is some minutes old, and who has gone on to get most answers right."""
    asked = np.minimum(roll.recent.attempts, ACROSS_SKILLS.window)
    getting_on = roll.recent.rights_in_last(ACROSS_SKILLS.window) >= _GETTING_ON * asked
    is_news = roll.stopped_at >= np.fmin(roll.answered_at, roll.now - _NEWS_SECONDS)
    moved_on: Bools = getting_on & ~is_news
    return moved_on


def _in_need(roll: Roll, since: float, stuck_at: Floats) -> Ints:
    """Those whose answers show trouble, the latest first; then those with a worrying forecast."""
    trouble_at = np.fmax(stuck_at, roll.struggling_at)
    troubled = np.flatnonzero(trouble_at >= since)
    minutes_ago = np.maximum(roll.now - trouble_at[troubled], 0) // 60
    rights = roll.recent.rights_in_last(ACROSS_SKILLS.window)[troubled]
    worrying = np.flatnonzero((roll.worrying_at >= since) & ~(trouble_at >= since))
    return np.concatenate(
        [troubled[np.lexsort([rights, minutes_ago])], worrying[roll.scores[worrying].argsort()]]
    )


def _ordered(roll: Roll, order: Order, in_need: Ints) -> Ints:
    if order == "name":
        return np.arange(len(roll.students))
    if order == "score":
        return roll.scores.argsort(kind="stable")
    tally = roll.by_student
    others = np.lexsort([roll.scores, -tally[:, STRUGGLING], -tally[:, STUCK]])
    return np.concatenate([in_need, others[~np.isin(others, in_need)]])


def _matching(roll: Roll, places: Ints, search: str) -> list[int]:
    """Those whose name or id holds every word of the search."""
    words = folded(search).split()

    def matches(place: int) -> bool:
        person = roll.person(place)
        text = folded(f"{person.name or ''} {person.student_id}")
        return all(word in text for word in words)

    return [place for place in places.tolist() if not words or matches(place)]


def _row(roll: Roll, place: int, shown: set[str]) -> Row:
    pairs = roll.pairs[roll.students[place].pairs][["attempts", "history"]].tolist()
    cells = {
        name: Cell(standing=standing, right=sum(latest), asked=len(latest))
        for (name, standing), (attempts, history) in zip(
            roll.standings_of(place).items(), pairs, strict=True
        )
        if name in shown
        for latest in [latest_answers(attempts, history, ON_ONE_SKILL.window)]
    }
    return Row(**dict(roll.glance(place)), cells=cells, skills={})


def _skill_columns(roll: Roll) -> list[SkillColumn]:
    """Those with most students behind come first, unless the class left them four weeks ago."""
    practised_at = roll.practised_at()
    stale = practised_at < practised_at.max(initial=0) - _STALE_SECONDS
    stuck, struggling = roll.by_skill[:, STUCK], roll.by_skill[:, STRUGGLING]
    behind_count, size = stuck + struggling, roll.by_skill.sum(axis=1)
    ranked = np.lexsort([-size, -stuck, -behind_count, stale, behind_count == 0])
    behind = _most_pressing_first(roll, np.flatnonzero(roll.standings <= STRUGGLING))
    behind_on = roll.skill_rows[behind]
    return [
        _skill_column(roll, row, practised_at[row], behind[behind_on == row])
        for row in ranked[:MOST_SKILLS]
    ]


def _skill_column(roll: Roll, row: int, practised_at: float, behind: Ints) -> SkillColumn:
    tally = roll.by_skill[row]
    return SkillColumn(
        name=roll.skills[row],
        students=tally.sum(),
        mastered=tally[MASTERED] + tally[DUE],
        stuck=tally[STUCK],
        struggling=tally[STRUGGLING],
        practised_at=moment(practised_at or None),
        behind=[roll.person(place) for place in roll.owners[behind[:_STUDENTS_NAMED]]],
    )


def _most_pressing_first(roll: Roll, pairs: Ints) -> Ints:
    """By standing, and within one those with the fewest recent right answers first."""
    practice = Practice(roll.pairs["attempts"][pairs], roll.pairs["history"][pairs])
    rights = practice.rights_in_last(ON_ONE_SKILL.window)
    return pairs[np.lexsort([roll.owners[pairs], rights, roll.standings[pairs]])]


def _reviews(roll: Roll) -> list[Review]:
    due = roll.by_skill[:, DUE]
    most_first = (-due).argsort(kind="stable")[: min(np.count_nonzero(due), MOST_SKILLS)]
    return [Review(skill=roll.skills[row], students=due[row]) for row in most_first]


def _test_items(roll: Roll) -> list[TestItem]:
    items = [
        TestItem(name=name, chance=shares.mean(), likely_to_miss=np.count_nonzero(shares < 0.5))
        for name, shares in zip(roll.test.items if roll.test else (), roll.shares.T, strict=False)
    ]
    return sorted(items, key=lambda item: item.chance)
