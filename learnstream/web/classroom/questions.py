"""The questions of the items table that a class gets wrong most."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from learnstream.engine.arrays import Ints, ints
from learnstream.engine.compiled import compiled
from learnstream.engine.state import ITEM_KEY_BYTES, item_key
from learnstream.web.classroom.roll import Roll
from learnstream.web.classroom.views import MissedQuestion

_MOST_QUESTIONS = 20
_BUCKET_SHIFT = 16


class Questions:
    """Finds the items of `--item-skills` among the keys that states keep of the latest answers."""

    def __init__(self, item_skills: Mapping[str, tuple[str, ...]]) -> None:
        self._skills = item_skills
        sharing = Counter(map(item_key, item_skills))
        # The answers to two items with one key cannot be told apart.
        self._items = sorted(
            (one for one in item_skills if sharing[item_key(one)] == 1), key=item_key
        )
        self._keys = ints(map(item_key, self._items))
        self._buckets = self._keys.searchsorted(np.arange(0, 2**32 + 1, 1 << _BUCKET_SHIFT))

    def most_missed(self, roll: Roll, skill: str | None = None) -> list[MissedQuestion]:
        """Those of one skill or of all, by the number of students whose latest try was wrong."""
        if not self._items:
            return []
        asked = np.frombuffer(b"".join(student.items for student in roll.students), "<u4")
        histories, counts = roll.pairs["history"].copy(), roll.pairs["item_bytes"] // ITEM_KEY_BYTES
        tried, missed = _count(self._keys, self._buckets, asked, roll.owners, histories, counts)
        rows = np.lexsort([tried, -missed])[: np.count_nonzero(missed)].tolist()
        own = [row for row in rows if skill is None or skill in self._skills[self._items[row]]]
        return [
            MissedQuestion(
                item=self._items[row],
                skills=list(self._skills[self._items[row]]),
                students=tried[row],
                missed=missed[row],
            )
            for row in own[:_MOST_QUESTIONS]
        ]


@compiled
def _count(
    keys: Ints,
    buckets: Ints,
    asked: NDArray[np.uint32],
    owners: Ints,
    histories: Ints,
    counts: NDArray[np.uint8],
) -> tuple[Ints, Ints]:
    """For each of `keys`, the students who tried it and those who missed it.

    `asked` has `counts` keys for each pair, newest first. A student's pairs are side by side.
    """
    tried, missed = np.zeros_like(keys), np.zeros_like(keys)
    last_student = np.full_like(keys, -1)
    place = 0
    for pair in range(len(owners)):
        for age in range(counts[pair]):
            key = np.int64(asked[place])
            place += 1
            for row in range(buckets[key >> _BUCKET_SHIFT], buckets[(key >> _BUCKET_SHIFT) + 1]):
                if keys[row] == key and last_student[row] != owners[pair]:
                    last_student[row] = owners[pair]
                    tried[row] += 1
                    missed[row] += 1 - (histories[pair] >> age & 1)
    return tried, missed
