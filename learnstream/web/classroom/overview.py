"""A whole class at a glance: who needs help, what to reteach, and a page of students."""

import math
from collections.abc import Iterable

import numpy as np

from learnstream.models.arrays import Bools, Floats, Ints
from learnstream.models.practice import Practice
from learnstream.web.classroom.names import is_found
from learnstream.web.classroom.progress import (
    ACROSS_SKILLS,
    DUE,
    MASTERED,
    ON_ONE_SKILL,
    PLACED,
    PROGRESS,
    STRUGGLING,
    STUCK,
    latest_answers,
    moment,
)
from learnstream.web.classroom.reviews import Chances, due_counts, reviews
from learnstream.web.classroom.summary import LESSON, WEEK, ClassSummary
from learnstream.web.classroom.views import (
    Cell,
    ClassView,
    Counts,
    Order,
    Practiser,
    Row,
    SkillColumn,
    SkillView,
    TestItem,
)

PAGE_LENGTH = 50
MOST_SKILLS = 200

_GETTING_ON = 2 / 3
_NEWS_SECONDS = 5 * 60
_MOST_IN_NEED, _MOST_EARLIER = 100, 30
_STUDENTS_NAMED = 3


def class_view(
    summary: ClassSummary,
    chances: Chances,
    *,
    search: str,
    order: Order,
    page: int,
    columns: int,
) -> ClassView:
    """The class, with a page of rows by `columns` skills. Each row's `skills` is left to fill."""
    lesson, week = summary.now - LESSON, summary.now - WEEK
    moved_on, lasting = _has_moved_on(summary), summary.lasting_troubles > 0
    held_back = summary.has_tried_again | lasting & ~moved_on
    stuck_at = np.where(moved_on, np.nan, summary.stuck_at)
    troubled, *others = _in_need(summary, lesson, stuck_at, held_back)
    in_need = np.concatenate([troubled, *others])
    earlier = np.concatenate(_in_need(summary, week, summary.stuck_at, lasting))
    earlier = earlier[~np.isin(earlier, in_need)]
    matches = _matching(
        summary, _ordered(summary, order, np.concatenate([in_need, earlier])), search
    )
    pages = max(math.ceil(len(matches) / PAGE_LENGTH), 1)
    page = min(page, pages)
    skills = _skill_columns(summary)
    shown = {skill.name for skill in skills[:columns]}
    due, (questions, question_count) = reviews(summary, chances), summary.misses.most_missed()
    return ClassView(
        students=len(summary.students),
        not_started=np.count_nonzero(~summary.started),
        working=np.count_nonzero(summary.active_at >= lesson),
        active_at=moment(np.fmax.reduce(summary.active_at, initial=np.nan)),
        maximum_score=summary.maximum_score,
        mean_score=np.nanmean(summary.scores) if summary.maximum_score else None,
        needing_help=len(in_need),
        in_trouble_now=len(troubled),
        help=[summary.glance(place, lesson) for place in in_need[:_MOST_IN_NEED]],
        earlier=[summary.glance(place, week) for place in earlier[:_MOST_EARLIER]],
        earlier_count=len(earlier),
        skills=skills,
        skill_count=len(summary.skills),
        due_students=np.count_nonzero(due_counts(summary.by_student)),
        reviews=due[:MOST_SKILLS],
        review_count=len(due),
        reviews_sampled=len(chances),
        questions=questions,
        question_count=question_count,
        items=hardest_first(summary.test.items if summary.test else (), summary.shares),
        rows=[
            _row(summary, place, shown)
            for place in matches[(page - 1) * PAGE_LENGTH : page * PAGE_LENGTH]
        ],
        matches=len(matches),
        page=page,
        pages=pages,
    )


def skill_view(summary: ClassSummary, chances: Chances, skill: str) -> SkillView:
    """One of `summary.skills`, and each student who has practised it or is placed on it."""
    row = summary.skills.index(skill)
    own = _most_pressing_first(summary, np.flatnonzero(summary.skill_rows == row))
    behind = own[(summary.progress[own] <= STRUGGLING) & summary.lately[own]]
    questions, question_count = summary.misses.most_missed(skill)
    return SkillView(
        skill=_skill_column(summary, row, summary.practised_at()[row], behind),
        students=[
            Practiser(
                **dict(summary.person(place)),
                standing=PROGRESS[code],
                practised_at=moment(at),
                lately=lately,
                recent=latest_answers(attempts, history, ON_ONE_SKILL.window),
                chance=chances.get(summary.students[place].student_id, {}).get(skill),
            )
            for place, code, lately, (attempts, history, at) in zip(
                summary.owners[own].tolist(),
                summary.progress[own].tolist(),
                summary.lately[own].tolist(),
                summary.pairs[own][["attempts", "history", "at"]].tolist(),
                strict=True,
            )
        ],
        questions=questions,
        question_count=question_count,
    )


