"""A student's record on each topic: on a skill, on an item, or on all their answers."""

from collections.abc import Iterable

import numpy as np

from learnstream.models.arrays import Floats, Ints, ints
from learnstream.models.compiled import in_place
from learnstream.models.posttest.encoding import Events
from learnstream.models.posttest.parts import Key
from learnstream.schemas.event_structs import ResponseStruct

ALL_ANSWERS: Key = ("answers",)

RECORD_WIDTH = 6
RIGHTS, WRONGS, ANSWERS, CONTACTS, LEVEL, TOUCHED = range(RECORD_WIDTH)
"""A record: log(1 + count) of four kinds, the student's level, and 1 once there is anything.

The level on a skill is its `p_mastery`. Where the skill models have none to give, as on an item,
it is a fading share of right answers.
"""
_WRONG, _RIGHT, _MET = range(3)
"""What an event was to a topic. `_MET` is a later attempt, or an action whose target names it."""
_NO_PAIR = -1
_KEPT_LEVEL = 0.7


def topics_of(answer: ResponseStruct) -> list[Key]:
    """The topics that an answer bears on. Its skills come last."""
    return [ALL_ANSWERS, ("item", answer.item), *[("skill", name) for name in answer.skills]]


class Topics:
    """The topics that have a record, numbered in order."""

    def __init__(self, topics: Iterable[Key]) -> None:
        self._rows = {tuple(topic): row for row, topic in enumerate(topics)}
        self._named: dict[str | None, list[int]] = {}
        for topic, row in self._rows.items():
            if topic != ALL_ANSWERS and topic[1] is not None:
                self._named.setdefault(topic[1], []).append(row)

    def contacts(self, events: Events) -> Ints:
        """A row (event, topic, what it was, pair) for each topic of each event, in order.

        Pairs are numbered along the skills of all the answers.
        """
        rows, named, pairs = self._rows, self._named, 0
        found: list[int] = []
        for place, event in enumerate(events if rows else ()):
            if event.type == "response":
                what = _MET if event.attempt != 1 else _RIGHT if event.correct else _WRONG
                for topic in topics_of(event):
                    is_skill = topic[0] == "skill"
                    if (row := rows.get(topic)) is not None:
                        found += place, row, what, pairs if is_skill else _NO_PAIR
                    pairs += is_skill
            elif event.type == "action" and event.target in named:
                for row in named[event.target]:
                    found += place, row, _MET, _NO_PAIR
        return ints(found).reshape(-1, 4)


@in_place
def note_contact(records: Floats, contact: Ints, mastery: Floats) -> None:
    """Add one row of `Topics.contacts` to a student's records, which lie end to end."""
    record, what, pair = records[contact[1] * RECORD_WIDTH :], contact[2], contact[3]
    counted = CONTACTS if what == _MET else ANSWERS
    record[counted], record[TOUCHED] = np.log1p(np.exp(record[counted])), 1
    if what != _MET:
        counted = RIGHTS if what == _RIGHT else WRONGS
        record[counted] = np.log1p(np.exp(record[counted]))
        if pair == _NO_PAIR or np.isnan(mastery[pair]):
            record[LEVEL] += (1 - _KEPT_LEVEL) * (what - record[LEVEL])
        else:
            record[LEVEL] = mastery[pair]
