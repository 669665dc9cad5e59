"""Rows of a table that are one answer: a row saved twice, or a row for each of its skills.

The answer keeps an id that one of its rows would have had alone. So a table that was once sent
row by row adds nothing when it is sent again.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, pairwise

import msgspec
import numpy as np
from numpy.typing import NDArray

from learnstream.formats.event_rows import Rows, by_student, equal_rows
from learnstream.formats.spool import Spool
from learnstream.formats.summary import Summary
from learnstream.formats.tables.row_reader import SOMEONE
from learnstream.formats.tables.table import Table
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import make_event

_SAVED_AGAIN, _OTHER_SKILL = "rows that repeat an answer", "rows that only add a skill to an answer"


def merge_repeats(
    rows: Rows, spool: Spool, table: Table, summary: Summary, *, has_clock: bool
) -> Rows:
    """The rows, with each answer once. `has_clock` is false if the times are only days.

    Rows are one answer if they agree on student, item, mark and attempt, and also share an id or
    a moment. Without a clock, they must follow one another instead, and have no ids of their own.
    """
    merger = _Merger(rows, spool, table, summary)
    answers = _answer_codes(spool)[rows["what"]]
    named = np.flatnonzero((answers > 0) & (rows["given_id"] > 0))
    merger.merge(_agreeing(named, rows["student"], answers, rows["stem"]))
    with_item = (answers > 0) & (answers % 2 == 1)
    clocked = with_item & (rows["time"] >= 0) & has_clock
    moments = (rows["student"], answers, rows["time"], rows["occasion"])
    merger.merge(_agreeing(np.flatnonzero(clocked), *moments))
    if (with_item & ~clocked).any():
        for run in _runs(rows, np.where(with_item & ~clocked, answers, 0)):
            merger.merge(merger.split(run))
    return rows if merger.kept.all() else rows[merger.kept]


def _answer_codes(spool: Spool) -> NDArray[np.int32]:
    """For each `What`, a number for all but its skills: 0 for no answer, odd if it has an item."""
    codes: dict[tuple[object, ...], int] = {}
    return np.array(
        [
            codes.setdefault(
                (event.item, event.correct, event.attempt, event.location),
                2 * len(codes) + 2 + (event.item is not None),
            )
            if (event := what.event).type == "response"
            else 0
            for what in spool.whats
        ],
        np.int32,
    )


def _agreeing(among: NDArray[np.intp], *columns: NDArray[np.integer]) -> Iterator[list[int]]:
    return (among[same].tolist() for same in equal_rows(*(column[among] for column in columns)))


def _runs(rows: Rows, answers: NDArray[np.int32]) -> Iterator[list[int]]:
    """Each stretch of a student's rows that has one answer code, one time and no second id."""
    indexes, starts = by_student(rows["student"])
    codes = answers[indexes]
    starts |= (codes == 0) | (np.diff(codes, prepend=0) != 0)
    starts |= rows["given_id"][indexes] > 0
    for name in ("time", "occasion"):
        starts |= np.diff(rows[name][indexes], prepend=0) != 0
    bounds = np.append(np.flatnonzero(starts), len(rows))
    return (
        indexes[bounds[at] : bounds[at + 1]].tolist() for at in np.flatnonzero(np.diff(bounds) > 1)
    )


class _Merger:
    def __init__(self, rows: Rows, spool: Spool, table: Table, summary: Summary) -> None:
        self.kept = np.ones(len(rows), bool)
        self._rows, self._spool, self._table, self._summary = rows, spool, table, summary
        self._with_all_skills = cache(self._union)

    def split(self, run: list[int]) -> Iterator[list[int]]:
        """The answers in a run. With no time or order to show a copy, a skill's return is new."""
        rows = self._rows[run]
        if rows["time"][0] >= 0 or all(a == b for a, b in pairwise(rows["order"])):
            yield run
            return
        answer: dict[int, int] = {}
        for index, what in zip(run, rows["what"].tolist(), strict=True):
            if what in answer:
                yield list(answer.values())
                answer = {}
            answer[what] = index
        yield list(answer.values())

    def merge(self, answers: Iterable[list[int]]) -> None:
        whats, values, stems = (self._rows[name] for name in ("what", "values", "stem"))
        for indexes in answers:
            indexes = [index for index in indexes if self.kept[index]]
            distinct = tuple(dict.fromkeys(whats[indexes].tolist()))
            if len(distinct) > 1:
                first = indexes[0]
                if not self._rows["given_id"][first]:
                    stems[first] = stems[indexes].min()
                try:
                    whats[first] = self._with_all_skills(distinct)
                except InputError as error:
                    raise self._table.error(error, self._rows["number"][first]) from None
                self._drop(indexes[1:], _OTHER_SKILL)
            elif len(indexes) > 1:
                # Rows with other values, such as another duration, are other answers.
                firsts = {self._spool.piece(values[at]): at for at in reversed(indexes)}.values()
                self._drop(sorted(set(indexes).difference(firsts)), _SAVED_AGAIN)

    def _drop(self, indexes: list[int], reason: str) -> None:
        if indexes:
            self.kept[indexes] = False
            self._summary.set_aside[reason] += len(indexes)

    def _union(self, whats: tuple[int, ...]) -> int:
        events = [msgspec.to_builtins(self._spool.whats[what].event) for what in whats]
        skills = dict.fromkeys(chain.from_iterable(event.get("skills", ()) for event in events))
        merged = make_event(events[0] | SOMEONE | {"skills": list(skills)})
        return self._spool.what(as_struct(merged)).index