def hardest_first(items: Iterable[str], shares: Floats) -> list[TestItem]:
    """A test's items, from each student's row of expected shares."""
    found = [
        TestItem(name=name, chance=own.mean(), likely_to_miss=np.count_nonzero(own < 0.5))
        for name, own in zip(items, shares.T, strict=False)
    ]
    return sorted(found, key=lambda item: item.chance)


def _has_moved_on(summary: ClassSummary) -> Bools:
    """Whose stop is some minutes old, and who has gone on to get most answers right."""
    asked = np.minimum(summary.recent.attempts, ACROSS_SKILLS.window)
    getting_on = summary.recent.rights_in_last(ACROSS_SKILLS.window) >= _GETTING_ON * asked
    is_news = summary.stopped_at >= np.fmin(summary.answered_at, summary.now - _NEWS_SECONDS)
    moved_on: Bools = getting_on & ~is_news
    return moved_on


def _in_need(summary: ClassSummary, since: float, stuck_at: Floats, lasting: Bools) -> list[Ints]:
    """Those whose answers show trouble, those of `lasting`, and those with a poor forecast."""
    trouble_at = np.fmax(stuck_at, summary.struggling_at)
    troubled = np.flatnonzero(trouble_at >= since)
    minutes_ago = np.maximum(summary.now - trouble_at[troubled], 0) // 60
    rights = summary.recent.rights_in_last(ACROSS_SKILLS.window)[troubled]
    calm = ~(trouble_at >= since)
    worrying = np.flatnonzero((summary.worrying_at >= since) & calm & ~lasting)
    waiting = np.flatnonzero(lasting & calm)
    return [
        # A right answer is no new trouble, however recent it is.
        troubled[np.lexsort([rights, minutes_ago, summary.ends_right[troubled]])],
        waiting[(-summary.lasting_troubles[waiting]).argsort(kind="stable")],
        worrying[summary.scores[worrying].argsort()],
    ]


def _ordered(summary: ClassSummary, order: Order, in_need: Ints) -> Ints:
    if order == "name":
        return np.arange(len(summary.students))
    if order == "score":
        return summary.scores.argsort(kind="stable")
    if order == "idle":
        return np.argsort(np.nan_to_num(summary.active_at), kind="stable")
    tally = summary.by_student
    others = np.lexsort([summary.scores, -tally[:, STRUGGLING], -tally[:, STUCK]])
    return np.concatenate([in_need, others[~np.isin(others, in_need)]])


def _matching(summary: ClassSummary, places: Ints, search: str) -> list[int]:
    """Those whose name or id holds every word of the search."""

    def matches(place: int) -> bool:
        person = summary.person(place)
        return is_found(search, f"{person.name or ''} {person.student_id}")

    return [place for place in places.tolist() if not search or matches(place)]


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
    """By the students behind lately, and then by those who were when they left it."""
    practised_at, lately, ever = summary.practised_at(), summary.by_skill_lately, summary.by_skill
    behind_lately, behind_ever = (one[:, STUCK] + one[:, STRUGGLING] for one in (lately, ever))
    ranked = np.lexsort(
        [-ever.sum(axis=1), -lately.sum(axis=1), -behind_ever, -lately[:, STUCK], -behind_lately]
    )
    is_behind = (summary.progress <= STRUGGLING) & summary.lately
    behind = _most_pressing_first(summary, np.flatnonzero(is_behind))
    behind_on = summary.skill_rows[behind]
    return [
        _skill_column(summary, row, practised_at[row], behind[behind_on == row])
        for row in ranked[:MOST_SKILLS]
    ]


def _skill_column(
    summary: ClassSummary, row: int, practised_at: float, behind: Ints
) -> SkillColumn:
    return SkillColumn(
        **dict(_counts(summary.by_skill[row])),
        name=summary.skills[row],
        lately=_counts(summary.by_skill_lately[row]),
        practised_at=moment(practised_at or None),
        behind=[summary.person(place) for place in summary.owners[behind[:_STUDENTS_NAMED]]],
    )


def _counts(tally: Ints) -> Counts:
    return Counts(
        students=tally.sum(),
        mastered=tally[MASTERED] + tally[DUE],
        placed=tally[PLACED],
        stuck=tally[STUCK],
        struggling=tally[STRUGGLING],
    )


def _most_pressing_first(summary: ClassSummary, pairs: Ints) -> Ints:
    """By progress, and within one those with the fewest recent right answers first."""
    practice = Practice(summary.pairs["attempts"][pairs], summary.pairs["history"][pairs])
    rights = practice.rights_in_last(ON_ONE_SKILL.window)
    return pairs[np.lexsort([summary.owners[pairs], rights, summary.progress[pairs]])]
