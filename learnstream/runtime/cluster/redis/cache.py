"""The states that a worker wrote last, so that it need not read them back."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import islice

from learnstream.runtime.cluster.redis.records import Commit, Past, Reading
from learnstream.runtime.cluster.redis.store import Store, Wanted
from learnstream.runtime.cluster.redis.students import Student

CACHE_BYTES = 128 * 1024 * 1024

_BYTES_FOR_A_STUDENT, _BYTES_FOR_A_SKILL = 1000, 400


@dataclass
class _Kept:
    token: str
    students: dict[bytes, Student] = field(default_factory=dict)
    pasts: dict[bytes, Past] = field(default_factory=dict)
    sizes: dict[bytes, int] = field(default_factory=dict)
    size: int = 0


class StateCache:
    """States by partition. Every write changes a head's token, so they hold until it changes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept: dict[int, _Kept] = {}

    def read(self, wanted: Mapping[int, Wanted]) -> dict[int, Reading]:
        """What `Store.read` gives, without asking Redis for the students who are kept."""
        readings = self._store.read({at: self._lacking(at, own) for at, own in wanted.items()})
        outdated = {}
        for at in wanted.keys() & self._kept.keys():
            kept, reading = self._kept[at], readings[at]
            if reading.head is None or reading.head.token != kept.token:
                del self._kept[at]
                outdated[at] = wanted[at]
                continue
            students = kept.students.keys() & wanted[at].students
            reading.students.update({key: kept.students[key] for key in students})
            reading.pasts.update({key: kept.pasts[key] for key in kept.pasts.keys() & students})
        return readings | self._store.read(outdated) if outdated else readings

    def note(self, commit: Commit, pasts: Mapping[bytes, Past]) -> None:
        """Keep the students of a commit that was written. `pasts` are as it left them."""
        kept = self._kept.get(commit.partition)
        if kept is None or kept.token != commit.expected:
            kept = self._kept[commit.partition] = _Kept("")
        students = commit.changes.students
        kept.token = commit.head.token
        kept.students |= students
        kept.pasts |= {key: pasts[key] for key in pasts.keys() & students.keys()}
        for key, student in students.items():
            size = _size(student)
            kept.size += size - kept.sizes.get(key, 0)
            kept.sizes[key] = size
        self._trim()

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

    def _trim(self) -> None:
        """Drop the students who were kept first, from the partitions that hold most."""
        while sum(kept.size for kept in self._kept.values()) > CACHE_BYTES:
            kept = max(self._kept.values(), key=lambda one: one.size)
            for key in [*islice(kept.students, len(kept.students) // 8 + 1)]:
                del kept.students[key]
                kept.pasts.pop(key, None)
                kept.size -= kept.sizes.pop(key)


def _size(student: Student) -> int:
    """Roughly the memory that a state takes. Its latest skill stands for the others."""
    state = student.state
    size = _BYTES_FOR_A_STUDENT + len(state.play) + len(state.knowledge)
    if skills := state.skills:
        name = next(reversed(skills))
        size += len(skills) * (_BYTES_FOR_A_SKILL + len(name) + len(skills[name].knowledge))
    return size
