"""A course's tests for a class or one student: what is expected, and what was scored."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

import numpy as np

from learnstream.engine.forecasts import forecast
from learnstream.engine.view import View
from learnstream.schemas.forecasts import Check, StudentForecast
from learnstream.tutoring.contents import Content, CourseTest
from learnstream.web.classroom.overview import hardest_first
from learnstream.web.classroom.summary import ClassSummary, sample
from learnstream.web.classroom.views import TestRow, TestView

_MOST_FORECASTS, _FEWEST_STUDENTS = 1000, 40


def tests_to_come(
    summary: ClassSummary, tests: Sequence[CourseTest]
) -> dict[str, list[CourseTest]]:
    """The tests of which each student has no result. For several, a large class is sampled."""
    most = max(_MOST_FORECASTS // len(tests), _FEWEST_STUDENTS)
    found = defaultdict(list)
    for test in tests:
        waiting = _waiting(summary, test)
        for student_id in sample(waiting, most) if len(tests) > 1 else waiting:
            found[student_id].append(test)
    return found


def expected(content: Content, view: View, tests: Iterable[CourseTest]) -> list[StudentForecast]:
    """One student's forecasts: at each test's date, or now if it has none or that has passed."""
    return [
        forecast(view._replace(at=max(filter(None, (test.at, view.at)))), content, test)
        for test in tests
    ]


def view_of_test(
    summary: ClassSummary,
    test: CourseTest,
    forecasts: Iterable[StudentForecast],
    checks: Mapping[str, Check],
    with_rows: bool,
) -> TestView:
    """`forecasts` may also hold those of other tests."""
    places = {one.student_id: place for place, one in enumerate(summary.students)}
    own = [one for one in forecasts if one.test == test.test]
    own.sort(
        key=lambda one: (
            one.result.score / one.result.out_of if one.result else one.expected_score / one.out_of
        )
    )
    coming = [one for one in own if not one.result]
    shares = np.array([[*one.items.values()] for one in coming])
    return TestView(
        test=test.test,
        at=test.at,
        out_of=test.marks,
        waiting=len(_waiting(summary, test)),
        sampled=len(coming),
        expected_score=fmean(one.expected_score for one in coming) if coming else None,
        items=hardest_first((one.item for one in test.items), shares),
        check=checks.get(test.test),
        rows=[
            TestRow(**dict(summary.person(places[one.student_id])), forecast=one)
            for one in (own if with_rows else ())
        ],
    )


def _waiting(summary: ClassSummary, test: CourseTest) -> list[str]:
    students = zip(summary.students, summary.started.tolist(), strict=True)
    return [one.student_id for one, started in students if started and test.test not in one.sat]
