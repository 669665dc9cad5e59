"""The tables that describe a course: its items, its tests, and which skills come before which."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from learnstream.formats.marks import is_missing, read_mark
from learnstream.formats.sheets.rows import Row, rows_of
from learnstream.formats.sources import Source, open_table
from learnstream.formats.summary import shown
from learnstream.formats.tables.cells import BLANKS, check_id
from learnstream.formats.tables.dates import Dates
from learnstream.formats.tables.skills import SkillLists
from learnstream.formats.tables.table import Table
from learnstream.schemas.errors import InputError, describe, option
from learnstream.schemas.events import DEFAULT_COURSE, Identifier, Skills
from learnstream.schemas.limits import MAX_CHOICES, MAX_ITEMS, MAX_TEST_ITEMS
from learnstream.schemas.reading import ReadSettings, RecordSettings, as_mapping
from learnstream.tutoring.contents import COMMON, CourseItem, CourseTest, ScoredQuestion
from learnstream.tutoring.editing import Flags, read_course

_HEADINGS = {
    "item": ("item", "item_id", "problem_id", "question_id", "question"),
    "skills": ("skills", "skill", "skill_name", "skill_id", "kc", "subject_id", "concepts", "tags"),
    "difficulty": ("difficulty",),
    "choices": ("choices",),
    "retired": ("retired",),
    "course": ("course",),
}
_REQUIRES = ("requires", "prerequisites", "prerequisite")
_UNKNOWN = CourseItem()
_NAMES: TypeAdapter[tuple[str, tuple[str, ...]]] = TypeAdapter(tuple[Identifier, Skills])


Tables = Source | Sequence[Source] | None
_Row = TypeVar("_Row")


def read_flags(
    settings: RecordSettings,
    items: Tables = None,
    prerequisites: Tables = None,
    placement: bool | None = None,
    tests: Tables = None,
) -> Flags:
    """What these tables give each course. With no `items`, those of the settings."""
    tables: dict[str, Mapping[str, tuple[Any, ...]]] = {
        "items": {
            course: tuple(own.items())
            for course, own in read_items(
                settings.item_skills if items is None else items, settings
            ).items()
        },
        "prerequisites": {
            course: tuple((skill, one) for skill, needed in own.items() for one in needed)
            for course, own in read_prerequisites(prerequisites, settings).items()
        },
        "tests": read_tests(tests, settings),
    }
    courses = {course for own in tables.values() for course in own}
    given: dict[str, dict[str, Any]] = {course: {} for course in courses}
    if placement is not None:
        given = {course: {"placement": placement} for course in (COMMON, *courses)}
    for course, parts in given.items():
        for name, own in tables.items():
            if course in own or COMMON in own:
                parts[name] = own.get(course, own.get(COMMON))
    return Flags(given, settings.course or DEFAULT_COURSE)


def read_items(tables: Tables, settings: RecordSettings) -> dict[str, dict[str, CourseItem]]:
    """By course, `item` and `skills` on one row or several; or a 0/1 column for each skill."""
    courses: dict[str, dict[str, CourseItem]] = {}
    for source in _each(tables):
        _add_items(source, settings, courses)
    return _with_common(courses)


def read_prerequisites(
    tables: Tables, settings: RecordSettings
) -> dict[str, dict[str, tuple[str, ...]]]:
    """By course, what each skill requires. A skill may stand on one row or several."""
    courses: dict[str, dict[str, tuple[str, ...]]] = {}
    for source in _each(tables):
        _add_prerequisites(source, settings, courses)
    return _with_common(courses)


def read_tests(tables: Tables, settings: RecordSettings) -> dict[str, tuple[CourseTest, ...]]:
    """By course, its tests. An item may stand on several rows, and `at` on any of its test's."""
    courses: dict[str, dict[str, CourseTest]] = {}
    for source in _each(tables):
        _add_tests(source, settings, courses)
    return {course: tuple(own.values()) for course, own in _with_common(courses).items()}


