"""A student's forecast for one of the course's tests."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import count, islice
from typing import NamedTuple, Self

import numpy as np

from learnstream.engine.batch import BatchBuilder
from learnstream.engine.course import Course
from learnstream.engine.outlook import ModelRun, Reading
from learnstream.engine.state import StudentState
from learnstream.engine.view import View, as_renamed, moment
from learnstream.models.arrays import PUBLISHED_DECIMALS, Floats, logit
from learnstream.models.bundle import TrainedTest
from learnstream.models.online import rows
from learnstream.models.online.parameters import SharedParameters
from learnstream.models.posttest.paper import Features, Paper, Taught
from learnstream.schemas.forecasts import StudentForecast
from learnstream.schemas.output_structs import PostTestRecord
from learnstream.schemas.settings import HISTORY_LENGTH
from learnstream.tutoring.contents import Content, CourseTest
from learnstream.tutoring.curriculum import Candidate

_SKILLS_NAMED = 3
_MARKS_WORTH_NAMING = 0.05
_HALF_WAY = 2
"""The count of answers at which a feature has gone half its way."""


def next_test(content: Content, state: StudentState, now: float) -> CourseTest | None:
    """Of those with no result: the soonest that is still to come, or else the first undated."""
    left = [one for one in content.tests.values() if one.test not in state.results]
    dated = [(one.at.timestamp(), one) for one in left if one.at and one.at.timestamp() >= now]
    if dated:
        return min(dated, key=lambda pair: pair[0])[1]
    return next((one for one in left if not one.at), None)


class Examinee(NamedTuple):
    """An open student, to whom the course's tests are put."""

    course: Course
    builder: BatchBuilder
    content: Content
    shared: SharedParameters | None
    student_id: str

    @classmethod
    def of(cls, view: View, content: Content) -> Self:
        name, student_id = view.key
        builder = view.course.builder(name, {view.key: view.state})
        builder.table.open_student(student_id)
        return cls(view.course, builder, content, view.shared, student_id)

    def paper(self, test: CourseTest, at: datetime | None) -> Paper:
        """The test as the student would meet it at that moment."""
        items, _, marks = zip(*test.items, strict=True)
        topics: dict[object, int] = {}
        # Items with no skills share only what all do.
        numbers = [topics.setdefault(one.skills or one.item, len(topics)) for one in test.items]
        # Items that stand for the same typical one are asked once.
        distinct: dict[Candidate, int] = {}
        places = [distinct.setdefault(one, len(distinct)) for one in self._questions(test)]
        faded = self._run(questions := [*distinct], at).logits()[0]
        fresh, trained = (run := self._run(questions, None)).logits()
        records = _records(run.readings, [len(skills) for _, skills in questions])
        columns = np.array([faded, fresh - faded, fresh, trained, *zip(*records, strict=True)])
        logits, lost, unfaded, added, rights, wrongs, solved = columns[:, places].tolist()
        features = Features(
            constant=[1.0] * len(items),
            faded=lost,
            fresh=unfaded,
            rights=rights,
            wrongs=wrongs,
            solved=solved,
            accuracy=[self._accuracy()] * len(items),
            trained=added,
            play=[0.0] * len(items),
        )
        paper = Paper([*items], [*marks], numbers, logits, features)
        if model := (plays := self.course.play_models).get(test.test):
            table = self.builder.table
            own = table.plays()[table.students[self.student_id].play_row].reshape(len(plays), -1)
            row = own[[*plays].index(test.test)]
            shares, trained_test = (
                model.numbers(row[None])[0, 3:],
                self.course.bundle.tests[test.test],
            )
            paper = with_play(paper, test, trained_test, shares, model.familiarity(row))
        return paper

    def inform(self, test: CourseTest, paper: Paper, shares: list[float], taught: Taught) -> None:
        """Move the student's abilities by the share that they won of each item."""
        order, won = evened(paper.topics, shares)
        questions, state = self._questions(test), self.builder.table.students[self.student_id].state
        marked = won, taught.gains(paper)[order]
        self._run([questions[place] for place in order], moment(state.clock.previous), marked)

    def _questions(self, test: CourseTest) -> Sequence[Candidate]:
        """Each item stands for a typical one, unless the models know it from practice.

        One that the course lists with other skills only happens to have that name.
        """
        learnt = known.items.rows if (known := self.shared or self.course.prior) else {}
        trained, listed = self.course.bundle.items, self.content.skills
        asked: list[Candidate] = [(None, own) for _, own, _ in test.items]
        for place, (item, own, _) in enumerate(test.items):
            if (item in learnt or item in trained) and {*own} == {*(listed.get(item) or own)}:
                asked[place] = item, own
        return as_renamed(asked, self.builder.table.students[self.student_id].state)

    def _run(
        self,
        questions: Sequence[Candidate],
        at: datetime | None,
        marked: tuple[Sequence[float], Floats] | None = None,
    ) -> ModelRun:
        batch = self.builder.imagine(self.student_id, questions, at, marked)
        return ModelRun(self.course, self.builder.table, batch, self.shared)

    def _accuracy(self) -> float:
        table = self.builder.table
        own = np.frombuffer(table.student_rows, rows.STUDENT_ROW)[
            table.students[self.student_id].row
        ]
        rights, wrongs = _rights_and_wrongs(int(own["attempts"]), int(own["history"]))
        return (rights - wrongs) / (rights + wrongs + 2 * _HALF_WAY)


