"""What each course holds, and the changes in which a journal keeps that."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
from msgspec.structs import replace

from learnstream.schemas.errors import InputError
from learnstream.schemas.event_structs import EventStruct, ResultStruct
from learnstream.schemas.events import ResultEvent
from learnstream.tutoring.curriculum import Curriculum, named

COMMON = ""
"""Stands for every course that has no content of its own."""

_Event = TypeVar("_Event", bound=EventStruct)


class CourseItem(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What a course says of one of its questions. The garbage collector need not walk these."""

    skills: tuple[str, ...] = ()
    difficulty: float | None = None
    """The share of first attempts that are wrong."""
    choices: int | None = None
    """How many answers it offers; None if the answer is free."""
    retired: bool = False


class ScoredQuestion(NamedTuple):
    """One of a test's questions."""

    item: str
    skills: tuple[str, ...] = ()
    marks: float = 1.0


class CourseTest(NamedTuple):
    """One of a course's tests."""

    test: str
    items: tuple[ScoredQuestion, ...]
    at: datetime | None = None

    @property
    def marks(self) -> float:
        return sum(one.marks for one in self.items)


class Parts(msgspec.Struct, frozen=True, omit_defaults=True):
    """The parts of `schemas.course.Course`. Each is a tuple of hashable rows, or a plain value."""

    items: tuple[tuple[str, CourseItem], ...] = ()
    prerequisites: tuple[tuple[str, str], ...] = ()
    placement: bool = False
    tests: tuple[CourseTest, ...] = ()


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
    def tests(self) -> dict[str, CourseTest]:
        """By name. An item that names no skills has those of the course's item."""
        return {
            test.test: test._replace(
                items=tuple(
                    one._replace(skills=one.skills or self.skills.get(one.item, ()))
                    for one in test.items
                )
            )
            for test in self.parts.tests
        }

    @cached_property
    def tested_skills(self) -> set[str]:
        return {name for test in self.tests.values() for one in test.items for name in one.skills}

    def test(self, name: str) -> CourseTest:
        if name not in self.tests:
            others = f"it has {named([*self.tests])}" if self.tests else "it has no tests"
            raise InputError(f"test: the course has no test {name!r}; {others}")
        return self.tests[name]

    def sat(self, result: ResultStruct) -> tuple[CourseTest, list[float]] | None:
        """The test cut to the items that were marked, and the share that was won of each."""
        if not (test := self.tests.get(result.test)):
            return None
        if result.total is not None:
            return test, [min(result.total / test.marks, 1.0)] * len(test.items)
        items = tuple(one for one in test.items if one.item in result.marks)
        shares = [min(result.marks[one.item] / one.marks, 1.0) for one in items]
        return (test._replace(items=items), shares) if items else None

    def check_result(self, result: ResultEvent) -> None:
        """Raise unless it fits one of the tests."""
        test = self.test(result.test)
        most = {one.item: one.marks for one in test.items}
        if unknown := [item for item in result.marks if item not in most]:
            raise InputError(f"marks: test {test.test!r} has no item {named(unknown)}")
        for item, mark in result.marks.items():
            if mark > most[item]:
                raise InputError(f"marks: {item!r} is out of {most[item]:g}, and has {mark:g}")
        if round((result.total or 0) - test.marks, 6) > 0:
            raise InputError(f"total: test {test.test!r} is out of {test.marks:g}")

    @cached_property
    def curriculum(self) -> Curriculum:
        """What `next` chooses from."""
        requires: dict[str, list[str]] = {}
        for skill, needed in self.parts.prerequisites:
            requires.setdefault(skill, []).append(needed)
        items = self.parts.items
        return Curriculum(
            {name: one.skills for name, one in items if one.skills and not one.retired},
            requires,
            self.parts.placement,
            {name: one.choices for name, one in items if one.choices},
            self.skills,
            {name for name, one in items if one.retired},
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
        """The event as it counts: an answer that names no skills has those of its item, and a
        result with no timestamp has its test's date."""
        answer: EventStruct = event
        if answer.type == "result" and not answer.timestamp:
            test = self.of(answer.course).tests.get(answer.test)
            at = test and test.at and min(test.at, answer.made_at or test.at)
            return replace(event, timestamp=at) if at else event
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