def _each(tables: Tables) -> Sequence[Source]:
    return tables if isinstance(tables, list | tuple) else [] if tables is None else [tables]


def _with_common(courses: dict[str, dict[str, _Row]]) -> dict[str, dict[str, _Row]]:
    """A row that names no course is for each, unless that course has its own of that name."""
    return {course: courses.get(COMMON, {}) | own for course, own in courses.items()}


def _add_items(
    source: Source, settings: RecordSettings, courses: dict[str, dict[str, CourseItem]]
) -> None:
    table, places = _open_items(source, settings)
    numeric = [places[name] for name in ("difficulty", "choices", "retired") if name in places]
    ticks = [at for at in range(len(table.columns)) if at not in places.values()]
    rows = rows_of(table, numeric if "skills" in places else numeric + ticks)
    lists = SkillLists(
        lambda: (row.cells[places["skills"]] for row in rows), settings.skill_separator
    )
    says_anything = False
    for row in rows:
        name, ticked = row.cells[places["item"]], _ticked(row, places)
        course = row.cells[places["course"]] if "course" in places else COMMON
        items = courses.setdefault(course, {})
        known = items.get(name, _UNKNOWN)
        try:
            skills = lists.read(row.cells[places["skills"]]) if ticked is None else ticked
            items[name] = CourseItem(
                _checked("item", check_id(name), [*known.skills, *skills]),
                _prior(row, places, "difficulty", known.difficulty),
                int(_prior(row, places, "choices", known.choices) or 0) or None,
                _is_retired(row, places) or known.retired,
            )
            if len(items) > MAX_ITEMS:
                raise InputError(f"a course has at most {MAX_ITEMS:,} items")
        except InputError as error:
            raise table.error(error, row.line) from None
        says_anything |= items[name] != _UNKNOWN
    if not says_anything:
        raise table.error("it gives no item a skill")


def _add_prerequisites(
    source: Source, settings: RecordSettings, courses: dict[str, dict[str, tuple[str, ...]]]
) -> None:
    table = open_table(source, ("skill", *_REQUIRES), settings.encoding)
    skill, requires = table.need("skill", "skills"), table.need(*_REQUIRES)
    course = None if "course=" in settings.item_column else table.find(*_HEADINGS["course"])
    rows = list(table)
    lists = SkillLists(
        lambda: (cells[at] for _, cells in rows for at in (skill, requires)),
        settings.skill_separator,
    )
    if not rows:
        courses.setdefault(COMMON, {})
    names = {cells[skill] for _, cells in rows} - {""}
    for number, cells in rows:
        name, text = cells[skill], cells[requires]
        found = courses.setdefault(COMMON if course is None else cells[course], {})
        try:
            nothing = text.casefold() in BLANKS | {"none"}
            needed = [text] if text in names else [] if nothing else lists.read(text)
            found[name] = _checked("skill", name, [*found.get(name, ()), *needed])
        except InputError as error:
            raise table.error(error, number) from None


def _add_tests(
    source: Source, settings: RecordSettings, courses: dict[str, dict[str, CourseTest]]
) -> None:
    table = open_table(
        source, ("test", *_HEADINGS["item"], *_HEADINGS["skills"]), settings.encoding
    )
    test, item = table.need("test"), table.need(*_HEADINGS["item"])
    skills = table.need(*_HEADINGS["skills"])
    rows = rows_of(table, [] if (marks := table.find("marks")) is None else [marks])
    lists = SkillLists(lambda: (row.cells[skills] for row in rows), settings.skill_separator)
    reading = settings if isinstance(settings, ReadSettings) else ReadSettings()
    dates = Dates(lambda: (row.text("at") for row in rows), reading, lambda _: None)
    if not rows:
        courses.setdefault(COMMON, {})
    for row in rows:
        found = courses.setdefault(
            COMMON if "course=" in settings.item_column else row.text("course"), {}
        )
        known = found.get(row.cells[test], CourseTest(row.cells[test], ()))
        items, name = {one.item: one for one in known.items}, row.cells[item]
        above = items.get(name, ScoredQuestion(name))
        out_of = row.number("marks", above.marks)
        try:
            at = dates.of_a_test(row.text("at"), "at")
            if at and known.at and at != known.at:
                raise InputError("a row above gives this test another date")
            if name in items and out_of != above.marks:
                raise InputError("a row above gives this item other marks")
            own = _checked("item", name, [*above.skills, *lists.read(row.cells[skills])])
            items[name] = ScoredQuestion(name, own, out_of)
            given = {"test": known.test, "at": at or known.at, "items": [items[name]._asdict()]}
            (checked,) = read_course({"tests": [given]})["tests"]
            if len(items) > MAX_TEST_ITEMS:
                raise InputError(f"a test has at most {MAX_TEST_ITEMS} items")
        except InputError as error:
            cause = str(error).removeprefix("tests.0.").removeprefix("items.0.")
            raise table.error(cause, row.line) from None
        found[known.test] = checked._replace(items=tuple(items.values()))