def with_play(
    paper: Paper, test: CourseTest, trained: TrainedTest, shares: Floats, weight: float = 1.0
) -> Paper:
    """The paper with the `shares` that the model of play gave, for items that it still knows."""
    assert trained.play is not None
    if not (names := trained.play.items):
        names, out_of = [*trained.items], sum(marks for _, marks in trained.items.values())
        shares = np.full(len(names), trained.play.marking.score(shares) / out_of)
    logits = dict(zip(names, logit(shares).tolist(), strict=True))
    same = {
        one for one, own, _ in test.items if one in logits and {*own} == {*trained.items[one][0]}
    }
    fresh = zip(paper.items, paper.features.fresh, strict=True)
    play = [weight * (logits[item] - own) if item in same else 0.0 for item, own in fresh]
    return paper._replace(features=paper.features._replace(play=play))


def _rights_and_wrongs(attempts: int, history: int) -> tuple[int, int]:
    return (rights := history.bit_count()), min(attempts, HISTORY_LENGTH) - rights


def _records(readings: Iterable[Reading], sizes: Iterable[int]) -> Iterator[tuple[float, ...]]:
    """Over each item's skills: the right answers, the wrong ones, and the items solved."""
    left = iter(readings)
    for size in sizes:
        rights = wrongs = solved = 0.0
        for one in islice(left, size):
            right, wrong = _rights_and_wrongs(one[rows.ATTEMPTS], one[rows.HISTORY])
            rights += (right - _HALF_WAY) / (right + _HALF_WAY) / size
            wrongs += (wrong - _HALF_WAY) / (wrong + _HALF_WAY) / size
            solved += (one[rows.SOLVED] - _HALF_WAY) / (one[rows.SOLVED] + _HALF_WAY) / size
        yield rights, wrongs, solved


def evened(topics: list[int], shares: list[float]) -> tuple[list[int], list[float]]:
    """An order of the items that spreads each topic out, and their topics' shares in that order.

    The models heed the latest answers most, and a paper often ends with its hardest part.
    """
    sizes, won = np.bincount(topics), np.bincount(topics, shares)
    earlier = defaultdict[int, Iterator[int]](count)
    turns = (np.array([next(earlier[one]) for one in topics]) + 0.5) / sizes[topics]
    order = np.argsort(turns, kind="stable")
    return order.tolist(), (won / sizes)[topics][order].tolist()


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
    taught = taught or view.course.taught(view.shared, test.test)
    student = Examinee.of(view, content)
    record = record_of(test, paper := student.paper(test, view.at), taught)
    assert record.interval and record.items
    score, then = record.expected_score, moment(view.state.clock.previous)
    fresh = taught.forecast(student.paper(test, then or view.at))[0]
    words = [f"Expected {score:.1f} of {test.marks:g} marks, assuming no more practice."]
    if fresh - score >= _MARKS_WORTH_NAMING:
        words.append(f"Forgetting until the test costs {fresh - score:.1f}.")
    if any(paper.features.play):
        without = paper._replace(features=paper.features._replace(play=[0.0] * len(paper.items)))
        added = score - taught.forecast(without)[0]
        words.append(f"Play and the profile add {added:+.1f}, if play goes on as usual.")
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
