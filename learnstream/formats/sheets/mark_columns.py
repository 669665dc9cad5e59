"""Which columns of a sheet of marks are items, and what each is marked out of."""

import glob
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import chain, pairwise
from typing import NamedTuple

from learnstream.formats.marks import MAXIMUM
from learnstream.formats.sheets.students import PERSONAL
from learnstream.formats.summary import listed, shown
from learnstream.formats.tables.cells import key
from learnstream.formats.tables.table import Table, TableError
from learnstream.schemas.errors import InputError, option

_TOTAL = re.compile(
    r"(grand|overall|final|test|posttest|exam|raw|earned)?(total|sum|score|marks?|points)"
    r"(score|marks?|points|correct|earned)?|posttest|overall|totale|totaal|gesamt|summe|somme|suma"
    r"|(grade|marks|score|total|note)/[\d.,]+"
)
_DERIVED = re.compile(
    r"\b(sub)?totals?\b(?!.*\?| pts:)"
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
# As the gradebooks of Brightspace and Blackboard have it, in the middle of a heading.
_STATED = re.compile(rf"(?:MaxPoints:|Total Pts: ){_AMOUNT}")
_WORD = re.compile(r"\d+(?:[-+*/\xd7\xf7]\d+)*|[A-Z][a-z]+|[^\W\d_]+")
_PART = re.compile(r"\d.*|[a-z]|[ivx]+")
_OF_ANY_MARK = {"q", "question", "item", "auto", "score", "mark", "marks", "points", "pts", "total"}
_OF_ANY_MARK |= {"earned", "awarded"}
_OF_A_MAXIMUM = {"max", "maximum", "possible", "available", "outof", "worth"}
_OF_NO_MARK = _OF_A_MAXIMUM | {
    *("response", "answer", "key", "choice", "option", "selected", "solution", "expected", "input"),
    *("time", "seconds", "secs", "ms", "rt", "duration", "attempt", "tries", "hint"),
    *("id", "weight", "confidence", "total", "subtotal", "sum", "average", "avg"),
    *("antwort", "antwoord", "r\xe9ponse", "respuesta", "resposta", "risposta"),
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
    # In an export, a heading such as Total cost is a question's title.
    derived = [
        item
        for item in columns
        if not is_export and _DERIVED.search(item.name.casefold().replace("_", " "))
    ]
    plain = [item for item in columns if item not in totals and item not in derived]
    if chosen:
        picked = list(_picked(table, chosen, columns, plain, flag))
        if not is_export:
            _check_one_each(table, chain(*map(_namesakes, picked)), flag)
        items = list(dict.fromkeys(chain(*picked)))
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
        stated = found or _STATED.search(name)
        maximum = float(stated[stated.lastindex or 0].replace(",", ".")) if stated else None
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
    text = re.sub(r"(?<=\d) (\W) (?=\d)", r"\1", item.name)
    return " ".join(_WORD.findall(text)).casefold().replace("out of", "outof").split()


def _subject(item: Item, without: set[str]) -> tuple[str, ...]:
    return tuple(word for word in _words(item) if word not in _OF_ANY_MARK | without)


def _numbered(item: Item) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The words before a heading's number, and the number with its parts: Q and 2, b."""
    words = _words(item)
    at = next((at for at, word in enumerate(words) if word[0].isdecimal()), len(words))
    return tuple(words[:at]), tuple(filter(_PART.fullmatch, words[at:]))


def _with_maxima(columns: list[Item]) -> list[Item]:
    """The columns, less each like `q1 max` that gives the maximum of another."""
    columns = [item for item in columns if item.name]
    # A bare Max may follow each question, and pandas then saves Max, Max.1, Max.2.
    names = [re.sub(r"\.\d+$", "", item.name) for item in columns]
    repeated = [at for at, name in enumerate(names) if names.count(name) > 1]
    bare = [at for at in repeated if MAXIMUM.fullmatch(key(names[at]))]
    follows = bare and bare[0] and _numbered(columns[bare[0] - 1])[1]
    found = {columns[at - 1]: columns[at].place for at in bare if follows}
    alike = defaultdict(list)
    for at, most in enumerate(columns):
        if at not in bare and not most.maximum and _OF_A_MAXIMUM.intersection(_words(most)):
            alike[_numbered(most)[1]].append(most)
    for item in columns:
        if fitting := [most for most in alike[_numbered(item)[1]] if _is_maximum(most, item)]:
            nearest = max(fitting, key=lambda most: len({*_words(most)} & {*_words(item)}))
            found[item] = nearest.place
    taken = set(found.values())
    return [item._replace(out_of=found.get(item)) for item in columns if item.place not in taken]


def _is_maximum(most: Item, item: Item) -> bool:
    """Of two columns with one number. Beside `Q1 Punkte`, it may be just `Max 1`."""
    added = Counter(_words(most)) - Counter(_words(item))
    if not _words(item) or _OF_A_MAXIMUM.isdisjoint(added):
        return False
    own, other = (set(_subject(one, _OF_A_MAXIMUM)) for one in (most, item))
    number = _numbered(item)[1]
    return own == other or (bool(number) and own < other and len(own) <= len(number) + 1)


def _check_headings(table: Table, items: list[Item], flag: str) -> None:
    numbers = {item: _numbered(item)[1] for item in items}
    beside = [(a, b) for a, b in pairwise(items) if numbers[a] and numbers[a] == numbers[b]]
    _check_one_each(table, [*_namesakes(items), *beside], flag)
    for item in items:
        words, others = _words(item), _OF_NO_MARK if numbers[item] else _OF_A_MAXIMUM
        if others & {*words, *(word.removesuffix("s") for word in words)} or (
            item.name.endswith("?") and item.maximum is None
        ):
            raise Doubt(
                f"{table.name}: {shown(item.name)} may hold what was typed, a key, a maximum or a "
                f"time; if any columns do hold marks, name them with {option(flag)}"
            )


def _namesakes(items: list[Item]) -> Iterator[tuple[Item, Item]]:
    """Columns that share a question's name, as `q1` and `q1_time` do, or its maximum."""
    firsts: dict[object, Item] = {}
    for item in items:
        stem, number = _numbered(item)
        for name in filter(None, [_subject(item, _OF_NO_MARK), stem + number, item.out_of]):
            yield firsts.setdefault(name, item), item


def _check_one_each(table: Table, pairs: Iterable[tuple[Item, Item]], flag: str) -> None:
    for first, second in pairs:
        maxima = {one.out_of or (one.maximum and one) for one in (first, second)}
        each_has_its_own = len(maxima) == 2 and all(maxima)
        if first.name != second.name and not each_has_its_own:
            raise Doubt(
                f"{table.name}: {shown(first.name)} and {shown(second.name)} may be about one "
                f"question; name only the columns of marks with {option(flag)}"
            )


def _picked(
    table: Table, chosen: Sequence[str], columns: list[Item], plain: list[Item], flag: str
) -> Iterator[list[Item]]:
    for given in chosen:
        for name in [given] if table.has(given) else given.split(","):
            exact = [
                item for item in columns if key(name) in (key(item.name), table.keys[item.place])
            ]
            found = exact or _matching(name, plain)
            if not found:
                raise table.lacks(f"{shown(name)} for {option(flag)}")
            yield found


def _matching(pattern: str, items: Sequence[Item]) -> list[Item]:
    """By name; else as a pattern, whose brackets are first taken as in `*[Score]`."""
    wanted = key(pattern)
    for one in (glob.escape(wanted), wanted.replace("[", "[[]"), wanted):
        if found := [item for item in items if fnmatchcase(key(item.name), one)]:
            break
    return found


def _maximum(text: str) -> float:
    try:
        maximum = float(text)
    except ValueError:
        maximum = math.nan
    if not 0 < maximum < math.inf:
        raise InputError(f"{option('max_marks')}: {shown(text)} is not a number above 0")
    return maximum
