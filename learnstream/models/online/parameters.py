"""One course's shared parameters, and the records in which they and their evidence travel."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Self

import msgspec
import numpy as np

from learnstream.models.arrays import Floats, Rows
from learnstream.models.online import rows
from learnstream.models.posttest.paper import Taught
from learnstream.models.vocabulary import item_key
from learnstream.schemas.workload import in_batches

MOST_TERMS, MOST_CHARACTERS = 125_000, 8_000_000
"""The items that a course keeps, and the length of their names; likewise its skills."""
PIECE_BYTES = 128 * 1024
"""A record or a piece of evidence ends with the row that takes it past this size."""

_SHARE_KEPT = 0.9


class Evidence(msgspec.Struct, array_like=True, gc=False):
    """First attempts as the learner needs them, with no trace of who gave them."""

    items: list[str | None]
    skills: list[str]
    answers: bytes
    pairs: bytes


class ChangedTerms(msgspec.Struct, array_like=True, gc=False):
    """Whole rows of a `Terms` table, and names that it no longer has."""

    names: list[str]
    values: bytes
    dropped: list[str]


class Record(msgspec.Struct, array_like=True, gc=False):
    """A parameter record. Values are absolute, and a part that is None has not changed."""

    course: str
    layout: str
    weights: bytes | None = None
    items: ChangedTerms | None = None
    skills: ChangedTerms | None = None
    tests: dict[str, Taught] | None = None


class Terms:
    """A table with a row for each named item, or skill. Row 0 stands for all other names."""

    def __init__(self, unknown: Rows, names: Sequence[str] = (), values: Floats | None = None):
        """`values` has the rows of the `names`, as plain numbers."""
        named = () if values is None else (values.copy().view(unknown.dtype),)
        self.table: Rows = np.concatenate([unknown, *named])
        self.names = ["", *names]
        self.rows: dict[str | None, int] = {name: row for row, name in enumerate(names, 1)}
        self._free: list[int] = []
        self._characters = 0
        self._count_characters(sum(map(len, names)))

    def add(self, name: str, variance: float) -> int:
        """Give a new name a row, at its prior."""
        row = self._free.pop() if self._free else self._new_row()
        term = self.table[row]
        term["variance"], term["key"] = variance, item_key(name)
        self.names[row], self.rows[name] = name, row
        self._count_characters(len(name))
        return row

    def drop(self, name: str) -> None:
        if row := self.rows.pop(name, 0):
            self._count_characters(-len(name))
            self.table[row], self.names[row] = 0, ""
            self._free.append(row)

    def trim(self) -> list[str]:
        """Drop the least answered names of a table that `is_full`; gives those."""
        names, table = self.named()
        order = np.lexsort((table["key"], -table["answers"], table["listed"] <= 0))
        characters = np.array([len(name) for name in names])[order].cumsum()
        fullness = np.maximum(characters / MOST_CHARACTERS, np.arange(len(names)) / MOST_TERMS)
        beyond = order[(fullness > _SHARE_KEPT) & (table["listed"][order] <= 0)]
        dropped = [names[place] for place in beyond.tolist()]
        for name in dropped:
            self.drop(name)
        return dropped

    def changes(self, names: Iterable[str | None]) -> Iterator[ChangedTerms]:
        """The present rows of these names, or that they were dropped, in bounded pieces."""
        row_bytes = self.table.itemsize + 4
        named = sorted(name for name in names if name)
        for piece in in_batches(named, lambda name: row_bytes + len(name.encode()), PIECE_BYTES):
            kept = [name for name in piece if name in self.rows]
            values = self.table[[self.rows[name] for name in kept]].tobytes()
            yield ChangedTerms(kept, values, [name for name in piece if name not in self.rows])

    def apply(self, changed: ChangedTerms) -> None:
        for name in changed.dropped:
            self.drop(name)
        places = [self.rows.get(name) or self.add(name, 1.0) for name in changed.names]
        self.table[places] = np.frombuffer(changed.values, self.table.dtype)

    def named(self) -> tuple[list[str], Rows]:
        """Every name in order, and its row of the table."""
        names = sorted(name for name in list(self.rows) if name)
        return names, self.table[[self.rows.get(name, 0) for name in names]]

    def copy(self) -> Self:
        twin = copy(self)
        twin.table, twin.rows = self.table.copy(), self.rows.copy()
        twin.names, twin._free = self.names.copy(), self._free.copy()
        return twin

    def _count_characters(self, added: int) -> None:
        self._characters += added
        self.is_full = len(self.rows) > MOST_TERMS or self._characters > MOST_CHARACTERS

    def _new_row(self) -> int:
        # The table grows first, so that a reader in another thread never finds a row beyond it.
        if (row := len(self.names)) == len(self.table):
            self.table = np.concatenate([self.table, np.zeros_like(self.table)])
        self.names.append("")
        return row


@dataclass(eq=False)
class SharedParameters:
    """What one course has learnt: the features' weights, and the eases of its items and skills."""

    weights: Rows
    items: Terms
    skills: Terms
    tests: dict[str, Taught] = field(default_factory=dict)
    """It is replaced at each change, so copies share it."""

    def term_rows(self, items: Sequence[str | None], skills: Sequence[str]) -> "array[int]":
        """The row of each item, then that of each skill."""
        found, item_rows, skill_rows = array("q"), self.items.rows, self.skills.rows
        for item in items:
            found.append(item_rows.get(item, 0))
        for skill in skills:
            found.append(skill_rows.get(skill, 0))
        return found

    def apply(self, record: Record) -> None:
        if record.items:
            self.items.apply(record.items)
        if record.skills:
            self.skills.apply(record.skills)
        if record.tests:
            self.tests = self.tests | record.tests
        if record.weights:
            self.weights = np.frombuffer(record.weights, rows.WEIGHTS).copy()

    def copy(self) -> "SharedParameters":
        return SharedParameters(
            self.weights.copy(), self.items.copy(), self.skills.copy(), self.tests
        )
