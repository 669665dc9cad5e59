"""Students' states in Redis: a view of the journal, kept partition by partition."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha1
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec

from learnstream.runtime.cluster.journal import STUDENT_KEY_LENGTH, SWITCH_PARTITION
from learnstream.runtime.cluster.redis import store_scripts as scripts
from learnstream.runtime.cluster.redis.client import Command, RedisClient
from learnstream.runtime.cluster.redis.records import (
    Commit,
    Head,
    Outbox,
    Reading,
    dump_erasures,
    dump_outbox,
    dump_student,
    load_erasures,
    load_head,
    load_outbox,
    load_student,
    new_token,
)
from learnstream.runtime.erasure import Erasure

_NAME = STUDENT_KEY_LENGTH + 8
_MARK = _NAME + 4
_PAGE = 1000
_SPACE_KEY = re.compile(rb"\{[^}]*:(\d+)\}:([0-9a-f]+):")

Class = tuple[str, str | None]
"""(course, group)."""


class Wanted(NamedTuple):
    """What to read of a partition. The outbox comes too, unless the token is `published`."""

    students: Sequence[bytes] = ()
    names: Sequence[bytes] = ()
    published: str = "*"


class Store:
    """`slot` is "head" for what is served, and "shadow" for what a rebuild is filling."""

    def __init__(self, redis: RedisClient, prefix: str, slot: str = "head") -> None:
        self.redis, self._prefix, self._slot = redis, prefix, slot

    def shadow(self) -> "Store":
        return Store(self.redis, self._prefix, "shadow")

    def read(self, wanted: Mapping[int, Wanted]) -> dict[int, Reading]:
        replies = self.redis.run(
            [
                self._script(
                    scripts.READ, at, own.published, b"".join(own.students), b"".join(own.names)
                )
                for at, own in wanted.items()
            ]
        )
        return {
            at: _reading(wanted[at].students, reply)
            for at, reply in zip(wanted, replies, strict=True)
        }

    def head(self, partition: int) -> Head | None:
        return self.read({partition: Wanted()})[partition].head

    def heads(self) -> dict[int, Head]:
        """The heads that exist; none if that of the first partition does not."""
        first = self.head(SWITCH_PARTITION)
        readings = self.read(
            dict.fromkeys(range(first.switch.partitions if first else 0), Wanted())
        )
        return {partition: found.head for partition, found in readings.items() if found.head}

    def commit(self, commits: Sequence[Commit]) -> list[bool]:
        """Whether each was written."""
        return [bool(reply) for reply in self.redis.run([*map(self._commit_command, commits)])]

    def rewrite(self, partition: int, head: Head, outbox: Outbox) -> Head | None:
        """Replace the body and the outbox if the token is unchanged, and give the new head."""
        new = msgspec.structs.replace(head, token=new_token())
        command = self._commit_command(Commit(partition, head.token, new, outbox, {}, {}, []))
        return new if self.redis.run([command])[0] else None

    def install(
        self,
        partition: int,
        replaced: Head | None,
        head: Head,
        erasures: Mapping[bytes, list[Erasure]],
        shadow: Head | None = None,
    ) -> None:
        """Point the partition at a new space, or at the shadow's, unless another was first."""
        keys = (self._key(partition, self._slot), self._key(partition, "shadow"))
        tokens = (replaced.token if replaced else "", shadow.token if shadow else "", head.token)
        marks = chain.from_iterable((key, dump_erasures(own)) for key, own in erasures.items())
        body = msgspec.json.encode(head)
        self.redis.run([("EVAL", scripts.INSTALL, 2, *keys, *tokens, head.space, body, *marks)])

    def erase(self, partition: int, student: bytes, erasure: Erasure) -> None:
        """Remove the student and leave the mark. A commit that read the student earlier fails."""
        arguments = (student, dump_erasures([erasure]), new_token())
        self.redis.run([self._script(scripts.ERASE, partition, *arguments)])

    def last_erased_at(self, partition: int) -> float:
        if (head := self.head(partition)) is None:
            return 0.0
        (marks,) = self.redis.run([("HVALS", self._space_key(partition, head, "erased"))])
        return max((erasure.at for erasure in load_erasures(b"".join(marks))), default=0.0)

    def student_keys(self, partition: int, head: Head) -> list[bytes]:
        key, cursor = self._space_key(partition, head, "class-of"), 0
        found: set[bytes] = set()
        while True:
            cursor, page = self.redis.run([("HSCAN", key, cursor, "COUNT", _PAGE)])[0]
            found.update(page)
            if not cursor:
                return sorted(found)

    def classes(self, heads: Mapping[int, Head]) -> Counter[Class]:
        """How many students each class has in these partitions."""
        commands = [("HGETALL", self._space_key(at, heads[at], "classes")) for at in heads]
        sizes: Counter[Class] = Counter()
        for classes in self.redis.run(commands):
            for label, size in classes.items():
                sizes[msgspec.json.decode(label, type=Class)] += int(size)
        return sizes

    def members(self, heads: Mapping[int, Head], of: Class) -> dict[int, list[bytes]]:
        """The keys of one class's students in each of these partitions."""
        name = "class:" + sha1(msgspec.json.encode(of), usedforsecurity=False).hexdigest()
        commands = [("SMEMBERS", self._space_key(at, heads[at], name)) for at in heads]
        return dict(zip(heads, map(list, self.redis.run(commands)), strict=True))

    def pages(
        self, partition: int, students: Iterable[bytes]
    ) -> Iterator[tuple[list[bytes], Reading]]:
        """Many students, read a few at a time."""
        for page in _paged(students):
            yield page, self.read({partition: Wanted(page)})[partition]

    def drop(self, partitions: Iterable[int]) -> None:
        self.redis.run([("DEL", self._key(partition, self._slot)) for partition in partitions])

    def sweep(self) -> None:
        """Delete every space that neither a head nor a shadow points at."""
        for keys in _paged(self.redis.keys(f"{{{self._prefix}:*")):
            spaces = {key: match for key in keys if (match := _SPACE_KEY.match(key))}
            # Read after the keys were seen: a space is pointed at from its first key on.
            slots = [
                ("HGET", self._key(partition, slot), "space")
                for partition in {int(match[1]) for match in spaces.values()}
                for slot in ("shadow", "head")
            ]
            used = set(self.redis.run(slots))
            self.redis.run([("UNLINK", key) for key in spaces if spaces[key][2] not in used])

    def _space_key(self, partition: int, head: Head, name: str) -> str:
        return self._key(partition, f"{head.space}:{name}")

    def _key(self, partition: int, name: str) -> str:
        return f"{{{self._prefix}:{partition}}}:{name}"

    def _script(self, script: str, partition: int, *arguments: Any) -> Command:
        # Redis caches a script by its text, and sending it each time survives any restart.
        return ("EVAL", script, 1, self._key(partition, self._slot), *arguments)

    def _commit_command(self, commit: Commit) -> Command:
        pairs: list[bytes] = []
        for key in commit.regrouped:
            (course, _), state = commit.students[key]
            pairs += (key, msgspec.json.encode((course, state.group)))
        for key, student in commit.students.items():
            pairs += (key, dump_student(student))
        return self._script(
            scripts.COMMIT,
            commit.partition,
            commit.expected,
            commit.head.token,
            msgspec.json.encode(commit.head),
            dump_outbox(commit.outbox),
            b"".join(chain.from_iterable(commit.seen.items())),
            len(commit.regrouped),
            *pairs,
        )


def _reading(students: Sequence[bytes], reply: list[Any]) -> Reading:
    if not reply:
        return Reading(None, {}, {}, {}, {})
    token, body, outbox, states, erased, seen = reply
    return Reading(
        load_head(token, body),
        load_outbox(outbox),
        {key: load_student(state) for key, state in zip(students, states, strict=True) if state},
        {key: load_erasures(marks) for key, marks in erased},
        {seen[at : at + _NAME]: seen[at + _NAME : at + _MARK] for at in range(0, len(seen), _MARK)},
    )


def _paged(keys: Iterable[bytes]) -> Iterator[list[bytes]]:
    remaining = iter(keys)
    while page := list(islice(remaining, _PAGE)):
        yield page
