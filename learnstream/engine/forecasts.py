"""A student's forecast for one of the course's tests."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from learnstream.engine.course import Course
from learnstream.engine.state import StudentState
from learnstream.engine.view import View, moment
from learnstream.models.arrays import PUBLISHED_DECIMALS, logit
from learnstream.models.online.parameters import SharedParameters
from learnstream.models.posttest.untrained import UNTAUGHT, Paper, Taught
from learnstream.schemas.forecasts import StudentForecast
from learnstream.schemas.output_structs import PostTestRecord
from learnstream.tutoring.contents import Content, CourseTest
from learnstream.tutoring.curriculum import Candidate

Chance = tuple[float, float]
"""A question's chance, and whether it is known."""

_SKILLS_NAMED = 3
_MARKS_WORTH_NAMING = 0.05


def taught_of(shared: SharedParameters | None, test: str) -> Taught:
    return shared.tests.get(test, UNTAUGHT) if shared else UNTAUGHT


def next_test(content: Content, state: StudentState, now: float) -> CourseTest | None:
    """Of those with no result: the soonest that is still to come, or else the first undated."""
    left = [one for one in content.tests.values() if one.test not in state.results]
    dated = [(one.at.timestamp(), one) for one in left if one.at and one.at.timestamp() >= now]
    if dated:
        return min(dated, key=lambda pair: pair[0])[1]
    return next((one for one in left if not one.at), None)


def questions_of(
    test: CourseTest, content: Content, course: Course, shared: SharedParameters | None
) -> list[Candidate]:
    """Each item stands for a typical one, unless the models know it from practice.

    One that the course lists with other skills only happens to have that name.
    """
    learnt = known.items.rows if (known := shared or course.prior) else {}

    def is_practised(item: str, skills: tuple[str, ...]) -> bool:
        is_known = item in learnt or item in course.bundle.items
        return is_known and {*skills} == {*(content.skills.get(item) or skills)}

    return [(item if is_practised(item, own) else None, own) for item, own, _ in test.items]


def paper_of(test: CourseTest, chances: Iterable[Chance], unfaded: Iterable[Chance]) -> Paper:
    items, _, marks = zip(*test.items, strict=True)
    topics: dict[object, int] = {}
    # Items with no skills share only what all do.
    numbers = [topics.setdefault(one.skills or one.item, len(topics)) for one in test.items]
    logits, fresh = logit(np.array([[one for one, _ in own] for own in (chances, unfaded)]))
    return Paper([*items], [*marks], numbers, logits.tolist(), (fresh - logits).tolist())


def evened(topics: list[int], shares: list[float]) -> tuple[list[int], list[float]]:
    """An order of the items that spreads each topic out, and their topics' shares in that order.

    The models heed the latest answers most, and a paper often ends with its hardest part.
    """
    sizes, won = np.bincount(topics), np.bincount(topics, shares)
    turns = [(topics[:place].count(one) + 0.5) / sizes[one] for place, one in enumerate(topics)]
    order = np.argsort(turns, kind="stable")
    return order.tolist(), (won / sizes)[topics][order].tolist()


def read_paper(view: View, content: Content, test: CourseTest) -> Paper:
    """The test as the student would meet it at the view's moment."""
    questions = questions_of(test, content, view.course, view.shared)
    return paper_of(test, view.chances(questions), view._replace(at=None).chances(questions))


def record_of(test: CourseTest, paper: Paper, taught: Taught) -> PostTestRecord:
    """The forecast as it is published."""
    score, (low, high), chances = taught.forecast(paper)
    score, low, high = (round(one, PUBLISHED_DECIMALS) for one in (score, low, high))
    shares = dict(zip(paper.items, chances.round(PUBLISHED_DECIMALS).tolist(), strict=True))
    return PostTestRecord(score, (low, high), shares, test.test)


def forecast(
    view: View, content: Content, test: CourseTest, taught: Taught | None = None
) -> StudentForecast:
    """For a test taken at the view's moment, after no more practice."""
    taught = taught or taught_of(view.shared, test.test)
    record = record_of(test, read_paper(view, content, test), taught)
    assert record.interval and record.items
    score, then = record.expected_score, moment(view.state.clock.previous)
    fresh = taught.forecast(read_paper(view._replace(at=then or view.at), content, test))[0]
    words = [f"Expected {score:.1f} of {test.marks:g} marks, assuming no more practice."]
    if fresh - score >= _MARKS_WORTH_NAMING:
        words.append(f"Forgetting until the test costs {fresh - score:.1f}.")
    at_risk = defaultdict[str, float](float)
    for item, skills, marks in test.items:
        for name in skills:
            at_risk[name] += marks * (1 - record.items[item]) / len(skills)
    known = view.skills
    if worst := [
        f"{name} ({at_risk[name]:.1f}{'' if name in known else ', not yet practised'})"
        for name in sorted(at_risk, key=lambda name: -at_risk[name])[:_SKILLS_NAMED]
    ]:
        words.append(f"Most marks are at risk on {', '.join(worst)}.")
    words.append(f"Earlier results that show how hard the test is: {taught.results or 'none'}.")
    return StudentForecast(
        course=view.key[0],
        student_id=view.key[1],
        test=test.test,
        at=view.at,
        expected_score=score,
        out_of=test.marks,
        interval=record.interval,
        items=record.items,
        explanation=" ".join(words),
    )