def _tick(text: str, row: Row) -> bool | None:
    """None for what is neither yes nor no."""
    try:
        mark = read_mark("1" if text in ("x", "X") else text, row.numbers)
        return mark is not None and mark.is_right(None)
    except InputError:
        return None


def _is_retired(row: Row, places: dict[str, int]) -> bool:
    text = row.cells[places["retired"]] if "retired" in places else ""
    if (retired := _tick(text, row)) is None:
        raise InputError(f"retired: {shown(text)} is neither yes nor no")
    return retired


def _open_items(source: Source, settings: RecordSettings) -> tuple[Table, dict[str, int]]:
    in_logs = settings.mapping if isinstance(settings, ReadSettings) else {}
    given = as_mapping(settings.item_column)
    headings = {
        field: (given[field],) if field in given else (*usual, in_logs.get(field) or field)
        for field, usual in _HEADINGS.items()
        if given.get(field) != ""
    }
    table = open_table(source, [h for some in headings.values() for h in some], settings.encoding)
    remedy = f"Name it with {option('item_column', {'item': 'COLUMN'})}"
    places = {"item": table.need(*headings.pop("item", ("item",)), remedy=remedy)}
    for field, names in headings.items():
        place = table.need(*names) if field in given else table.find(*names)
        if place is not None:
            places[field] = place
    return table, places


def _checked(what: str, name: str, skills: list[str]) -> tuple[str, ...]:
    if not name:
        raise InputError(f"the {what} is empty")
    try:
        return _NAMES.validate_python((name, tuple(dict.fromkeys(skills))))[1]
    except ValidationError as error:
        raise InputError(f"{what} {shown(name)}: {describe(error, skip=2)}") from None


def _prior(row: Row, places: dict[str, int], field: str, above: float | None) -> float | None:
    text = row.cells[places[field]] if field in places else ""
    if is_missing(text):
        return above
    number = row.numbers.number(text)
    if field == "difficulty":
        meaning, fits = (
            "a share of wrong answers, from 0 to 1",
            number is not None and 0 <= number <= 1,
        )
    else:
        meaning = "a number of options: 2 or more, or 0 for a free answer"
        fits = number != 1 and number in range(MAX_CHOICES + 1)
    if not fits:
        raise InputError(
            f"{field}: {shown(text)} is not {meaning}; if the column means something else, "
            f"leave it out with {option('item_column', {field: ''})}"
        )
    if above not in (None, number):
        raise InputError(f"a row above gives this item other {field}")
    return number


def _ticked(row: Row, places: dict[str, int]) -> list[str] | None:
    """The skills whose columns are ticked, in a table with no column of skills."""
    if "skills" in places:
        return None
    ticks = {
        name: _tick(row.cells[place], row)
        for place, name in enumerate(row.table.columns)
        if name and place not in places.values()
    }
    if None in ticks.values():
        raise row.table.lacks(
            "'skills'",
            f"Name it with {option('item_column', {'skills': 'COLUMN'})}, "
            "or make each other column a skill of 0s and 1s",
        )
    return [name for name, ticked in ticks.items() if ticked]
