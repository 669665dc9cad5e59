"""What a read gives: checked events in the order in which they apply, and their summary."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.json import encode
from msgspec.structs import replace
from numpy.typing import NDArray

from learnstream.formats.event_rows import Rows, equal_rows
from learnstream.formats.rules import Rules
from learnstream.formats.spool import Spool
from learnstream.formats.summary import Summary, counted, shown
from learnstream.schemas.attempts import RecentAttempts, number_attempt
from learnstream.schemas.event_structs import EventStruct, ResponseStruct
from learnstream.schemas.identity import content_digest
from learnstream.schemas.marks import AnyMark, CourseMark
from learnstream.tutoring.contents import NO_CONTENTS, Contents
from learnstream.tutoring.editing import carried, notes_on_unlisted


@dataclass(frozen=True)
class _Again:
    start: Callable[[], Iterator[EventStruct]]

    def __iter__(self) -> Iterator[EventStruct]:
        return self.start()


class Reading:
    """Checked events, which wait in a spool until they are wanted.

    Voids and regrades are among them, as are their targets; the summary counts what is left.
    """

    def __init__(
        self, spool: Spool, rows: Rows, rules: Rules, summary: Summary, marks: list[AnyMark]
    ) -> None:
        self.summary = summary
        self.marks = marks
        """An export's erasures and generations, which are no events."""
        self._spool, self._rows = spool, rows
        self._unnumbered = rows["what"].copy()
        self._note_conflicts()
        whats = self._number_and_correct()
        exported = carried(NO_CONTENTS, (one for one in marks if isinstance(one, CourseMark)))
        self._tables, self._exported = rules.contents, NO_CONTENTS.after(exported)
        contents = rules.contents if rules.contents.courses else self._exported
        keys = list(spool.students)
        students = np.flatnonzero(np.bincount(rows["student"]))
        self._courses = sorted(courses := {keys[at][0] for at in students})
        places, events = self._tagged(whats, self._tables, self._exported)
        times = np.bincount(places[whats >= 0], minlength=len(events))
        for event, count in zip(events, times.tolist(), strict=True):
            summary.count(event, count)
        for note in notes_on_unlisted(rules.contents, self._courses):
            summary.note(note)
        self.rules = Rules(
            courses.pop() if len(courses) == 1 else rules.course,
            rules.pass_mark,
            contents,
        )
        """For the events' own course, and with an export's items where no table was given."""
        summary.conclude([keys[at] for at in students], spool.value_kinds)

    def structs(self, *, numbered: bool = True) -> Iterable[EventStruct]:
        """The events, which can be iterated any number of times.

        Unless `numbered`, an unstated attempt and the skills of an export's items are left to the
        host.
        """
        rows = self._rows
        if numbered:
            places, events = self._tagged(rows["what"], self._tables, self._exported)
        else:
            places, events = self._tagged(self._unnumbered, self._tables)
        if (rows["what"] != places).any():
            rows = rows.copy()
            rows["what"] = places
        return _Again(lambda: self._spool.events(rows, events))

    def records(self) -> Iterator[bytes]:
        """The same as native JSON."""
        return map(encode, self.structs())

    @property
    def may_need_correction(self) -> bool:
        """False if the events are known to be in time order, with nothing to void or regrade."""
        plain = ("response", "action", "profile", "resume")
        return bool(self._rows["native"].any()) or any(
            event.type not in plain or getattr(event, "attempt_id", None)
            for event in (what.event for what in self._spool.whats)
        )

    @property
    def may_repeat(self) -> bool:
        """False if it is known that no student has an id twice."""
        rows, is_given = self._rows, self._rows["given_id"] > 0
        names = rows["stem"] + np.where(is_given, 0, rows["rank"]).astype(np.uint64)
        # A given id, as in a file that was converted earlier, can be one that is also derived.
        return is_given.any() != is_given.all() or any(map(len, equal_rows(rows["student"], names)))

    def row_numbers(self) -> NDArray[np.uint32]:
        """Each event's row or line in its source. A frame's first row is 1."""
        return self._rows["number"]

    def _tagged(
        self, whats: NDArray[np.int32], *tables: Contents
    ) -> tuple[NDArray[np.int32], list[EventStruct]]:
        """Each row's place among events that have the skills of their item in the row's course."""
        events, courses = [what.event for what in self._spool.whats], self._courses
        if not any(table.courses for table in tables):
            return whats, events
        if len(courses) == 1:
            events = [replace(event, course=courses[0]) for event in events]
        else:
            numbers = {course: number for number, course in enumerate(courses)}
            own = np.array([numbers.get(course, 0) for course, _ in self._spool.students], np.int64)
            found = own[self._rows["student"]] * len(events) + whats.clip(0)
            pairs, places = np.unique(found, return_inverse=True)
            split = (divmod(pair, len(events)) for pair in pairs.tolist())
            events = [replace(events[what], course=courses[at]) for at, what in split]
            whats = places.astype(np.int32)
        for table in tables:
            events = [*map(table.tagged, events)]
        return whats, events

    def _note_conflicts(self) -> None:
        given = self._rows[self._rows["given_id"] > 0]
        shared = list(equal_rows(given["student"], given["stem"]))
        events = self._spool.events(given[[index for same in shared for index in same]])
        conflicts = []
        for same in shared:
            first, *later = (next(events) for _ in same)
            conflicts += [one for one in later if content_digest(one) != content_digest(first)]
        if conflicts:
            self.summary.note(
                f"Conflict: {counted(len(conflicts), 'event')} reused an id with other content, "
                f"first {shown(conflicts[0].event_id)} of {shown(conflicts[0].student_id)}; "
                "an id applies once"
            )

    def _number_and_correct(self) -> NDArray[np.int32]:
        """Number the open attempts. Returns each row's `What` as it counts, or -1 if voided."""
        rows, spool = self._rows, self._spool
        whats = rows["what"].copy()
        corrects = spool.of_type("void", rows) | spool.of_type("regrade", rows)
        is_open = np.array(
            [getattr(what.event, "attempt", 1) is None for what in spool.whats], bool
        )
        indexes = np.flatnonzero(
            np.isin(rows["student"], rows["student"][corrects | is_open[whats]])
        )
        voided, grades = set(), {}
        corrections = [(_name(one), one) for one in spool.events(rows[corrects])]
        for (*student, _), event in corrections:
            if event.type == "void":
                voided.add((*student, event.target))
        for (*student, event_id), event in corrections:
            if event.type == "regrade" and (*student, event_id) not in voided:
                grades[*student, event.target] = event.correct
        attempts = _Attempts()
        for index, event in zip(indexes.tolist(), spool.events(rows[indexes]), strict=True):
            if event.type != "void" and _name(event) in voided:
                whats[index] = -1
                self.summary.set_aside["voided events"] += 1
            elif event.type == "response":
                if event.attempt is None:
                    event.attempt = attempts.of(event)
                    # An export's own lines pass unchanged.
                    if not rows["native"][index]:
                        rows["what"][index] = spool.what(event).index
                correct = grades.get(_name(event), event.correct)
                whats[index] = spool.what(replace(event, correct=correct)).index
        return whats


class _Attempts:
    """Numbers answers by the engine's rule. One that stands twice in the files is numbered once."""

    def __init__(self) -> None:
        self._recent: defaultdict[tuple[str, str], RecentAttempts] = defaultdict(tuple)
        self._numbered: dict[int, int] = {}

    def of(self, answer: ResponseStruct) -> int:
        name, student = hash(_name(answer)), (answer.course, answer.student_id)
        if name not in self._numbered:
            at = answer.timestamp.timestamp() if answer.timestamp else None
            numbered = number_attempt(self._recent[student], answer.item, at)
            self._numbered[name], self._recent[student] = numbered
        return self._numbered[name]


def _name(event: EventStruct) -> tuple[str, str, str]:
    return event.course, event.student_id, event.event_id
