"""One course's shared parameters, and the records in which they and their evidence travel."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Self

import msgspec
import numpy as np

from learnstream.engine.learning import rows
from learnstream.engine.learning.layer import Layer
from learnstream.engine.learning.rows import Rows
from learnstream.engine.state import item_key

MOST_TERMS = 100_000
"""Items that a course keeps, and likewise skills. Beyond it, new ones replace the least known."""
MOST_CHARACTERS = 8_000_000
PIECE_BYTES = 128 * 1024
"""A record or a piece of evidence ends with the row that takes it past this size."""

_CANDIDATES_TO_REPLACE = 8


class Evidence(msgspec.Struct, array_like=True, gc=False):
    """First attempts as the learner needs them, with no trace of who gave them."""

    items: list[str | None]
    skills: list[str]
    answers: bytes
    pairs: bytes
    undone: bytes


class ChangedTerms(msgspec.Struct, array_like=True, gc=False):
    """Whole rows of a `Terms` table."""

    rows: list[int]
    names: list[str]
    values: bytes


class Record(msgspec.Struct, array_like=True, gc=False):
    """A parameter record. Values are absolute, and a part that is None has not changed."""

    course: str
    layout: str
    weights: bytes | None = None
    items: ChangedTerms | None = None
    skills: ChangedTerms | None = None
    waiting: list[Evidence] | None = None


class Terms:
    """A table with a row for each named item, or skill. Row 0 stands for all other names."""

    def __init__(self, unknown: Rows, names: Sequence[str] = (), values: Rows | None = None):
        self.table = unknown if values is None else np.concatenate([unknown, values])
        self.names = ["", *names]
        self.rows: dict[str | None, int] = {name: row for row, name in enumerate(names, 1)}
        self._characters = sum(map(len, names))

    def claim(self, name: str, variance: float, *, listed: bool = False) -> int:
        """A row for a new name, at its prior; 0 if there is no room for it."""
        row, key = len(self.names), item_key(name)
        is_full = row > MOST_TERMS or self._characters > MOST_CHARACTERS
        if is_full and not listed:
            near = self.table[(start := 1 + key % (row - 1)) : row][:_CANDIDATES_TO_REPLACE]
            row = start + int(np.where(near["listed"], np.inf, near["answers"]).argmin())
            grows = len(name) > len(self.names[row]) and self._characters > MOST_CHARACTERS
            if grows or self.table[row]["listed"]:
                return 0
        self._name(row, name)
        numbers = self.table.view(np.float64).reshape(len(self.table), -1)[row]
        numbers[:] = 0
        numbers[1:4] = variance, 0, key
        return row

    def changes(self, changed: Iterable[int]) -> Iterator[ChangedTerms]:
        """These rows, in pieces of bounded size."""
        piece, size = [], 0
        for row in sorted(changed):
            if self.rows.get(self.names[row]) == row:
                piece.append(row)
                size += self.table.itemsize + len(self.names[row].encode()) + 8
            if size > PIECE_BYTES:
                yield self._piece(piece)
                piece, size = [], 0
        if piece:
            yield self._piece(piece)

    def apply(self, changed: ChangedTerms) -> None:
        for row, name in zip(changed.rows, changed.names, strict=True):
            if self.rows.get(name) != row:
                self._name(row, name)
        self.table[changed.rows] = np.frombuffer(changed.values, self.table.dtype)

    def named(self) -> tuple[list[str], Rows]:
        """Every name, and its row of the table."""
        used = sorted(self.rows.values())
        return [self.names[row] for row in used], self.table[used]

    def copy(self) -> Self:
        twin = copy(self)
        twin.table, twin.names, twin.rows = self.table.copy(), self.names.copy(), self.rows.copy()
        return twin

    def _piece(self, piece: list[int]) -> ChangedTerms:
        return ChangedTerms(piece, [self.names[row] for row in piece], self.table[piece].tobytes())

    def _name(self, row: int, name: str) -> None:
        # The table grows first, so that a reader in another thread never finds a row beyond it.
        if row >= len(self.table):
            grown = np.zeros(2 * row, self.table.dtype)
            grown[: len(self.table)] = self.table
            self.table = grown
        self.names += [""] * (row + 1 - len(self.names))
        if self.rows.get(replaced := self.names[row]) == row:
            del self.rows[replaced]
        self._characters += len(name) - len(replaced)
        self.names[row], self.rows[name] = name, row


class Beliefs:
    """What one course has learnt about its items, its skills and the weights of the features."""

    def __init__(self, layer: Layer, tuning: Rows) -> None:
        self.weights = np.zeros(1, rows.WEIGHTS)
        self.weights["mean"] = tuning["mean"]
        self.weights["covariance"] = np.diag(tuning["variance"][0])
        if layer.weights is not None:
            self.weights = _records(layer.weights, rows.WEIGHTS)
        item, skill = np.zeros(1, rows.ITEM), np.zeros(1, rows.SKILL)
        item["variance"], skill["variance"] = tuning["item_variance"], tuning["skill_variance"]
        items = None if layer.items is None else _records(layer.items, rows.ITEM)
        skills = None if layer.skills is None else _records(layer.skills, rows.SKILL)
        self.items = Terms(item, layer.item_names, items)
        self.skills = Terms(skill, layer.skill_names, skills)
        self.waiting: list[Evidence] = []
        """In one process, the answers since the parameters last changed."""

    def apply(self, record: Record) -> None:
        if record.items:
            self.items.apply(record.items)
        if record.skills:
            self.skills.apply(record.skills)
        if record.weights:
            self.weights = np.frombuffer(record.weights, rows.WEIGHTS).copy()
        if record.waiting is not None:
            self.waiting = record.waiting

    def inside(self, layer: Layer) -> Layer:
        """The layer, starting from these values."""
        (item_names, items), (skill_names, skills) = self.items.named(), self.skills.named()
        return replace(
            layer,
            weights=self.weights.view(np.float64).copy(),
            item_names=item_names,
            items=items.view(np.float64),
            skill_names=skill_names,
            skills=skills.view(np.float64),
        )

    def copy(self) -> Self:
        twin = copy(self)
        twin.weights, twin.waiting = self.weights.copy(), self.waiting.copy()
        twin.items, twin.skills = self.items.copy(), self.skills.copy()
        return twin


def _records(numbers: Rows, kind: np.dtype[np.void]) -> Rows:
    return numbers.copy().view(kind)
