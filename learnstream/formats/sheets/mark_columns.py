"""Which columns of a sheet of marks are items, and what each is marked out of."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from learnstream.formats.sheets.students import PERSONAL
from learnstream.formats.summary import Summary, listed, shown
from learnstream.formats.tables.cells import key
from learnstream.formats.tables.table import Table
from learnstream.schemas.errors import InputError, option

_TOTAL = re.compile(
    r"(grand|overall|final|test|posttest|exam|raw)?(total|sum|score|marks?|points)"
    r"(score|marks?|points|correct)?|posttest|overall|totale|totaal|gesamt|summe|somme|suma"
)
_DERIVED = re.compile(
    r"\b(sub)?totals?\b|^((final|overall|score) )?(\(?%\)?|percent(age)?|pct|average|grade|result)$"
)
_ABOUT_THE_STUDENT = PERSONAL | {
    *("", "#", "no", "no.", "row", "index", "unnamed:0", "id", "userid", "age", "gender", "sex"),
    *("class", "group", "course", "section", "period", "year", "school", "teacher", "condition"),
    *("date", "time", "timestamp", "passed", "pass", "absent", "present", "pretest", "rank"),
    *("consent", "treatment", "control", "completed", "iep", "ell"),
}
_AMOUNT = r"(\d+(?:[.,]\d+)?)"
_OUT_OF = re.compile(
    rf"\s*(?:[(\[\uff08]\s*(?:/|max\.?:?|out of)?\s*{_AMOUNT}"
    r"\s*(?:points?|pts?\.?|marks?)?\s*[)\]\uff09]"
    rf"|(?:\s/|\bout of)\s*{_AMOUNT})$",
    re.IGNORECASE,
)


class Item(NamedTuple):
    place: int
    name: str
    maximum: float | None
    """As the header gives it: Q1 (5 marks)."""


def choose_columns(
    table: Table,
    student: int,
    chosen: Sequence[str],
    holds_marks: Callable[[int], bool],
    summary: Summary,
    flag: str,
) -> tuple[list[Item], Item | None, int | None]:
    """The items, the total and the place of `taken_at`."""
    taken_at = table.find("taken_at")
    others = (student, taken_at, table.find("attempt"))
    columns = [item for item in _named(table) if item.place not in others]
    totals = [item for item in columns if _TOTAL.fullmatch(key(item.name))]
    derived = [item for item in columns if _DERIVED.search(item.name.casefold().replace("_", " "))]
    plain = [item for item in columns if item not in totals and item not in derived]
    if chosen:
        items = list(dict.fromkeys(_picked(table, chosen, columns, plain, flag)))
        # Among chosen items, one called Sum is a question; only a Total is always a total.
        if len(items) > 1:
            totals = [item for item in totals if "total" in key(item.name) or item not in items]
        elif items[0] in totals + derived:
            totals = items
        items = [item for item in items if item not in totals]
    else:
        plain = [item for item in plain if key(item.name) not in _ABOUT_THE_STUDENT]
        items = [item for item in plain if holds_marks(item.place)]
        keys = {key(item.name) for item in items}
        if any("pre" in name and name.replace("pre", "post") in keys for name in keys):
            raise table.error(
                f"it seems to hold a pre-test too; choose with {option(flag)}, such as 'post*'"
            )
    totals.sort(key=lambda item: "total" not in key(item.name))
    marked = [item for item in totals if holds_marks(item.place)]
    if not items:
        marked = marked or [item for item in derived if holds_marks(item.place)]
        if len(marked) > 1:
            raise table.error(
                f"any of {listed(item.name for item in marked)} may be the test's total; "
                f"choose with {option(flag)}"
            )
    total = next(iter(marked), None)
    if not items and total is None:
        raise table.lacks("of marks, and no Total")
    names = [item.name for item in items]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise table.error(f"more than one column is named {shown(repeated[0])}; rename one")
    if unused := listed(item.name for item in columns if item not in items and item != total):
        summary.note(f"Columns that are not items (see {option(flag)}): {unused}")
    return items, total, taken_at


def given_maxima(options: Sequence[str], items: Sequence[Item]) -> dict[str, float]:
    """`--max-marks` by item name."""
    maxima: dict[str, float] = {}
    parts = [part.rpartition("=") for given in options for part in given.split(",")]
    plain = [text for name, _, text in parts if not name]
    if len(plain) > 1:
        if len(plain) != len(items):
            raise InputError(
                f"{option('max_marks')} gives {len(plain)} numbers for {len(items)} items"
            )
        maxima = {item.name: _maximum(text) for item, text in zip(items, plain, strict=True)}
    elif plain:
        maxima = {item.name: _maximum(plain[0]) for item in items}
    for name, _, text in parts:
        if name:
            named = _matching(name, items)
            if not named:
                known = listed(item.name for item in items)
                raise InputError(
                    f"{option('max_marks')}: no item is named {shown(name)}; there are {known}"
                )
            maxima |= {item.name: _maximum(text) for item in named}
    return maxima


def _named(table: Table) -> list[Item]:
    items = []
    for place, column in enumerate(table.columns):
        name = " ".join(column.split())
        found = _OUT_OF.search(name)
        maximum = float((found[1] or found[2]).replace(",", ".")) if found else None
        items.append(Item(place, name[: found.start()] if found else name, maximum))
    names = [item.name for item in items]
    # In Q (1), Q (2) the brackets number the questions.
    return [
        item if names.count(item.name) == 1 else Item(item.place, table.columns[item.place], None)
        for item in items
    ]


def _picked(
    table: Table, chosen: Sequence[str], columns: list[Item], plain: list[Item], flag: str
) -> Iterator[Item]:
    for given in chosen:
        for name in [given] if table.has(given) else given.split(","):
            exact = [
                item for item in columns if key(name) in (key(item.name), table.keys[item.place])
            ]
            found = exact or _matching(name, plain)
            if not found:
                raise table.lacks(f"{shown(name)} for {option(flag)}")
            yield from found


def _matching(pattern: str, items: Sequence[Item]) -> list[Item]:
    exact = [item for item in items if key(item.name) == key(pattern)]
    return exact or [item for item in items if fnmatchcase(key(item.name), key(pattern))]


def _maximum(text: str) -> float:
    try:
        maximum = float(text)
    except ValueError:
        maximum = math.nan
    if not 0 < maximum < math.inf:
        raise InputError(f"{option('max_marks')}: {shown(text)} is not a number above 0")
    return maximum
