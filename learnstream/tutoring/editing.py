"""Changing a course: by a document, by flags, or by an export's marks. Each is checked whole."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace
from pydantic import BaseModel, ValidationError

from learnstream.schemas import limits
from learnstream.schemas.course import Assessment, Course, CourseChange, Item, Prerequisite
from learnstream.schemas.errors import InputError, StaleError, describe, option
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.schemas.marks import CourseMark
from learnstream.schemas.workload import in_batches
from learnstream.tutoring.contents import (
    COMMON,
    EMPTY,
    Change,
    Content,
    Contents,
    CourseItem,
    CourseTest,
    Flagged,
    Given,
    ScoredQuestion,
    digest,
)
from learnstream.tutoring.curriculum import named

_MARK_BYTES = 256 * 1024
_MOST_ROWS = {
    "items": limits.MAX_ITEMS,
    "prerequisites": limits.MAX_PREREQUISITES,
    "tests": limits.MAX_TESTS,
}

_Model = TypeVar("_Model", bound=BaseModel)
_log = logging.getLogger(__name__)


class Flags(NamedTuple):
    """What the flags of a start give each course, and the course of events that name none."""

    given: Mapping[str, Given] = {}
    course: str = DEFAULT_COURSE

    def changes(self, contents: Contents, is_alone: bool = False) -> list[Change]:
        """Only a part that no flags have given before is set, so that no restart undoes anything.

        A folder's server `is_alone`, so it can also go back to a table that it gave earlier.
        """

        def is_new(content: Content, name: str, value: object) -> bool:
            seen = content.flags.get(name, ())
            return digest(value) not in (seen[-1:] if is_alone else seen)

        wanted = {course: dict(parts) for course, parts in self.given.items()}
        common = contents.of(COMMON)
        for name, value in self.given.get(COMMON, {}).items():
            for course, own in contents.courses.items() if is_new(common, name, value) else ():
                alike = (getattr(own.parts, x) == getattr(common.parts, x) for x in ("items", name))
                if course == self.course or all(alike):
                    wanted.setdefault(course, {}).setdefault(name, value)
        changes = []
        for course, parts in sorted(wanted.items()):
            first, old = _start(contents, course, parts)
            new = {name: value for name, value in parts.items() if is_new(old, name, value)}
            flags: Flagged = {}
            for name, value in new.items():
                latest = digest(value)
                others = [one for one in old.flags.get(name, ()) if one != latest]
                flags[name] = (*others, latest) if is_alone else (latest, *others)
            if course == COMMON and self.course not in (homes := old.flags.get("course", ())):
                flags["course"] = (*homes, self.course)
            if flags:
                changes += (
                    own_changes := [*first, replace(old.change_to(course, new), flags=flags)]
                )
                contents = contents.after(own_changes)
                _check(contents.of(course))
        return changes

    def logged_changes(self, old: Contents, is_alone: bool = False) -> list[Change]:
        """The same, after logging what they set and what they leave."""
        new = old.after(changes := self.changes(old, is_alone))
        for course in sorted({one or self.course for one in (*self.given, *new.courses)}):
            was, now = (msgspec.structs.asdict(one.of(course).parts) for one in (old, new))
            given = self.given.get(
                course, self.given.get(COMMON, {}) if course == self.course else {}
            )
            if parts := " and ".join(name for name in now if now[name] != was[name]):
                _log.warning("The flags set the %s of course %r", parts, course)
            if parts := " and ".join(name for name in given if given[name] != now[name]):
                _log.warning(
                    "Course %r keeps its %s, changed since these flags were first given. "
                    "To go back to them, run `learnstream course set`",
                    *(course, parts),
                )
        return changes

    @property
    def notes(self) -> list[str]:
        """What looks like a mistake, and is allowed."""
        contents = self.contents
        notes = [
            f"Course {course!r}: {note}" if course else note
            for course, content in contents.courses.items()
            for note in _notes(content)
        ]
        return notes + notes_on_unlisted(contents, [self.course])

    @property
    def contents(self) -> Contents:
        """The courses as these flags alone make them."""
        return Contents().after(self.changes(Contents()))


NO_FLAGS = Flags()


def notes_on_unlisted(contents: Contents, courses: Iterable[str]) -> list[str]:
    """A warning if tables list items, but for none of these courses."""
    listed = [course for course, own in contents.courses.items() if course and own.items]
    if not listed or any(contents.of(course).items for course in courses):
        return []
    return [
        f"Warning: the items are for course {named(listed)}, and none is for {named([*courses])}. "
        "If the table's `course` column means something else, leave it out with "
        f"{option('item_column', {'course': ''})}."
    ]


def read_course(document: Course | Mapping[str, Any] | bytes) -> Given:
    """The parts that a document names. Rows are checked one by one, to let other threads run."""
    try:
        given = msgspec.json.decode(document) if isinstance(document, bytes) else document
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"the course is not JSON: {error}") from None
    if isinstance(given, Course):
        given = {name: getattr(given, name) for name in given.model_fields_set}
    if not isinstance(given, Mapping):
        raise InputError('the course must be an object, such as {"items": []}')
    rows = {name: own for name, own in given.items() if name in _MOST_ROWS and type(own) is list}
    _check_sizes(rows)
    rest = _valid(Course, {**given, **{key: [] for key in rows}}, "")

    def each(name: str, model: type[_Model]) -> Iterator[_Model]:
        numbered = enumerate(rows.get(name, getattr(rest, name)))
        return (_valid(model, row, f"{name}.{number}.") for number, row in numbered)

    parts = {
        "items": tuple(
            (one.item, CourseItem(one.skills, one.difficulty, one.choices, one.retired))
            for one in each("items", Item)
        ),
        "prerequisites": tuple(
            {(one.skill, one.requires): None for one in each("prerequisites", Prerequisite)}
        ),
        "tests": tuple(
            CourseTest(one.test, tuple(ScoredQuestion(**vars(x)) for x in one.items), one.at)
            for one in each("tests", Assessment)
        ),
        "placement": rest.placement,
    }
    return {name: value for name, value in parts.items() if name in given}


def document_of(content: Content) -> dict[str, Any]:
    """The course as JSON: the inverse of `read_course`."""
    parts = content.parts
    return {
        "items": [{"item": name, **msgspec.structs.asdict(one)} for name, one in parts.items],
        "prerequisites": [{"skill": one, "requires": other} for one, other in parts.prerequisites],
        "tests": [
            {"test": name, "at": msgspec.to_builtins(at), "items": [x._asdict() for x in items]}
            for name, items, at in parts.tests
        ],
        "placement": parts.placement,
    }


def edit(
    contents: Contents, course: str, given: Given, if_match: str | None = None
) -> tuple[list[Change], CourseChange]:
    """The change, if any, that gives a course these parts, and what it does."""
    old = contents.of(course)
    tags = [tag.strip().removeprefix("W/").strip('"') for tag in (if_match or "").split(",")]
    if if_match is not None and not {"*", old.etag.strip('"')}.intersection(tags):
        raise StaleError("the course has changed since it was read; read it again")
    first, start = _start(contents, course, given)
    new = start.after(change := start.change_to(course, given))
    _check(new)
    allowed = _without_items(start) if _without_items(new) else {}  # Flags only warn of these.
    if unreachable := [name for name in _without_items(new) if name not in allowed]:
        retired = {skill for one in new.items.values() for skill in one.skills}
        if unknown := [name for name in unreachable if name not in retired]:
            raise InputError(
                f"the prerequisites name {named(unknown)}, which no item has; check the spelling"
            )
        raise InputError(
            f"{named(unreachable)} could never be mastered, since every item is retired; "
            "add an item, or take the skill out of the prerequisites"
        )
    shown = change if start is old else old.change_to(course, msgspec.structs.asdict(new.parts))
    return [*first, change] if shown.splices else [], _outcome(old, new, shown)


def course_marks(contents: Contents) -> Iterator[CourseMark]:
    """Every course, in lines of bounded size."""
    for course, content in sorted(contents.courses.items()):
        whole = document_of(content) | {"unlisted": [*content.unlisted.items()]}
        plain: dict[str, Any] = {
            name: [] if isinstance(one, list) else one for name, one in whole.items()
        }
        del plain["unlisted"]
        yield CourseMark(course=course, content=plain, flags=content.flags)
        for name, rows in whole.items():
            for some in in_batches(rows if isinstance(rows, list) else [], _size, _MARK_BYTES):
                if name == "unlisted":
                    yield CourseMark(course=course, content={}, adds=True, unlisted=dict(some))
                else:
                    yield CourseMark(course=course, content={name: some}, adds=True)


def carried(contents: Contents, marks: Iterable[CourseMark]) -> list[Change]:
    """The changes that these marks make. Taking them again changes nothing."""
    by_course: dict[str, list[CourseMark]] = {}
    for mark in marks:
        by_course.setdefault(mark.course, []).append(mark)
    changes = []
    for course, own in by_course.items():
        old = contents.courses.get(course, EMPTY)
        parts = msgspec.structs.asdict(old.parts)
        flags, unlisted = Flagged(), dict[str, tuple[str, ...]]()
        for mark in own:
            flags |= mark.flags
            unlisted |= mark.unlisted
            for name, value in read_course(mark.content).items():
                adds = mark.adds and isinstance(value, tuple)
                parts[name] = parts[name] + value if adds else value
        parts = {
            name: tuple(dict.fromkeys(one)) if isinstance(one, tuple) else one
            for name, one in parts.items()
        }
        listed = dict(parts["items"])
        unlisted = {
            name: skills
            for name, skills in unlisted.items()
            if name not in listed and skills != old.skills.get(name, ())
        }
        change = replace(old.change_to(course, parts), flags=flags, unlisted=unlisted)
        if change.splices or unlisted or flags.items() - old.flags.items() or old is EMPTY:
            changes.append(change)
            contents = contents.after([change])
            _check(contents.of(course))
    return changes


def _start(contents: Contents, course: str, given: Given) -> tuple[list[Change], Content]:
    """The content that these parts go into, with the change that first makes it the course's own.

    A course takes over the common content that served it, unless its items show another product.
    """
    old = contents.of(course)
    if course in contents.courses or old is EMPTY:
        return [], old
    if (rows := given.get("items")) and course not in old.flags.get("course", [DEFAULT_COURSE]):
        if old.items:
            fits = any(old.skills.get(name) == one.skills for name, one in rows)
        else:
            fits = {skill for _, one in rows for skill in one.skills} >= {*old.curriculum.order}
        if not fits:
            return [], EMPTY
    return [old.as_change(course)], old


def _valid(model: type[_Model], given: object, where: str) -> _Model:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise InputError(where + describe(error)) from None


def _check_sizes(parts: Given) -> None:
    for name, most in _MOST_ROWS.items():
        if (count := len(parts.get(name, ()))) > most:
            raise InputError(f"the course has {count:,} {name}; the limit is {most:,}")


def _check(content: Content) -> None:
    """Raise if it could not be served."""
    _check_sizes(msgspec.structs.asdict(content.parts))
    if len(content.items) < len(content.parts.items):
        _check_once("items", content.parts.items)
    _check_once("tests", content.parts.tests)
    for test in content.tests.values():
        _check_once(f"test {test.test!r}", test.items)
        if _size(test) > _MARK_BYTES:
            raise InputError(f"test {test.test!r}: its names take over {_MARK_BYTES:,} bytes")
    if len(content.curriculum.order) > limits.MAX_SKILLS_PER_STUDENT:  # This finds any cycle too.
        raise InputError(
            f"the prerequisites name over {limits.MAX_SKILLS_PER_STUDENT:,} skills, which is more "
            "than a student can have, so some could never be mastered"
        )


def _check_once(where: str, rows: Iterable[tuple[Any, ...]]) -> None:
    if twice := [name for name, count in Counter(row[0] for row in rows).items() if count > 1]:
        raise InputError(f"{where}: {named(twice)} listed twice")


def _notes(content: Content) -> list[str]:
    notes = [note] if (note := content.curriculum.note) else []
    practised = {name for own in content.skills.values() for name in own} if content.tests else ()
    for test in content.tests.values():
        if bare := [one.item for one in test.items if not one.skills]:
            notes.append(f"In test {test.test!r}, no skills are given for {named(bare)}.")
    if practised and (strays := sorted(content.tested_skills.difference(practised))):
        notes.append(f"The tests name {named(strays)}, which no item has; check the spelling.")
    return notes


def _without_items(content: Content) -> dict[str, None]:
    """In a course with no items at all, candidates bring the skills."""
    curriculum = content.curriculum
    strays = (name for name in curriculum.order if name not in curriculum.bank)
    return dict.fromkeys(strays if content.items else ())


def _outcome(old: Content, new: Content, change: Change) -> CourseChange:
    were, pairs, former = old.items, set(new.parts.prerequisites), old.parts.prerequisites
    differing = [(name, were[name], now) for name, now in change.new.items if name in were]
    return CourseChange(
        changed=[*change.splices],
        added=[name for name, _ in change.new.items if name not in were],
        removed=[name for name in were if name not in new.items],
        retired=[name for name, was, now in differing if now.retired > was.retired],
        retagged=[
            name for name in new.retagged_since(old) if name in old.skills and name in new.skills
        ],
        edited=[
            name
            for name, was, now in differing
            if now != replace(was, skills=now.skills, retired=was.retired or now.retired)
        ],
        added_prerequisites=_pairs(change.new.prerequisites),
        removed_prerequisites=_pairs(pair for pair in former if pair not in pairs),
        notes=_notes(new),
        etag=new.etag,
    )


def _pairs(pairs: Iterable[tuple[str, str]]) -> list[Prerequisite]:
    return [Prerequisite(skill=skill, requires=needed) for skill, needed in pairs]


def _size(row: object) -> int:
    return len(msgspec.json.encode(row))
