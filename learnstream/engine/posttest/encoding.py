"""Actions and answers as numbers."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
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
ALL_ANSWERS: Key = ("answers",)
WIDEST = 4.0
"""A number further from the mean than this many standard deviations counts as this far."""
IGNORED = 1e30
"""The spread of an input that never varied in training, and so says nothing."""
WRONG, RIGHT, MET = range(3)
"""What an event was to a topic. `MET` is any other contact: a later attempt, or an action on it."""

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


def topics_of(event: AnyAction | AnyResponse) -> tuple[int, list[Key]]:
    """What the event was, and to which topics. An action's target may name a skill or an item."""
    if event.type == "action":
        return MET, [("skill", event.target), ("item", event.target)]
    topics = [ALL_ANSWERS, ("item", event.item), *(("skill", name) for name in event.skills)]
    return MET if event.attempt != 1 else RIGHT if event.correct else WRONG, topics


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
def _fill(
    scores: Floats,
    amounts: Floats,
    cells: tuple[Ints, Ints, Floats, Floats],
    floor: Floats,
    span: Floats,
) -> None:
    rows, columns, numbers, standard = cells
    for place, column in enumerate(columns):
        above = (numbers[place] - floor[column]) / span[column]
        scores[rows[place], column] = standard[place]
        amounts[rows[place], column] = min(max(above, 0.0), 1.0)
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

    def encode(
        self,
        events: Sequence[AnyAction | AnyResponse | AnyProfile],
        students: Iterable[int],
        gaps: Iterable[float],
        elapsed: list[float],
    ) -> Encoded:
        """Also moves on each student's entry of `elapsed`. A profile has no tokens or numbers."""
        token_row, column_of, usual_gap = self._token_rows.get, self._columns.get, self.usual_gap
        tokens: list[int] = []
        rows: list[int] = []
        columns: list[int] = []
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
            if usual_gap is not None:
                gap = usual_gap if math.isnan(gap) else gap
                elapsed[student] += gap
                rows += row, row
                columns += 0, 1
                numbers += gap, elapsed[student]
            for key, number in numbers_of(event):
                if (column := column_of(key)) is not None:
                    rows.append(row)
                    columns.append(column)
                    numbers.append(number)
        scores = np.zeros((len(events), len(self.columns)), np.float32)
        amounts = np.zeros((len(events), len(self.columns) + 1), np.float32)
        places, given = ints(columns), np.array(numbers, float)
        cells = ints(rows), places, given, self.scale.standard(places, given)
        _fill(scores, amounts, cells, self.floor, self.span)
        return Encoded(ints(tokens).reshape(-1, 3), scores, amounts)

    def unknown_tokens(self, events: Iterable[AnyPlay]) -> int:
        """How many of the actions' names, targets and locations are outside the vocabulary."""
        known = self._token_rows
        actions = (event for event in events if event.type == "action")
        return sum(token not in known for action in actions for token in tokens_of(action))

    @cached_property
    def _token_rows(self) -> dict[Key, int]:
        absent: dict[Key, int] = {(kind, None): ABSENT for kind in _OPTIONAL_KINDS}
        return absent | {tuple(key): row for row, key in enumerate(self.tokens, FIRST_TOKEN)}

    @cached_property
    def _columns(self) -> dict[Key, int]:
        return {tuple(key): column for column, key in enumerate(self.columns)}
