"""What each course holds, and the changes in which a journal keeps that."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
from msgspec.structs import replace

from learnstream.schemas.event_structs import EventStruct
from learnstream.tutoring.curriculum import Curriculum

COMMON = ""
"""Stands for every course that has no content of its own."""

_Event = TypeVar("_Event", bound=EventStruct)


class CourseItem(NamedTuple):
    """What a course says of one of its questions."""

    skills: tuple[str, ...] = ()
    difficulty: float | None = None
    """The share of first attempts that are wrong."""
    choices: int | None = None
    """How many answers it offers; None if the answer is free."""
    retired: bool = False


class Parts(msgspec.Struct, frozen=True, omit_defaults=True):
    """The parts of `schemas.course.Course`. Each is a tuple of hashable rows, or a plain value."""

    items: tuple[tuple[str, CourseItem], ...] = ()
    prerequisites: tuple[tuple[str, str], ...] = ()
    placement: bool = False


Given = Mapping[str, Any]
"""Some of the `Parts`, by name."""
Flagged = dict[str, tuple[str, ...]]
"""By part, the digests of all that flags have given. Under `course`, each `--course`."""
Splice = tuple[int, int, int]
"""The start and the end of a run of old rows, and how many new rows follow it."""


class Change(msgspec.Struct, frozen=True, omit_defaults=True):
    """One course's step from a content to the next. It holds only the rows that are new."""

    course: str
    new: Parts = Parts()
    splices: dict[str, list[Splice]] = {}
    """For each part that changes."""
    flags: Flagged = {}
    unlisted: dict[str, tuple[str, ...]] = {}
    """The skills of items that were listed once, where no earlier change tells of them."""


class Content:
    """One course's parts, with what follows from them. It never changes."""

    def __init__(self, parts: Parts, skills: dict[str, tuple[str, ...]], flags: Flagged) -> None:
        self.parts = parts
        self.skills = skills
        """Of every item that was ever listed, so that leaving one out takes no mastery away."""
        self.flags = flags

    @cached_property
    def items(self) -> dict[str, CourseItem]:
        return dict(self.parts.items)

    @cached_property
    def curriculum(self) -> Curriculum:
        """What `next` chooses from."""
        requires: dict[str, list[str]] = {}
        for skill, needed in self.parts.prerequisites:
            requires.setdefault(skill, []).append(needed)
        offered = {name: one.skills for name, one in self.parts.items if not one.retired}
        return Curriculum(
            {name: skills for name, skills in offered.items() if skills},
            requires,
            self.parts.placement,
            {name: one.choices for name, one in self.parts.items},
            self.skills,
            self.items.keys() - offered.keys(),
        )

    @cached_property
    def etag(self) -> str:
        return f'"{digest(self.parts)}"'

    @property
    def unlisted(self) -> dict[str, tuple[str, ...]]:
        return {name: own for name, own in self.skills.items() if own and name not in self.items}

    def change_to(self, course: str, given: Given) -> Change:
        """The change that gives it these parts."""
        new, splices = dict[str, Any](), {}
        for name, value in given.items():
            if value != (old := getattr(self.parts, name)):
                is_rows = isinstance(value, tuple)
                new[name], splices[name] = _difference(old, value) if is_rows else (value, [])
        return Change(course, Parts(**new), splices)

    def as_change(self, course: str) -> Change:
        """The change that gives all of this to a course that has nothing."""
        change = EMPTY.change_to(course, msgspec.structs.asdict(self.parts))
        return replace(change, flags=self.flags, unlisted=self.unlisted)

    def after(self, change: Change) -> "Content":
        parts = {}
        for name, splices in change.splices.items():
            old, new = getattr(self.parts, name), getattr(change.new, name)
            parts[name] = _spliced(old, new, splices) if isinstance(new, tuple) else new
        tags = change.unlisted | {name: one.skills for name, one in change.new.items}
        skills = self.skills | tags if tags else self.skills
        return Content(replace(self.parts, **parts), skills, self.flags | change.flags)

    def retagged_since(self, old: "Content") -> list[str]:
        """The items whose answers count for other skills than they did."""
        now, were = self.skills, old.skills
        either = () if now is were else were | now
        return [one for one in either if now.get(one, ()) != were.get(one, ())]


EMPTY = Content(Parts(), {}, {})


class Contents:
    """Every course's content. It never changes.

    >>> Contents.listing({"q1": CourseItem(("add",))}).of("maths").skills
    {'q1': ('add',)}
    """

    def __init__(self, courses: Mapping[str, Content] | None = None) -> None:
        self.courses = courses or {}
        self._common = self.courses.get(COMMON, EMPTY)

    @classmethod
    def listing(cls, items: Mapping[str, CourseItem] | None) -> Self:
        """With these items in every course."""
        return cls().after([EMPTY.change_to(COMMON, {"items": (*items.items(),)})] if items else [])

    def of(self, course: str) -> Content:
        return self.courses.get(course, self._common)

    def after(self, changes: Iterable[Change]) -> Self:
        courses = dict(self.courses)
        for one in (changes := list(changes)):
            courses[one.course] = courses.get(one.course, EMPTY).after(one)
        return type(self)(courses) if changes else self

    def snapshot(self) -> list[Change]:
        """The changes that make these out of none."""
        return [content.as_change(course) for course, content in self.courses.items()]

    def tagged(self, event: _Event) -> _Event:
        """The event as it counts: an answer that names no skills has those of its item."""
        answer: EventStruct = event
        if answer.type != "response" or answer.skills:
            return event
        skills = self.of(answer.course).skills.get(answer.item or "")
        return replace(event, skills=skills) if skills else event


NO_CONTENTS = Contents()


def digest(value: object) -> str:
    return blake2b(msgspec.msgpack.encode(value), digest_size=12).hexdigest()


def _difference(old: tuple[Any, ...], new: tuple[Any, ...]) -> tuple[tuple[Any, ...], list[Splice]]:
    """The rows that `old` lacks, and the splices. Order is kept, since it settles ties."""
    places = {row: place for place, row in enumerate(old)}
    rows, splices, start, end, added = [], [], 0, 0, 0
    for row in new:
        if (place := places.get(row)) is None:
            rows.append(row)
            added += 1
        elif place == end and not added:
            end += 1
        else:
            splices.append((start, end, added))
            start, end, added = place, place + 1, 0
    return tuple(rows), [*splices, (start, end, added)]


def _spliced(old: tuple[Any, ...], new: tuple[Any, ...], splices: list[Splice]) -> tuple[Any, ...]:
    rows, taken = list[Any](), 0
    for start, end, added in splices:
        rows += old[start:end] + new[taken : taken + added]
        taken += added
    return tuple(rows)
