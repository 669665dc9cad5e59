"""The states that a worker wrote last, so that it need not read them back.

They are kept encoded. As objects they would take twice the memory, and lie so scattered in it that
reading them would be slower than decoding.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter

from learnstream.hosts.cluster.redis.records import Commit, Head, Reading
from learnstream.hosts.cluster.redis.store import Store, Wanted
from learnstream.hosts.cluster.redis.students import skim_student
from learnstream.journal.records import Past

CACHE_BYTES = 64 * 1024 * 1024

_BYTES_BESIDE_A_VALUE = 200


@dataclass
class _Kept:
    head: Head
    values: dict[bytes, bytes] = field(default_factory=dict)
    """Those of the students who played longest ago come first."""
    pasts: dict[bytes, Past] = field(default_factory=dict)
    size: int = 0

    def fill(self, reading: Reading, students: Iterable[bytes]) -> None:
        for key in students:
            if value := self.values.get(key):
                reading.students[key] = skim_student(value)
                if key in self.pasts:
                    reading.pasts[key] = self.pasts[key]

    def drop(self, students: Iterable[bytes]) -> None:
        values = self.values
        self.size -= _size([values.pop(key) for key in students if key in values])


class StateCache:
    """States by partition. Every write changes a head's token, so they hold until it changes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept: dict[int, _Kept] = {}

    def read(self, wanted: Mapping[int, Wanted]) -> dict[int, Reading]:
        """What `Store.read` gives of skimmed students, without asking Redis for those kept."""
        asked = {at: self._lacking(at, own) for at, own in wanted.items()}
        readings, outdated = self._store.read(asked) if asked else {}, {}
        for at in wanted.keys() & self._kept.keys():
            kept, reading = self._kept[at], readings[at]
            if reading.head is None or reading.head.token != kept.head.token:
                del self._kept[at]
                outdated[at] = wanted[at]
            else:
                kept.fill(reading, wanted[at].students)
        return readings | self._store.read(outdated) if outdated else readings

    def note(self, commit: Commit, pasts: Mapping[bytes, Past]) -> None:
        """Keep the students of a commit that was written. `pasts` are as it left them."""
        kept = self._kept.get(commit.partition)
        if kept is None or kept.head.token != commit.expected:
            kept = self._kept[commit.partition] = _Kept(commit.head)
        values, kept.head = commit.changes.values, commit.head
        kept.drop(values)
        kept.values |= values
        kept.pasts |= {key: pasts[key] for key in pasts.keys() & values.keys()}
        kept.size += _size(values.values())
        while sum(one.size for one in self._kept.values()) > CACHE_BYTES:
            kept = max(self._kept.values(), key=attrgetter("size"))
            kept.drop([*islice(kept.values, len(kept.values) // 8 + 1)])
            kept.pasts = {key: past for key, past in kept.pasts.items() if key in kept.values}

    def renew(self, partition: int, old: Head, new: Head) -> None:
        """Follow a write of this worker's that changed no student."""
        if (kept := self._kept.get(partition)) and kept.head.token == old.token:
            kept.head = new

    def keep_only(self, partitions: Collection[int]) -> None:
        self._kept = {at: kept for at, kept in self._kept.items() if at in partitions}

    def _lacking(self, partition: int, wanted: Wanted) -> Wanted:
        if (kept := self._kept.get(partition)) is None:
            return wanted
        return wanted._replace(students=[key for key in wanted.students if key not in kept.values])


def _size(values: Collection[bytes]) -> int:
    return sum(map(len, values)) + _BYTES_BESIDE_A_VALUE * len(values)
