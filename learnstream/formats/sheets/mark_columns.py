"""Which columns of a sheet of marks are items, and what each is marked out of."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import NamedTuple

from learnstream.formats.sheets.students import PERSONAL
from learnstream.formats.summary import listed, shown
from learnstream.formats.tables.cells import key
from learnstream.formats.tables.table import Table, TableError
from learnstream.schemas.errors import InputError, option

_TOTAL = re.compile(
    r"(grand|overall|final|test|posttest|exam|raw)?(total|sum|score|marks?|points)"
    r"(score|marks?|points|correct)?|posttest|overall|totale|totaal|gesamt|summe|somme|suma"
    r"|(grade|marks)/[\d.,]+"
)
_DERIVED = re.compile(
    r"\b(sub)?totals?\b(?!.*(\?|\[score\]))"
    r"|^((final|overall|score) )?(\(?%\)?|percent(age)?|pct|average|grade|result)$"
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
_WORD = re.compile(r"\d+|[A-Z][a-z]+|[^\W\d_]+")
_PART = re.compile(r"\d+|[a-z]|[ivx]+")
_OF_ANY_MARK = {"q", "question", "item", "auto", "score", "mark", "marks", "points", "pts", "total"}
_OF_A_MAXIMUM = {"max", "maximum", "possible", "available", "outof"}
_OF_NO_MARK = _OF_A_MAXIMUM | {
    *("response", "answer", "key", "choice", "option", "selected", "solution", "expected", "input"),
    *("time", "seconds", "secs", "ms", "rt", "duration", "attempt", "tries", "hint"),
    *("id", "weight", "confidence", "total", "subtotal", "sum", "average", "avg"),
}


class Doubt(TableError):
    """A sheet in which not every column of numbers need be a question's marks."""


class Item(NamedTuple):
    place: int
    name: str
    maximum: float | None
    """As the header gives it: Q1 (5 marks)."""
    out_of: int | None = None
    """The place of a column that gives the maximum."""


def choose_columns(
    table: Table,
    student: int,
    chosen: Sequence[str],
    holds_marks: Callable[[int], bool],
    flag: str,
    is_export: bool,
) -> tuple[list[Item], Item | None, int | None]:
    """The items, the total and the place of `taken_at`."""
    taken_at = table.find("taken_at")
    others = (student, taken_at, table.find("attempt"))
    columns = _with_maxima([item for item in _named(table) if item.place not in others])
    totals = [item for item in columns if _TOTAL.fullmatch(key(item.name))]
    derived = [item for item in columns if _DERIVED.search(item.name.casefold().replace("_", " "))]
    plain = [item for item in columns if item not in totals and item not in derived]
    if chosen:
        items = list(dict.fromkeys(_picked(table, chosen, columns, plain, flag, is_export)))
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
        if not is_export:
            _check_headings(table, items, flag)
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
        item
        if names.count(item.name) == 1
        else Item(item.place, column, None if re.search(r"\W\d+\W$", column) else item.maximum)
        for item, column in zip(items, table.columns, strict=True)
    ]


def _words(item: Item) -> list[str]:
    text = " ".join(_WORD.findall(item.name)).casefold()
    return text.replace("out of", "outof").split()


def _subject(item: Item, without: set[str]) -> tuple[str, ...]:
    return tuple(word for word in _words(item) if word not in _OF_ANY_MARK | without)


def _with_maxima(columns: list[Item]) -> list[Item]:
    """The columns, less each like `q1 max` that gives the maximum of another."""
    maxima = [
        item
        for item in columns
        if _OF_A_MAXIMUM.intersection(_words(item)) and key(item.name) != "max"
    ]
    places = {_subject(item, _OF_A_MAXIMUM): item.place for item in maxima}
    found = {}
    for item in columns:
        if _words(item) and item not in maxima:
            # Beside Earned 1, it may be just Max 1.
            subject = _subject(item, set())
            found[item] = places.get(subject, places.get(subject[1:]) if subject[1:] else None)
    taken = set(found.values())
    return [item._replace(out_of=found.get(item)) for item in columns if item.place not in taken]


def _check_headings(table: Table, items: list[Item], flag: str) -> None:
    _check_one_each(table, items, flag)
    for item in items:
        words = _words(item)
        others = _OF_NO_MARK if any(map(str.isdecimal, words)) else _OF_A_MAXIMUM
        if others & {*words, *(word.removesuffix("s") for word in words)} or (
            item.name.endswith("?") and item.maximum is None
        ):
            raise Doubt(
                f"{table.name}: {shown(item.name)} may hold what was typed, a key, a maximum or a "
                f"time; if any columns do hold marks, name them with {option(flag)}"
            )


def _check_one_each(table: Table, items: list[Item], flag: str) -> None:
    """Two columns are about one question if they share its name, or side by side its number."""
    firsts: dict[tuple[str, ...], Item] = {}
    pairs, numbers = [], {}
    for item in items:
        words = _words(item)
        at = next((at for at, word in enumerate(words) if word.isdecimal()), len(words))
        numbers[item] = number = [word for word in words[at:] if _PART.fullmatch(word)]
        for name in filter(None, [_subject(item, _OF_NO_MARK), (*words[:at], *number)]):
            pairs.append((firsts.setdefault(name, item), item))
    pairs += [(a, b) for a, b in pairwise(items) if numbers[a] and numbers[a] == numbers[b]]
    for first, second in pairs:
        has_maxima = all(item.maximum or item.out_of for item in (first, second))
        if first.name != second.name and not has_maxima:
            raise Doubt(
                f"{table.name}: {shown(first.name)} and {shown(second.name)} may be about one "
                f"question; name only the columns of marks with {option(flag)}"
            )


def _picked(
    table: Table,
    chosen: Sequence[str],
    columns: list[Item],
    plain: list[Item],
    flag: str,
    is_export: bool,
) -> Iterator[Item]:
    for given in chosen:
        for name in [given] if table.has(given) else given.split(","):
            exact = [
                item for item in columns if key(name) in (key(item.name), table.keys[item.place])
            ]
            found = exact or _matching(name, plain)
            if not found:
                raise table.lacks(f"{shown(name)} for {option(flag)}")
            if not is_export:
                _check_one_each(table, found, flag)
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
