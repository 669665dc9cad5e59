"""The table that gives each item its skills."""

from pydantic import TypeAdapter, ValidationError

from learnstream.formats.marks import VERDICTS
from learnstream.formats.sources import Source, open_table
from learnstream.formats.tables.cells import split_skills
from learnstream.formats.tables.table import Cells, Table
from learnstream.schemas.errors import describe
from learnstream.schemas.events import Skills
from learnstream.schemas.reading import ReadSettings, RecordSettings

_ITEM_NAMES = ("item", "item_id", "problem_id", "question", "question_id")
_SKILL_NAMES = ("skills", "skill", "skill_name", "skill_id", "kc")
_TICKS = VERDICTS | {"1": True, "1.0": True, "x": True, "0": False, "0.0": False, "": False}
_SKILLS: TypeAdapter[tuple[str, ...]] = TypeAdapter(Skills)


def read_item_skills(source: Source, settings: RecordSettings) -> dict[str, tuple[str, ...]]:
    """`item` and `skills`, on one row or several; or `item` and a 0/1 column for each skill."""
    mapping = settings.mapping if isinstance(settings, ReadSettings) else {}
    item_names = (*_ITEM_NAMES, mapping.get("item") or "item")
    skill_names = (*_SKILL_NAMES, mapping.get("skills") or "skills")
    table = open_table(source, (*item_names, *skill_names), settings.encoding)
    item, skills = table.need(*item_names), table.find(*skill_names)
    found: dict[str, tuple[str, ...]] = {}
    for number, cells in table:
        if not cells[item]:
            raise table.error("the item is empty", number)
        names = _ticked(table, cells, item) if skills is None else split_skills(cells[skills])
        try:
            every = dict.fromkeys((*found.get(cells[item], ()), *names))
            found[cells[item]] = _SKILLS.validate_python(tuple(every))
        except ValidationError as error:
            raise table.error(f"skills: {describe(error, skip=1)}", number) from None
    if not any(found.values()):
        raise table.error("it gives no item a skill")
    return {name: skills for name, skills in found.items() if skills}


def _ticked(table: Table, cells: Cells, item: int) -> list[str]:
    ticks = {
        name: _TICKS.get(cells[place].casefold())
        for place, name in enumerate(table.columns)
        if name and place != item
    }
    if None in ticks.values():
        raise table.lacks("'skills'", "Without it, each other column must be a skill of 0s and 1s")
    return [name for name, ticked in ticks.items() if ticked]
