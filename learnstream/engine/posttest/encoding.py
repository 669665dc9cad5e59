"""Actions and answers as numbers."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from learnstream.engine.arrays import Floats, Ints, ints
from learnstream.engine.posttest.parts import Composite
from learnstream.engine.posttest.scale import Scale
from learnstream.engine.vocabulary import UNKNOWN
from learnstream.schemas.event_structs import AnyAction, AnyPlay, AnyProfile, AnyResponse

Key = tuple[str | None, ...]
"""A token or a column: its kind, then the names that the game gave it."""

ABSENT = 1
FIRST_TOKEN = 2
NUMBER = "number"
ANSWER_KINDS = ("answer", "right", "wrong", "retry")
TIME_COLUMNS: tuple[Key, Key] = ((NUMBER, "time", "gap"), (NUMBER, "time", "elapsed"))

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


class Encoded(NamedTuple):
    """One row for each event."""

    tokens: Ints
    scores: Floats
    """By column: standard scores, 0 where missing. The network reads these."""
    amounts: Floats
    """By column, and then a 1: never negative, 0 where missing. The tallies add these up."""


@dataclass(frozen=True, eq=False)
class Encoder(Composite):
    """Token rows are `UNKNOWN`, `ABSENT`, then `tokens`."""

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
        self,
        events: Sequence[AnyAction | AnyResponse | AnyProfile],
        students: Iterable[int],
        gaps: Iterable[float],
        elapsed: list[float],
    ) -> Encoded:
        """Also moves on each student's entry of `elapsed`. A profile has no tokens or numbers."""
        token_row, column_of, usual_gap = self._token_rows.get, self._columns.get, self.usual_gap
        width = len(self.columns) + 1
        tokens: list[int] = []
        cells: list[int] = []
        numbers: list[float] = []
        for row, (event, student, gap) in enumerate(zip(events, students, gaps, strict=True)):
            if event.type == "profile":
                tokens += ABSENT, ABSENT, ABSENT
                continue
            verb, target, place = tokens_of(event)
            tokens += (
                token_row(verb, UNKNOWN),
                token_row(target, UNKNOWN),
                token_row(place, UNKNOWN),
            )
            first = row * width
            if usual_gap is not None:
                gap = usual_gap if math.isnan(gap) else gap
                elapsed[student] += gap
                cells += first, first + 1
                numbers += gap, elapsed[student]
            for key, number in numbers_of(event):
                if (column := column_of(key)) is not None:
                    cells.append(first + column)
                    numbers.append(number)
        scores, amounts = self._matrices(len(events), ints(cells), np.array(numbers, float))
        return Encoded(ints(tokens).reshape(-1, 3), scores, amounts)

    def unknown_tokens(self, events: Iterable[AnyPlay]) -> int:
        """How many of the actions' names, targets and locations are outside the vocabulary."""
        known = self._token_rows
        actions = (event for event in events if event.type == "action")
        return sum(token not in known for action in actions for token in tokens_of(action))

    def _matrices(self, rows: int, cells: Ints, numbers: Floats) -> tuple[Floats, Floats]:
        width = len(self.columns) + 1
        columns = cells % width
        scores, amounts = np.zeros((2, rows, width), np.float32)
        scores.put(cells, self.scale.standard(columns, numbers))
        above = (numbers - self.floor[columns]) / self.span[columns]
        amounts.put(cells, np.minimum(np.maximum(above, 0), 1))
        amounts[:, -1] = 1
        return scores[:, :-1], amounts

    @cached_property
    def _token_rows(self) -> dict[Key, int]:
        absent: dict[Key, int] = {(kind, None): ABSENT for kind in _OPTIONAL_KINDS}
        return absent | {tuple(key): row for row, key in enumerate(self.tokens, FIRST_TOKEN)}

    @cached_property
    def _columns(self) -> dict[Key, int]:
        return {tuple(key): column for column, key in enumerate(self.columns)}
