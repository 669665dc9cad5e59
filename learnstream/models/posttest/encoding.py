"""Actions and answers as numbers."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np

from learnstream.models.arrays import Floats, Ints, Numbers
from learnstream.models.compiled import arithmetic, in_place
from learnstream.models.parameters import Parameters
from learnstream.models.posttest.parts import Composite, Key
from learnstream.models.vocabulary import UNKNOWN
from learnstream.schemas.event_structs import (
    ActionStruct,
    PlayStruct,
    ProfileStruct,
    ResponseStruct,
)

ABSENT = 1
FIRST_TOKEN = 2
NUMBER = "number"
ANSWER_KINDS = ("answer", "right", "wrong", "retry")
TIME_COLUMNS: tuple[Key, Key] = ((NUMBER, "time", "gap"), (NUMBER, "time", "elapsed"))
WIDEST = 4.0
"""A number further from the mean than this many standard deviations counts as this far."""
IGNORED = 1e30
"""The spread of an input that never varied in training, and so says nothing."""

Events = Sequence[ActionStruct | ResponseStruct | ProfileStruct]

_OPTIONAL_KINDS = ("target", "location", *ANSWER_KINDS)


def tokens_of(event: ActionStruct | ResponseStruct) -> tuple[Key, Key, Key]:
    """What was done, to what, and where. An answer's target is its item, by outcome."""
    if event.type == "action":
        return ("action", event.action), ("target", event.target), ("location", event.location)
    outcome = _outcome(event)
    return ("answer", outcome), (outcome, event.item), ("location", event.location)


def numbers_of(event: ActionStruct | ResponseStruct) -> list[tuple[Key, float]]:
    """The event's values by column. A text value, or an answer's skill, is a 1 in its own."""
    numbers: list[tuple[Key, float]] = []
    for name, value in event.values.items():
        if isinstance(value, str):
            numbers.append((("text", name.casefold(), value.casefold()), 1.0))
        else:
            numbers.append(((NUMBER, name.casefold()), value))
    if event.type == "response":
        outcome = _outcome(event)
        for skill in event.skills:
            numbers.append(((outcome, skill), 1.0))
    return numbers


def _outcome(answer: ResponseStruct) -> str:
    return "retry" if answer.attempt != 1 else "right" if answer.correct else "wrong"


@dataclass(frozen=True, eq=False)
class Scale(Parameters):
    """Each column's usual size. Numbers well above `unit` are taken logarithmically."""

    unit: Floats
    centre: Floats
    spread: Floats

    def standard(self, columns: Ints, numbers: Floats) -> Floats:
        """Each number as a standard score of its column."""
        return _standard(numbers, self.unit[columns], self.centre[columns], self.spread[columns])


@arithmetic
def _standard(number: Numbers, unit: Numbers, centre: Numbers, spread: Numbers) -> Numbers:
    score = (np.arcsinh(number / unit) - centre) / spread
    within: Numbers = np.minimum(np.maximum(score, -WIDEST), WIDEST)
    return within


class Encoded(NamedTuple):
    """Events as arrays, one row for each."""

    tokens: Ints
    scores: Floats
    """By column: standard scores, 0 where missing. The network reads these."""
    amounts: Floats
    """By column, and then a 1: never negative, 0 where missing. The tallies add these up."""


