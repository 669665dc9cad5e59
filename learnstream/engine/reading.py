"""Running a course's models over a ledger's questions."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from learnstream.engine.arrays import Floats, logit, published, rows_to_bytes
from learnstream.engine.bundle import Bundle
from learnstream.engine.course import Course
from learnstream.engine.learning import rows
from learnstream.engine.learning.beliefs import Beliefs
from learnstream.engine.learning.layer import FADING_OF_A_MASTERED_SKILL
from learnstream.engine.learning.online import follow
from learnstream.engine.learning.served import Online, OnlineOutlook, Own
from learnstream.engine.learning.student import DAY
from learnstream.engine.ledger import Ledger
from learnstream.engine.outlook import ModelOutlook, Outlook
from learnstream.engine.skills.trace import trace
from learnstream.engine.state import solved_and_met
from learnstream.engine.vocabulary import UNKNOWN


class Reading:
    """The models' numbers for a ledger's questions."""

    predicted: list[list[float]]
    """For each question: its chance, and whether it is known."""
    skills: list[list[Any]]
    """For each pair, the columns of `rows.READING`."""
    outlook: Outlook
    """A row for each pair, just after its question."""

    def __init__(
        self, course: Course, ledger: Ledger, beliefs: Beliefs | None, learns: bool = False
    ) -> None:
        """If it `learns`, `beliefs` change with each answer, and must have a row for each name."""
        self._course, self._ledger = course, ledger
        self._questions, self._pairs = ledger.tables()
        self._knowledge: tuple[list[bytes], list[bytes]] | None = None
        self._own: Own | None = None
        trained = self._run_trained_models() if course.reads_trained_models else None
        if course.online:
            beliefs = beliefs or course.online.prior
            readings = self._run_online_model(course.online, beliefs, trained, learns)
        else:
            assert trained is not None
            readings = self._read_as_trained(trained)
        if trained:
            mastery = trained.mastery
            readings[:, rows.FORECAST] = published(self.outlook.forecast)
            readings[:, rows.P_MASTERY] = np.nan if mastery is None else published(mastery)
            readings[self._pairs["skill"] != UNKNOWN, rows.KNOWN] = 1
        self.skills = readings.tolist()
        self.outlook.variety = partial(_variety, course.bundle, ledger, self.skills)

    def stored_students(self) -> Iterator[tuple[bytes, bytes, bytes]]:
        """For each asker, the trained models' row, the online model's row and the pull."""
        blank = [b""] * len(self._ledger.askers)
        trained = self._knowledge[0] if self._knowledge else blank
        own = (
            (_stored(self._own.students), _stored(self._own.pulls)) if self._own else (blank, blank)
        )
        return zip(trained, *own, strict=True)

    def stored_slots(self) -> Iterator[tuple[bytes, bytes]]:
        """For each slot, the trained models' row and the online model's row."""
        blank = [b""] * len(self._ledger.slots)
        trained = self._knowledge[1] if self._knowledge else blank
        return zip(trained, _stored(self._own.slots) if self._own else blank, strict=True)

    def _run_trained_models(self) -> ModelOutlook:
        course, ledger = self._course, self._ledger
        answers, practice = ledger.answers()
        questions = answers.questions
        knowledge = course.knowledge(
            [student.was.knowledge for student in ledger.askers],
            [(slot.name, slot.was.knowledge) for slot in ledger.slots],
        )
        before, after, final = trace(course.model, knowledge, answers)
        self._knowledge = rows_to_bytes(final.students), rows_to_bytes(final.skills)
        self._chances = course.model.predict(before, questions)
        return course.outlook(after.per_pair(questions), questions.skills, practice)

    def _run_online_model(
        self, online: Online, beliefs: Beliefs, trained: ModelOutlook | None, learns: bool
    ) -> Floats:
        ledger, questions, pairs = self._ledger, self._questions, self._pairs
        if trained:
            questions["trained"], pairs["trained"] = logit(self._chances), logit(trained.now)
        self._own = online.own(
            [student.was.online for student in ledger.askers],
            [slot.was.online for slot in ledger.slots],
            [student.was.pull for student in ledger.askers],
        )
        predicted = np.empty((len(questions), 2))
        readings = np.empty((len(pairs), len(rows.READING)))
        standings = np.empty(len(pairs), rows.STANDING)
        self.evidence = follow(
            questions,
            pairs,
            beliefs.term_rows(ledger.items, ledger.skills),
            *self._own,
            beliefs.weights,
            beliefs.items.table,
            beliefs.skills.table,
            online.tuning,
            predicted,
            readings,
            standings,
            learns,
        )
        practice = trained.practice if trained else ledger.practice()
        self.outlook = OnlineOutlook(online.tuning, trained, practice, standings, readings)
        self.predicted = predicted.tolist()
        return readings

    def _read_as_trained(self, trained: ModelOutlook) -> Floats:
        """The readings of a course with no online model. Its reviews follow the prior."""
        self.outlook = trained
        self.predicted = published(np.array([self._chances, 1 - self._questions["unseen"]]).T)
        readings = np.zeros((len(self._pairs), len(rows.READING)))
        readings[:, rows.P_CORRECT] = published(trained.now)
        readings[:, rows.FADING_RATE], readings[:, rows.LASTS] = FADING_OF_A_MASTERED_SKILL, DAY
        return readings


def _variety(
    bundle: Bundle, ledger: Ledger, readings: list[list[Any]], pair: int
) -> tuple[int, int]:
    solved, met = solved_and_met(ledger.asked[pair], ledger.history[pair])
    trained = bundle.variety.get(ledger.skills[pair], 0)
    return solved, max(met, trained, int(readings[pair][rows.VARIETY]))


def _stored(table: rows.Rows) -> Sequence[bytes]:
    whole, size = table.tobytes(), table.itemsize
    return [whole[start : start + size] for start in range(0, len(whole), size)]
