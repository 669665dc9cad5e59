"""The states that a worker wrote last, so that it need not read them back."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import attrgetter

from learnstream.runtime.cluster.redis.records import Commit, Past, Reading
from learnstream.runtime.cluster.redis.store import Store, Wanted
from learnstream.runtime.cluster.redis.students import Student, is_split

CACHE_BYTES = 96 * 1024 * 1024

_BYTES_FOR_A_STUDENT, _BYTES_FOR_A_SKILL = 2000, 600


@dataclass
class _Kept:
    token: str
    students: dict[bytes, Student] = field(default_factory=dict)
    """Those who played longest ago come first."""
    pasts: dict[bytes, Past] = field(default_factory=dict)
    size: int = 0

    def take(self, keys: Iterable[bytes]) -> tuple[dict[bytes, Student], dict[bytes, Past]]:
        students = {key: self.students.pop(key) for key in keys if key in self.students}
        self.size -= _size(students.values())
        return students, {key: self.pasts.pop(key) for key in self.pasts.keys() & students.keys()}


class StateCache:
    """States by partition. Every write changes a head's token, so they hold until it changes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept: dict[int, _Kept] = {}

    def read(self, wanted: Mapping[int, Wanted]) -> dict[int, Reading]:
        """What `Store.read` gives. Students who are kept are handed out, until `note` has them."""
        readings = self._store.read({at: self._lacking(at, own) for at, own in wanted.items()})
        outdated = {}
        for at in wanted.keys() & self._kept.keys():
            kept, reading = self._kept[at], readings[at]
            if reading.head is None or reading.head.token != kept.token:
                del self._kept[at]
                outdated[at] = wanted[at]
            elif wanted[at].students:
                students, pasts = kept.take(wanted[at].students)
                reading.students.update(students)
                reading.pasts.update(pasts)
        return readings | self._store.read(outdated) if outdated else readings

    def note(self, commit: Commit, pasts: Mapping[bytes, Past]) -> None:
        """Keep the students of a commit that was written. `pasts` are as it left them."""
        kept = self._kept.get(commit.partition)
        if kept is None or kept.token != commit.expected:
            kept = self._kept[commit.partition] = _Kept("")
        read = commit.changes.before | commit.changes.students
        students = {key: one for key, one in read.items() if not is_split(one.state)}
        kept.token = commit.head.token
        kept.students |= students
        kept.pasts |= {key: pasts[key] for key in pasts.keys() & students.keys()}
        kept.size += _size(students.values())
        while sum(one.size for one in self._kept.values()) > CACHE_BYTES:
            kept = max(self._kept.values(), key=attrgetter("size"))
            kept.take([*islice(kept.students, len(kept.students) // 8 + 1)])

    def renew(self, partition: int, old_token: str, new_token: str) -> None:
        """Follow a write of this worker's that changed no student."""
        if (kept := self._kept.get(partition)) and kept.token == old_token:
            kept.token = new_token

    def keep_only(self, partitions: Collection[int]) -> None:
        self._kept = {at: kept for at, kept in self._kept.items() if at in partitions}

    def _lacking(self, partition: int, wanted: Wanted) -> Wanted:
        if (kept := self._kept.get(partition)) is None:
            return wanted
        return wanted._replace(
            students=[key for key in wanted.students if key not in kept.students]
        )


def _size(students: Collection[Student]) -> int:
    """Roughly the memory that their states take."""
    size = _BYTES_FOR_A_STUDENT * len(students)
    for student in students:
        state = student.state
        size += len(state.play) + len(state.knowledge) + _BYTES_FOR_A_SKILL * len(state.skills)
    return size + sum(map(len, chain.from_iterable(map(attrgetter("state.skills"), students))))
