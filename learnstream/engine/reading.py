"""Running a course's models over a ledger's questions."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from learnstream.engine.arrays import Floats, logit, published, rows_to_bytes
from learnstream.engine.course import Course
from learnstream.engine.learning import rows
from learnstream.engine.learning.beliefs import Beliefs, Evidence
from learnstream.engine.learning.layer import FADING_OF_A_MASTERED_SKILL
from learnstream.engine.learning.online import DAY
from learnstream.engine.learning.served import OnlineOutlook
from learnstream.engine.ledger import Ledger
from learnstream.engine.outlook import ModelOutlook, Outlook
from learnstream.engine.skills.trace import trace
from learnstream.engine.state import solved_and_met
from learnstream.engine.vocabulary import UNKNOWN


class Reading:
    """The models' numbers for a ledger, worked out a stretch of questions at a time.

    Trained models have no shared state, so they read the whole ledger at once. Only the online
    model is run by stretches, since its parameters may change between them.
    """

    def __init__(self, course: Course, ledger: Ledger, *, pulls: bool) -> None:
        self._course, self._ledger = course, ledger
        self.predicted: list[list[float]] = []
        """For each question so far: its chance, and whether it is known."""
        self.skills: list[list[Any]] = []
        """For each pair so far, the columns of `rows.READING`."""
        self._questions, self._pairs = ledger.tables()
        self._trained: ModelOutlook | None = None
        self._knowledge: tuple[list[bytes], list[bytes]] | None = None
        if course.reads_trained_models:
            self._run_trained_models()
        else:
            self._practice = ledger.practice()
        if course.online:
            self._own = course.online.own(
                [student.was.online for student in ledger.askers],
                [slot.was.online for slot in ledger.slots],
                [student.was.pull for student in ledger.askers] if pulls else (),
            )

    def up_to(self, stop: int, beliefs: Beliefs | None) -> tuple[Outlook, Evidence | None]:
        """Read on, to just before question `stop`; gives those pairs' outlook and the evidence."""
        ledger, online = self._ledger, self._course.online
        start = len(self.predicted)
        first, last = ledger.ends[start], ledger.ends[stop]
        outlook: Outlook
        if online:
            beliefs = beliefs or online.prior
            items, skills = ledger.items[start:stop], ledger.skills[first:last]
            item_row, skill_row = beliefs.items.rows.get, beliefs.skills.rows.get
            found = [item_row(name, 0) for name in items] + [skill_row(name, 0) for name in skills]
            term_rows, pairs = np.array(found, np.intp), slice(first, last)
            run = online.run(
                self._questions[start:stop], self._pairs[pairs], term_rows, self._own, beliefs
            )
            trained = self._trained and self._trained.take(pairs)
            practice, readings = self._practice.take(pairs), run.readings
            outlook = OnlineOutlook(
                online, beliefs, trained, practice, term_rows[len(items) :], run.after, readings
            )
            self.predicted += run.predicted.tolist()
            evidence = run.evidence_on(*self._counted_names(start, stop, items, skills))
        else:
            assert self._trained is not None
            outlook, evidence, readings = self._trained, None, self._fixed_readings()
        if self._trained:
            self._add_trained(readings, outlook, first)
        self.skills += readings.tolist()
        outlook.variety = lambda row: self._variety(first + row)
        return outlook, evidence

    def stored_students(self) -> Iterator[tuple[bytes, bytes, bytes]]:
        """For each asker, the trained models' row, the online model's row and the pull."""
        blank = [b""] * len(self._ledger.askers)
        trained = self._knowledge[0] if self._knowledge else blank
        if not self._course.online:
            return zip(trained, blank, blank, strict=True)
        return zip(trained, _stored(self._own.students), _stored(self._own.pulls), strict=True)

    def stored_slots(self) -> Iterator[tuple[bytes, bytes]]:
        """For each slot, the trained models' row and the online model's row."""
        blank = [b""] * len(self._ledger.slots)
        trained = self._knowledge[1] if self._knowledge else blank
        return zip(trained, _stored(self._own.slots) if self._course.online else blank, strict=True)

    def _run_trained_models(self) -> None:
        course, ledger = self._course, self._ledger
        answers, self._practice = ledger.answers()
        questions = answers.questions
        knowledge = course.knowledge(
            [student.was.knowledge for student in ledger.askers],
            [(slot.name, slot.was.knowledge) for slot in ledger.slots],
        )
        before, after, final = trace(course.model, knowledge, answers)
        self._knowledge = rows_to_bytes(final.students), rows_to_bytes(final.skills)
        self._trained = course.outlook(after.per_pair(questions), questions.skills, self._practice)
        self._chances = course.model.predict(before, questions)
        if course.online:
            self._questions["trained"] = logit(self._chances)
            self._pairs["trained"] = logit(self._trained.now)

    def _fixed_readings(self) -> Floats:
        """The readings of a course with no online model. Its reviews follow the prior."""
        assert self._trained is not None
        self.predicted = published(np.array([self._chances, 1 - self._questions["unseen"]]).T)
        readings = np.zeros((len(self._pairs), len(rows.READING)))
        readings[:, rows.P_CORRECT] = published(self._trained.now)
        readings[:, rows.FADING_RATE], readings[:, rows.LASTS] = FADING_OF_A_MASTERED_SKILL, DAY
        return readings

    def _add_trained(self, readings: Floats, outlook: Outlook, first: int) -> None:
        mastery = outlook.mastery
        readings[:, rows.FORECAST] = published(outlook.forecast)
        readings[:, rows.P_MASTERY] = np.nan if mastery is None else published(mastery)
        readings[self._pairs["skill"][first : first + len(readings)] != UNKNOWN, rows.KNOWN] = 1

    def _counted_names(
        self, start: int, stop: int, items: list[str | None], skills: list[str]
    ) -> tuple[list[str | None], list[str]]:
        ledger = self._ledger
        if len(ledger.counted) == len(ledger.items):
            return items, skills
        counted = (self._questions["counted"][start:stop].nonzero()[0] + start).tolist()
        ends = ledger.ends
        names = [name for one in counted for name in ledger.skills[ends[one] : ends[one + 1]]]
        return [ledger.items[one] for one in counted], names

    def _variety(self, pair: int) -> tuple[int, int]:
        ledger = self._ledger
        solved, met = solved_and_met(ledger.asked[pair], ledger.history[pair])
        trained = self._course.bundle.variety.get(ledger.skills[pair], 0)
        return solved, max(met, trained, int(self.skills[pair][rows.VARIETY]))


def _stored(table: rows.Rows) -> Sequence[bytes]:
    whole, size = table.tobytes(), table.itemsize
    return [whole[start : start + size] for start in range(0, len(whole), size)]
