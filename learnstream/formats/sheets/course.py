"""The tables that describe a course: its items, and which skills come before which."""

from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from learnstream.formats.marks import VERDICTS
from learnstream.formats.sheets.rows import Row, rows_of
from learnstream.formats.sources import Source, open_table
from learnstream.formats.summary import shown
from learnstream.formats.tables.cells import BLANKS, check_id
from learnstream.formats.tables.skills import SkillLists
from learnstream.formats.tables.table import Table
from learnstream.schemas.errors import InputError, describe, option
from learnstream.schemas.events import Identifier, Skills
from learnstream.schemas.reading import ReadSettings, RecordSettings, as_mapping

_HEADINGS = {
    "item": ("item", "item_id", "problem_id", "question_id", "question"),
    "skills": ("skills", "skill", "skill_name", "skill_id", "kc", "subject_id", "concepts", "tags"),
    "difficulty": ("difficulty",),
    "choices": ("choices",),
}
_REQUIRES = ("requires", "prerequisites", "prerequisite")
_TICKS = VERDICTS | {"1": True, "1.0": True, "x": True, "0": False, "0.0": False, "": False}
_MOST_CHOICES = 1000
_NAMES: TypeAdapter[tuple[str, tuple[str, ...]]] = TypeAdapter(tuple[Identifier, Skills])


class CourseItem(NamedTuple):
    """What a course says of one of its questions."""

    skills: tuple[str, ...] = ()
    difficulty: float | None = None
    """The share of first attempts that are wrong."""
    choices: int | None = None
    """How many answers it offers; None if the answer is free."""


def read_items(source: Source, settings: RecordSettings) -> dict[str, CourseItem]:
    """`item` and `skills`, on one row or several; or `item` and a 0/1 column for each skill."""
    table, places = _open_items(source, settings)
    rows = rows_of(table, [places[name] for name in ("difficulty", "choices") if name in places])
    lists = SkillLists(
        lambda: (row.cells[places["skills"]] for row in rows), settings.skill_separator
    )
    items: dict[str, CourseItem] = {}
    for row in rows:
        name, ticked = row.cells[places["item"]], _ticked(row, places)
        known = items.get(name, CourseItem())
        try:
            skills = lists.read(row.cells[places["skills"]]) if ticked is None else ticked
            items[name] = CourseItem(
                _checked("item", check_id(name), [*known.skills, *skills]),
                _prior(row, places, "difficulty", known.difficulty),
                int(_prior(row, places, "choices", known.choices) or 0) or None,
            )
        except InputError as error:
            raise table.error(error, row.line) from None
    if all(item == CourseItem() for item in items.values()):
        raise table.error("it gives no item a skill")
    return items


def read_prerequisites(source: Source, settings: RecordSettings) -> dict[str, tuple[str, ...]]:
    """What each skill requires, in the table's order. It may stand on one row or several."""
    table = open_table(source, ("skill", *_REQUIRES), settings.encoding)
    skill, requires = table.need("skill", "skills"), table.need(*_REQUIRES)
    rows = list(table)
    lists = SkillLists(
        lambda: (cells[at] for _, cells in rows for at in (skill, requires)),
        settings.skill_separator,
    )
    found: dict[str, tuple[str, ...]] = {}
    names = {cells[skill] for _, cells in rows} - {""}
    for number, cells in rows:
        name, text = cells[skill], cells[requires]
        try:
            nothing = text.casefold() in BLANKS | {"none"}
            needed = [text] if text in names else [] if nothing else lists.read(text)
            found[name] = _checked("skill", name, [*found.get(name, ()), *needed])
        except InputError as error:
            raise table.error(error, number) from None
    return found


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
    if text.casefold() in BLANKS:
        return above
    number = row.numbers.number(text)
    if field == "difficulty":
        meaning, fits = (
            "a share of wrong answers, from 0 to 1",
            number is not None and 0 <= number <= 1,
        )
    else:
        meaning = "a number of options: 2 or more, or 0 for a free answer"
        fits = number != 1 and number in range(_MOST_CHOICES + 1)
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
        name: _TICKS.get(row.cells[place].casefold())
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
