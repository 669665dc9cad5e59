"""ASSISTments skill-builder exports, which repeat an answer's row for each of its skills."""

import sys

from learnstream.formats.layouts.layout import Layout
from learnstream.formats.summary import SetAside
from learnstream.formats.tables.cells import SKILL_SEPARATOR
from learnstream.formats.tables.table import Cells, Table
from learnstream.schemas.reading import ReadSettings

HEADER = ("order_id", "user_id", "problem_id", "correct")


def is_assistments(table: Table) -> bool:
    return table.has(*HEADER) and (table.has("skill_name") or table.has("skill_id"))


def assistments(layout: Layout, _settings: ReadSettings) -> None:
    layout.name = "ASSISTments"
    layout.take_id("student_id", "user_id")
    layout.take_id("item", "problem_id")
    if layout.table.has("skill_name"):
        layout.take("skills", "skill_name")
    else:
        layout.take_id("skills", "skill_id")
    layout.take("correct", "correct")
    layout.take_id("event_id", "order_id")
    layout.take("order", "order_id")
    layout.order_spans_files = True
    layout.take("timestamp", "timestamp", "start_time")
    layout.take_id("group", "student_class_id")
    skill = layout.getters.get("skills", layout.cell())
    # Rows that share an id and differ in more than the skill stay apart, to be reported.
    parts = [layout.cell(name) for name in HEADER]

    def answer(cells: Cells) -> str:
        return "\t".join([part(cells) for part in parts])

    # The files are sorted by skill, so an answer's rows lie far apart.
    skills: dict[str, str] = {}
    for _, cells in layout.table:
        known, name = skills.get(answer(cells), ""), skill(cells)
        if name not in known.split(SKILL_SEPARATOR):
            known = f"{known}{SKILL_SEPARATOR}{name}"
        skills[answer(cells)] = sys.intern(known)

    def all_skills(cells: Cells) -> str:
        found = skills.pop(answer(cells), None)
        if found is None:
            raise SetAside("rows merged into the answer with the same order_id")
        return found

    layout.getters["skills"] = all_skills
