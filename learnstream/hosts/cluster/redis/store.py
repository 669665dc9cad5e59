"""The store: students' states in Redis, kept partition by partition as a view of the journal."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from hashlib import sha1
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from learnstream.hosts.cluster.errors import ReplacedError, UnavailableError
from learnstream.hosts.cluster.journal import SWITCH_PARTITION, ErasureRecord
from learnstream.hosts.cluster.redis import scripts
from learnstream.hosts.cluster.redis.client import Command, RedisClient
from learnstream.hosts.cluster.redis.records import (
    Changes,
    Commit,
    Head,
    Indexed,
    Outbox,
    Reading,
    dump_erasures,
    load_erasures,
    load_head,
    new_token,
)
from learnstream.hosts.cluster.redis.students import (
    DAMAGED,
    Stored,
    Student,
    add_split_skills,
    unpack_skills,
)
from learnstream.journal.records import Past
from learnstream.schemas.errors import OperationError

READ_BYTES = 32 * 1024 * 1024
"""About the most that one read takes of students' states."""

_PAGE = 1000
_SPACE_KEY = re.compile(rb"\{[^}]*:(\d+)\}:([0-9a-f]+):")
_Result = TypeVar("_Result")

Class = tuple[str, str | None]
"""(course, group)."""


class Wanted(NamedTuple):
    """What to read of a partition. The outbox comes too, unless the token is `published`."""

    students: Sequence[bytes] = ()
    names: Sequence[bytes] = ()
    published: str = "*"
    whole: bool = True
    """If not, the students are skimmed, and `read_skills` gets the skills that are needed."""


