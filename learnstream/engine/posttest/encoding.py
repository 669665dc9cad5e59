"""Actions and answers as numbers."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np

from learnstream.engine.arrays import Floats, Ints, ints
from learnstream.engine.compiled import compiled
from learnstream.engine.parameters import Parameters
from learnstream.engine.posttest.parts import Composite, Key
from learnstream.engine.vocabulary import UNKNOWN
from learnstream.schemas.event_structs import AnyAction, AnyPlay, AnyProfile, AnyResponse

ABSENT = 1
FIRST_TOKEN = 2
NUMBER = "number"
ANSWER_KINDS = ("answer", "right", "wrong", "retry")
TIME_COLUMNS: tuple[Key, Key] = ((NUMBER, "time", "gap"), (NUMBER, "time", "elapsed"))
WIDEST = 4.0
"""A number further from the mean than this many standard deviations counts as this far."""
IGNORED = 1e30
"""The spread of an input that never varied in training, and so says nothing."""

Events = Sequence[AnyAction | AnyResponse | AnyProfile]

_OPTIONAL_KINDS = ("target", "location", *ANSWER_KINDS)


def tokens_of(event: AnyAction | AnyResponse) -> tuple[Key, Key, Key]:
    """What was done, to what, and where. An answer's target is its item, by outcome."""
    if event.type == "action":
        return ("action", event.action), ("target", event.target), ("location", event.location)
    outcome = _outcome(event)
    return ("answer", outcome), (outcome, event.item), ("location", event.location)


def numbers_of(event: AnyAction | AnyResponse) -> Iterator[tuple[Key, float]]:
    """The event's values by column. A text value, or an answer's skill, is a 1 in its own."""
    for name, value in event.values.items():
        if isinstance(value, str):
            yield ("text", name.casefold(), value.casefold()), 1.0
        else:
            yield (NUMBER, name.casefold()), value
    if event.type == "response":
        outcome = _outcome(event)
        for skill in event.skills:
            yield (outcome, skill), 1.0


def _outcome(answer: AnyResponse) -> str:
    return "retry" if answer.attempt != 1 else "right" if answer.correct else "wrong"


@dataclass(frozen=True, eq=False)
class Scale(Parameters):
    """Each column's usual size. Numbers well above `unit` are taken logarithmically."""

    unit: Floats
    centre: Floats
    spread: Floats

    def standard(self, columns: Ints, numbers: Floats) -> Floats:
        """Each number as a standard score of its column."""
        scores: Floats = _standard(numbers, columns, self.unit, self.centre, self.spread)
        return scores


@compiled
def _standard(
    numbers: Floats, columns: Ints, unit: Floats, centre: Floats, spread: Floats
) -> Floats:
    scores = np.empty(len(numbers))
    for place, column in enumerate(columns):
        score = (np.arcsinh(numbers[place] / unit[column]) - centre[column]) / spread[column]
        scores[place] = -WIDEST if score < -WIDEST else WIDEST if score > WIDEST else score
    return scores


@compiled
def _time_cells(
    moves: Ints, students: Ints, gaps: Floats, usual_gap: float, elapsed: Floats
) -> Floats:
    """Rows (event, column, number) for `TIME_COLUMNS`. Moves `elapsed` on."""
    cells = np.empty((len(moves), len(TIME_COLUMNS), 3))
    for place, move in enumerate(moves):
        gap = usual_gap if math.isnan(gaps[move]) else gaps[move]
        elapsed[students[move]] += gap
        for column, number in enumerate((gap, elapsed[students[move]])):
            cells[place, column, 0], cells[place, column, 1] = move, column
            cells[place, column, 2] = number
    return cells.reshape(-1, 3)


@compiled
def _fill(
    scores: Floats, amounts: Floats, cells: Floats, standard: Floats, floor: Floats, span: Floats
) -> None:
    for place in range(len(cells)):
        row, column = int(cells[place, 0]), int(cells[place, 1])
        above = (cells[place, 2] - floor[column]) / span[column]
        scores[row, column] = standard[place]
        amounts[row, column] = min(max(above, 0.0), 1.0)
    for row in range(len(amounts)):
        amounts[row, -1] = 1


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

    def encode(self, events: Events, students: Ints, gaps: Floats, elapsed: Floats) -> Encoded:
        """Also moves on each student's entry of `elapsed`. A profile has no tokens or numbers."""
        tokens, column_of = ints(self._tokens(events)).reshape(-1, 3), self._columns.get
        found: list[float] = []
        for row, event in enumerate(events):
            if event.type == "response" or (event.type == "action" and event.values):
                for key, number in numbers_of(event):
                    if (column := column_of(key)) is not None:
                        found += row, column, number
        cells = np.fromiter(found, float).reshape(-1, 3)
        if self.usual_gap is not None:
            moves = (tokens[:, 0] != ABSENT).nonzero()[0]
            cells = np.concatenate(
                [cells, _time_cells(moves, students, gaps, self.usual_gap, elapsed)]
            )
        scores = np.zeros((len(events), len(self.columns)), np.float32)
        amounts = np.zeros((len(events), len(self.columns) + 1), np.float32)
        standard = self.scale.standard(cells[:, 1].astype(np.intp), cells[:, 2].copy())
        _fill(scores, amounts, cells, standard, self.floor, self.span)
        return Encoded(tokens, scores, amounts)

    def unknown_tokens(self, events: Iterable[AnyPlay]) -> int:
        """How many of the actions' names, targets and locations are outside the vocabulary."""
        return self._tokens([event for event in events if event.type == "action"]).count(UNKNOWN)

    def _tokens(self, events: Events) -> list[int]:
        """Three token rows for each event. Actions are most of a log, and skip making keys."""
        row_of, (verb, target, place) = self._token_rows.get, self._rows_of_names
        rows: list[int] = []
        for event in events:
            if event.type == "action":
                rows += (
                    verb(event.action, UNKNOWN),
                    target(event.target, UNKNOWN),
                    place(event.location, UNKNOWN),
                )
            elif event.type == "response":
                rows += map(row_of, tokens_of(event), repeat(UNKNOWN))
            else:
                rows += ABSENT, ABSENT, ABSENT
        return rows

    @cached_property
    def _rows_of_names(self) -> list[Callable[[str | None, int], int]]:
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
