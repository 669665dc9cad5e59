"""A table whose columns are named as the fields of events are, or are mapped to them."""

import re

from learnstream.formats.layouts.layout import Layout
from learnstream.formats.marks import MAXIMUM
from learnstream.formats.summary import listed, shown
from learnstream.formats.tables.cells import key
from learnstream.schemas.errors import option
from learnstream.schemas.reading import COLUMN_FIELDS, VALUES_PREFIX

HEADINGS = COLUMN_FIELDS

# These words are too common to reorder a log, rename its groups or rescale its marks unasked.
_ONLY_IF_MAPPED = ("order", "school", "out_of")
_SCORE = re.compile("score|point|mark|grade")
_ONE = re.compile(r"(1([.,]0*)?)?")
_UNUSED_SHOWN = 10


def fits(_layout: Layout) -> bool:
    return True


def lay_out(layout: Layout) -> None:
    table, mapped = layout.table, set(layout.used)
    for name in (*COLUMN_FIELDS, "values"):
        names = ("skills", "skill") if name == "skills" else (name,)
        if name not in _ONLY_IF_MAPPED and table.find(*names) not in mapped:
            layout.take(name, *names)
    for place, column in enumerate(table.columns):
        if key(column).startswith(VALUES_PREFIX) and place not in mapped:
            label = column.partition(".")[2].strip()
            # A header whose prefix changed case had its names changed with it.
            label = label if column.startswith("values") else label.lower()
            layout.take(VALUES_PREFIX + label, column)
    if "student_id" not in layout.getters and (given := layout.settings.student_id):
        student = given.replace("{file}", table.stem)
        layout.getters["student_id"] = lambda _cells: student
    unused = [name for place, name in enumerate(table.columns) if name and place not in layout.used]
    _check_enough(layout, bool(unused))
    _check_schools(layout)
    _check_maximum(layout)
    if unused:
        left = listed(unused, _UNUSED_SHOWN)
        layout.summary.note(f"Columns not used (see {option('column')}): {left}")
    if "correct" not in layout.getters:
        layout.summary.why_no_answers[f"{table.name} has no column `correct`"] = None


def _check_enough(layout: Layout, has_unused: bool) -> None:
    names = layout.getters.keys()
    only_profiles = not has_unused and not names & {"item", "skills", "target", "location"}
    needs: list[tuple[str, ...]] = [("student_id",)]
    if "correct" in names and "action" not in names:
        needs.append(("item", "skills", "target" if "type" in names else "item"))
    elif not (only_profiles and any(name.startswith(VALUES_PREFIX) for name in names)):
        needs.append(("correct", "action", "type"))
    others = {
        "student_id": f"; if all rows are one student's, give {option('student_id', 'ID')}",
        "correct": f"; if each question has a column, give {option('question_columns', 'A,B')}",
    }
    for choices in needs:
        if not names & set(choices):
            what, first = listed(choices[:2]).replace(", ", " or "), choices[0]
            remedy = f"Name it with {option('column', {first: 'COLUMN'})}{others.get(first, '')}"
            raise layout.table.lacks(what, remedy)


def _check_maximum(layout: Layout) -> None:
    """A score of 1 out of 4 would pass for a right answer."""
    table, score = layout.table, layout.mapping.get("correct", "")
    if "out_of" in {*layout.mapping, *layout.getters} or "correct" not in layout.getters:
        return
    for place, column in enumerate(table.columns):
        if (
            place not in layout.used
            and (MAXIMUM.fullmatch(key(column)) or key(column) == "total")
            and (layout.settings.pass_mark or _SCORE.search(key(score)))
            and any(not _ONE.fullmatch(cells[place]) for _, cells in table)
        ):
            raise table.error(
                f"{shown(column)} may be what each score is out of; give "
                f"{option('column', {'out_of': column})} if it is, with a pass mark as a share, "
                f"or {option('column', {'out_of': ''})} to read the scores as they stand"
            )


def _check_schools(layout: Layout) -> None:
    """Two schools' classes of one name would be open to both teachers."""
    if "school" in layout.mapping or "group" not in layout.getters:
        return
    if (place := layout.table.find("school", "school_id", "school_name")) is None:
        return
    group, schools = layout.getters["group"], dict[str, str]()
    for number, cells in layout.table:
        name, school = group(cells), cells[place]
        if name and school and schools.setdefault(name, school) != school:
            column = layout.table.columns[place]
            raise layout.table.error(
                f"the group {shown(name)} is in two schools; keep them apart with "
                f"{option('column', {'school': column})}, or as one group with "
                f"{option('column', {'school': ''})}",
                number,
            )