class Store:
    """One installation's keys in Redis, under the heads that are served or under the shadows.

    Each step is a script, or a command on a single key. Either is right while a slot moves.
    """

    def __init__(self, redis: RedisClient, prefix: str, head_name: str = "head") -> None:
        self.redis, self._prefix, self._head_name = redis, prefix, head_name

    def shadow(self) -> "Store":
        """The store that a rebuild fills."""
        return Store(self.redis, self._prefix, "shadow")

    def read(self, wanted: Mapping[int, Wanted], room: int = READ_BYTES) -> dict[int, Reading]:
        """Read these partitions. States are read only while `room` bytes last."""
        replies = zip(wanted.items(), self._read(wanted, room), strict=True)
        return {
            at: scripts.load_reading(own.students, own.whole, one) for (at, own), one in replies
        }

    def read_skills(
        self, partition: int, reading: Reading, wanted: Mapping[bytes, Collection[str] | None]
    ) -> None:
        """Give skimmed students of the reading these skills, or for None all of theirs.

        A split student's may be of a later head than the reading's, on which a commit then fails.
        """
        assert reading.head is not None
        split: list[Student] = []
        commands: list[Command] = []
        for key, names in wanted.items():
            if (student := reading.students[key]).places is None:
                unpack_skills(student, names)
            else:
                name = self._key(partition, f"{reading.head.space}:skills:").encode() + key
                split.append(student)
                commands.append(("HVALS", name) if names is None else ("HMGET", name, *names))
                commands.append(("HLEN", name))
        replies = self.redis.run(commands) if split else []
        for student, skills, count in zip(split, replies[::2], replies[1::2], strict=True):
            # A skill that was lost must not pass for a new one.
            if count != student.state.unread_skills and self.head(partition) == reading.head:
                raise OperationError(DAMAGED)
            add_split_skills(student, filter(None, skills))

    def pages(
        self, partition: int, students: Iterable[bytes]
    ) -> Iterator[tuple[Sequence[bytes], Reading]]:
        """Many students, read a few at a time."""
        for page in _paged(students):
            while page:
                reading = self.read({partition: Wanted(page)})[partition]
                yield page[: len(page) - len(reading.unread)], reading
                page = reading.unread

    def undecoded(
        self, partition: int, students: Iterable[bytes]
    ) -> Iterator[tuple[Head | None, list[Stored]]]:
        """The same, for those who have a state, and without decoding it."""
        for page in _paged(students):
            while page:
                (reply,) = self._read({partition: Wanted(page)})
                states = reply[4] if reply else page
                yield (load_head(*reply[:3]), [*filter(None, states)]) if reply else (None, [])
                page = page[len(states) :]

    def index(self, partition: int, students: Sequence[bytes]) -> tuple[Head | None, list[Indexed]]:
        """Where these students' records are, as far as the head. No head means no index."""
        (reply,) = self.redis.run([self._script(scripts.INDEX, partition, *students)])
        if not reply or not (head := load_head(*reply[:3])).has_index:
            return None, []
        return head, [scripts.load_indexed(*own) for own in reply[3]]

    def head(self, partition: int) -> Head | None:
        return self.read({partition: Wanted()})[partition].head

    def heads(self) -> dict[int, Head]:
        """The heads that exist; none if that of the first partition does not."""
        first = self.head(SWITCH_PARTITION)
        partitions = range(first.switch.partitions if first else 0)
        readings = self.read(dict.fromkeys(partitions, Wanted()))
        return {partition: found.head for partition, found in readings.items() if found.head}

    def under_heads(self, read: Callable[[dict[int, Head]], _Result]) -> _Result:
        """Run `read` on the heads, and again if keys that they name were replaced meanwhile.

        A restore or a rebuild deletes a keyspace, and a snapshot the parameters before it, and
        what is gone reads as empty. So whoever commits nothing reads by a head through this.
        """
        heads = self.heads()
        while True:
            named = _keys_named(heads)
            try:
                result = read(heads)
            except OperationError:
                if _keys_named(heads := self.heads()) == named:
                    raise
            else:
                if _keys_named(heads := self.heads()) == named:
                    return result

    def commit(self, commits: Sequence[Commit]) -> list[bool]:
        """Write the commits, and say of each whether its head was still the one expected."""
        return [bool(reply) for reply in self.redis.run([*map(self._commit_command, commits)])]

    def rewrite(self, partition: int, head: Head, outbox: Outbox) -> Head | None:
        """Replace the body and the outbox if the token is unchanged, and give the new head."""
        new = msgspec.structs.replace(head, token=new_token())
        command = self._commit_command(Commit(partition, head.token, new, outbox, Changes()))
        return new if self.redis.run([command])[0] else None

    def install(
        self,
        partition: int,
        replaced: Head | None,
        head: Head,
        pasts: Mapping[bytes, Past],
        parameters: Sequence[bytes] = (),
        shadow: Head | None = None,
    ) -> None:
        """Point the partition at a new keyspace, or at the shadow's, unless another was first."""
        tokens = (replaced.token if replaced else "", shadow.token if shadow else "", head.token)
        start = (scripts.parameters_key(head.version), len(parameters), *parameters)
        marks = (
            (key, dump_erasures(past.erasures), past.derivations) for key, past in pasts.items()
        )
        arguments = (*tokens, head.space, msgspec.json.encode(head), *start, *chain(*marks))
        self.redis.run([self._script(scripts.INSTALL, partition, *arguments)])

    def erase(self, partition: int, mark: ErasureRecord) -> None:
        """Remove the student and leave the mark. A commit that read the student earlier fails."""
        arguments = (mark.student, dump_erasures([mark.erasure]), mark.derivations, new_token())
        self.redis.run([self._script(scripts.ERASE, partition, *arguments)])

    def parameters(self, partition: int, head: Head, start: int) -> list[bytes]:
        """The head's parameter records from this one on."""
        if not head.version.snapshot:
            return []
        name = scripts.parameters_key(head.version).decode()
        end = len(head.version.snapshot) + head.version.changes
        (records,) = self._each({partition: head}, "LRANGE", name, start, end - 1)
        if len(records) == end - start:
            return [*records]
        if self.head(partition) != head:
            raise ReplacedError("the learnt parameters in Redis were replaced during a read")
        raise UnavailableError("Redis has lost the learnt parameters; run `learnstream rebuild`")

    def unsettled(self, heads: Mapping[int, Head]) -> dict[int, list[bytes]]:
        """The students who wait for a derivation in each of these partitions."""
        return dict(
            zip(heads, map(sorted, self._each(heads, "SMEMBERS", "unsettled")), strict=True)
        )

    def answerers(self, partition: int, head: Head, keys: Set[int]) -> list[bytes]:
        """The students who have one of these `answer_key`s."""
        name, found = self._key(partition, f"{head.space}:answered:").encode(), []
        for page in _paged(self.student_keys(partition, head) if keys else ()):
            answered = zip(page, self.redis.run([("GET", name + one) for one in page]), strict=True)
            found += [
                student
                for student, own in answered
                if own and not keys.isdisjoint(np.frombuffer(own, ">u4").tolist())
            ]
        return found

    def unskilled(self, heads: Mapping[int, Head]) -> int:
        """How many answers count for no skill."""
        return sum(map(int, chain(*self._each(heads, "HVALS", "unskilled"))))

    def last_erased_at(self, partition: int) -> float:
        def read(heads: Mapping[int, Head]) -> list[Any]:
            return self._each({at: heads[at] for at in heads if at == partition}, "HVALS", "erased")

        marks = b"".join(chain(*self.under_heads(read)))
        return max((erasure.at for erasure in load_erasures(marks)), default=0.0)

    def student_keys(self, partition: int, head: Head) -> list[bytes]:
        # A scan's cursor would mean nothing to the node that the slot moves to.
        return sorted(self._each({partition: head}, "HKEYS", "class-of")[0])

    def classes(self, heads: Mapping[int, Head]) -> Counter[Class]:
        """How many students each class has in these partitions."""
        sizes: Counter[Class] = Counter()
        for classes in self._each(heads, "HGETALL", "classes"):
            for label, size in classes.items():
                sizes[msgspec.json.decode(label, type=Class)] += int(size)
        return sizes

    def courses(self, heads: Mapping[int, Head]) -> set[str]:
        """The courses that these partitions have events of, served or not."""
        unserved = map(bytes.decode, chain(*self._each(heads, "SMEMBERS", "unserved")))
        return {course for course, _ in self.classes(heads)}.union(unserved)

    def members(self, heads: Mapping[int, Head], of: Class) -> dict[int, list[bytes]]:
        """The keys of one class's students in each of these partitions."""
        name = "class:" + sha1(msgspec.json.encode(of), usedforsecurity=False).hexdigest()
        return dict(zip(heads, map(list, self._each(heads, "SMEMBERS", name)), strict=True))

    def drop(self, partitions: Iterable[int]) -> None:
        self.redis.run([("DEL", self._key(at, self._head_name)) for at in partitions])

    def sweep(self) -> None:
        """Delete every keyspace that neither a head nor a shadow points at."""
        for keys in _paged(self.redis.keys(f"{{{self._prefix}:*")):
            spaces = {key: match for key in keys if (match := _SPACE_KEY.match(key))}
            # Read after the keys were seen: a keyspace is pointed at from its first key on.
            pointers = [
                ("HGET", self._key(partition, name), "space")
                for partition in {int(match[1]) for match in spaces.values()}
                for name in ("shadow", "head")
            ]
            used = set(self.redis.run(pointers))
            self.redis.run([("UNLINK", key) for key in spaces if spaces[key][2] not in used])

    def _read(self, wanted: Mapping[int, Wanted], room: int = READ_BYTES) -> list[Any]:
        room, join = room // max(len(wanted), 1), b"".join
        return self.redis.run(
            [
                self._script(
                    scripts.READ, at, published, join(students), join(names), room, int(whole)
                )
                for at, (students, names, published, whole) in wanted.items()
            ]
        )

    def _commit_command(self, commit: Commit) -> Command:
        return self._script(scripts.COMMIT, commit.partition, *scripts.commit_arguments(commit))

    def _each(self, heads: Mapping[int, Head], command: str, name: str, *rest: int) -> list[Any]:
        keys = (self._key(at, f"{head.space}:{name}") for at, head in heads.items())
        return self.redis.run([(command, key, *rest) for key in keys])

    def _key(self, partition: int, name: str) -> str:
        return f"{{{self._prefix}:{partition}}}:{name}"

    def _script(self, script: bytes, partition: int, *arguments: Any) -> Command:
        # Redis caches a script by its text, and sending it each time survives any restart.
        keys = self._key(partition, self._head_name), self._key(partition, "absent")
        return ("EVAL", script, len(keys), *keys, *arguments)


def _keys_named(heads: Mapping[int, Head]) -> object:
    return {at: (head.space, head.version.snapshot) for at, head in heads.items()}


def _paged(keys: Iterable[bytes]) -> Iterator[Sequence[bytes]]:
    remaining = iter(keys)
    while page := list(islice(remaining, _PAGE)):
        yield page
