"""The questions of the items table that a class gets wrong most."""

from collections import Counter
from collections.abc import Collection, Mapping
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from learnstream.engine.state import SkillState
from learnstream.models.arrays import Ints, ints
from learnstream.models.compiled import compiled
from learnstream.models.vocabulary import ITEM_KEY_BYTES, item_key
from learnstream.tutoring.contents import Content
from learnstream.web.classroom.views import MissedQuestion

_MOST_QUESTIONS = 20
_SLOTS_FOR_AN_ITEM = 4


class Questions:
    """A course's items, in a hash table by the keys that states keep of them."""

    def __init__(self, item_skills: Mapping[str, tuple[str, ...]]) -> None:
        self.skills = item_skills
        sharing = Counter(map(item_key, item_skills))
        self.keys = np.zeros(1 << (_SLOTS_FOR_AN_ITEM * len(sharing)).bit_length(), np.uint32)
        """Each key is in the first slot that was free, from that of its lowest bits. 0 is free."""
        self.items: dict[int, str] = {}
        for item in item_skills:
            # The answers to two items with one key cannot be told apart.
            if sharing[key := item_key(item)] == 1:
                slot = key % len(self.keys)
                while slot in self.items:
                    slot = (slot + 1) % len(self.keys)
                self.keys[slot], self.items[slot] = key, item


def questions_of(content: Content) -> Questions:
    """Made once for each content."""
    if content not in _KNOWN:
        _KNOWN[content] = Questions({name: own for name, own in content.skills.items() if own})
    return _KNOWN[content]


_KNOWN: WeakKeyDictionary[Content, Questions] = WeakKeyDictionary()


class MissCounts:
    """For each question, how many students tried it, and how many were wrong the last time."""

    def __init__(self, questions: Questions) -> None:
        self._questions = questions
        self._tallies = np.zeros((2, len(questions.keys), 2), np.int32)
        """Earlier and lately, for each slot: the students who tried its item, and who missed it."""

    def add(self, skills: Collection[SkillState], since: float) -> None:
        """Count one more student. A skill that they practised from `since` on counts as lately."""
        if self._questions.items:
            items = [skill.items for skill in skills]
            _count(
                self._questions.keys,
                self._tallies,
                np.frombuffer(b"".join(items), "<u4"),
                ints(map(len, items)) // ITEM_KEY_BYTES,
                ints([skill.history for skill in skills]),
                ints([(skill.practised_at or since) >= since for skill in skills]),
            )

    def most_missed(self, skill: str | None = None) -> tuple[list[MissedQuestion], int]:
        """The most-missed questions of one skill, or lately of all, and how many were missed."""
        items, skills = self._questions.items, self._questions.skills
        tried, missed = (self._tallies.sum(axis=0) if skill else self._tallies[1]).T.tolist()
        ranked = sorted(
            (-missed[slot], tried[slot], item)
            for slot, item in items.items()
            if missed[slot] and (skill is None or skill in skills[item])
        )
        return [
            MissedQuestion(item=item, skills=list(skills[item]), students=students, missed=-rank)
            for rank, students, item in ranked[:_MOST_QUESTIONS]
        ], len(ranked)


@compiled
def _count(
    keys: NDArray[np.uint32],
    tallies: NDArray[np.int32],
    answered: NDArray[np.uint32],
    lengths: Ints,
    histories: Ints,
    lately: Ints,
) -> None:
    """`answered` holds each skill's items in turn, newest first, and `lengths` their number."""
    seen, mask, at = np.zeros(len(keys), np.bool_), len(keys) - 1, 0
    for skill, length in enumerate(lengths):
        for age in range(length):
            key = answered[at + age]
            # An item that is not in the table ends in a free slot, whose tally nobody reads.
            slot = key & mask
            while keys[slot] != key and keys[slot]:
                slot = (slot + 1) & mask
            is_latest = not seen[slot]
            tallies[lately[skill], slot, 0] += is_latest
            tallies[lately[skill], slot, 1] += is_latest & ~(histories[skill] >> age)
            seen[slot] = True
        at += length