@dataclass(frozen=True, eq=False)
class Encoder(Composite):
    """Turns events into tokens and numbers. Token rows are `UNKNOWN`, `ABSENT`, then `tokens`."""

    tokens: Sequence[Key]
    columns: Sequence[Key]
    """Begins with `TIME_COLUMNS` if the training events had timestamps."""
    scale: Scale
    floor: Floats
    span: Floats
    """An amount is how far a number is above its column's floor, as a share of this, up to 1."""
    usual_gap: float | None
    """Stands in for a gap that is unknown. None if time is ignored."""

    def encode(
        self, events: Events, students: Ints, gaps: Floats, sums: Floats, clock: int = 0
    ) -> Encoded:
        """A profile has no tokens or numbers.

        `sums[student, clock]` is the student's elapsed time, and is moved on.
        """
        row_of, column_of, named = self._token_rows.get, self._columns.get, self._named_columns
        verb, target, place = self._rows_of_names
        rows: list[int] = []
        cells: list[float] = []
        for row, event in enumerate(events):
            if event.type == "action":  # Most of a log, so spared the making of keys.
                rows += (
                    verb(event.action, UNKNOWN),
                    target(event.target, UNKNOWN),
                    place(event.location, UNKNOWN),
                )
                for name, value in event.values.items():
                    if isinstance(value, str) or name not in named:
                        break  # `numbers_of` then gives all of them, below.
                    cells += row, named[name], value
                else:
                    continue
            elif event.type == "response":
                rows += map(row_of, tokens_of(event), repeat(UNKNOWN))
            else:
                rows += ABSENT, ABSENT, ABSENT
                continue
            for key, number in numbers_of(event):
                if (column := column_of(key)) is not None:
                    cells += row, column, number
        encoded = Encoded(
            np.fromiter(rows, np.intp, len(rows)).reshape(-1, 3),
            np.zeros((len(events), len(self.columns)), np.float32),
            np.zeros((len(events), len(self.columns) + 1), np.float32),
        )
        found = np.fromiter(cells, float, len(cells))
        usual_gap = math.nan if self.usual_gap is None else float(self.usual_gap)
        _fill(*encoded, self._sizes, found, students, gaps, usual_gap, sums, clock)
        return encoded

    def unknown_tokens(self, events: Iterable[PlayStruct]) -> int:
        """How many of the actions' names, targets and locations are outside the vocabulary."""
        verb, target, place = self._rows_of_names
        unknown = 0
        for event in events:
            if event.type == "action":
                unknown += (
                    (verb(event.action) is None)
                    + (target(event.target) is None)
                    + (place(event.location) is None)
                )
        return unknown

    @cached_property
    def _sizes(self) -> Floats:
        """For each column: the fields of its scale, its floor and its span."""
        scale = self.scale
        return np.stack([scale.unit, scale.centre, scale.spread, self.floor, self.span], axis=1)

    @cached_property
    def _rows_of_names(self) -> list[Callable[..., int]]:
        """A look-up for each of an action's three tokens."""
        rows = self._token_rows.items()
        return [
            {name: row for (kind, name), row in rows if kind == wanted}.get
            for wanted in ("action", "target", "location")
        ]

    @cached_property
    def _token_rows(self) -> dict[Key, int]:
        absent: dict[Key, int] = {(kind, None): ABSENT for kind in _OPTIONAL_KINDS}
        return absent | {tuple(key): row for row, key in enumerate(self.tokens, FIRST_TOKEN)}

    @cached_property
    def _columns(self) -> dict[Key, int]:
        return {tuple(key): column for column, key in enumerate(self.columns)}

    @cached_property
    def _named_columns(self) -> dict[str | None, int]:
        """The columns of numbers, by the name that `numbers_of` leaves as it is."""
        return {key[1]: column for key, column in self._columns.items() if key[:-1] == (NUMBER,)}


@in_place
def _fill(
    tokens: Ints,
    scores: Floats,
    amounts: Floats,
    sizes: Floats,
    cells: Floats,
    students: Ints,
    gaps: Floats,
    usual_gap: float,
    sums: Floats,
    clock: int,
) -> None:
    """`cells` are (event, column, number), end to end. With no usual gap, time is ignored."""
    for at in range(0, len(cells), 3):
        event = int(cells[at])
        _put(scores[event], amounts[event], sizes, int(cells[at + 1]), cells[at + 2])
    for event, student in enumerate(students):
        amounts[event, -1] = 1
        if tokens[event, 0] != ABSENT and not math.isnan(usual_gap):
            gap = usual_gap if math.isnan(gaps[event]) else gaps[event]
            sums[student, clock] += gap
            for column, number in enumerate((gap, sums[student, clock])):
                _put(scores[event], amounts[event], sizes, column, number)


@arithmetic
def _put(scores: Floats, amounts: Floats, sizes: Floats, column: int, number: float) -> None:
    unit, centre, spread, floor, span = sizes[column]
    scores[column] = _standard(number, unit, centre, spread)
    amounts[column] = min(max((number - floor) / span, 0.0), 1.0)
