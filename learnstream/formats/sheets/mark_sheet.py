"""A sheet of marks as teachers keep it: a row for each student, a column for each question."""

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import lru_cache

from learnstream.formats.ids import microseconds
from learnstream.formats.marks import MAXIMUM, ROUNDING, Mark, is_missing, read_mark, read_maximum
from learnstream.formats.sheets.exports import CANVAS_GRADEBOOK, MOODLE_QUIZ, overrides, producer_of
from learnstream.formats.sheets.mark_columns import Doubt, Item, choose_columns, given_maxima
from learnstream.formats.sheets.students import find_students
from learnstream.formats.summary import Summary, listed, shown
from learnstream.formats.tables.cells import NO_ID, SUMMARY_ROWS, key, row_label
from learnstream.formats.tables.dates import Dates
from learnstream.formats.tables.numbers import Numbers
from learnstream.formats.tables.table import Cells, Table
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.reading import ReadSettings, SheetSettings

_KEY_ROW = re.compile(r"(answer)?key|(correct|right)?answers?|correct")
_STATISTIC_ROW = re.compile(
    r"(class|group|overall|grand)?(total|sum|average|avg|mean|median|min(imum)?|highest|lowest"
    r"|count|facility|st(d|andard)?\.?dev(iation)?|(%|percent(age)?|number)?correct"
    r"|mittelwert|(gesamt)?durchschnitt|moyenne|promedio)(%|marks?|scores?|points)?|marks|points"
)
_ALSO_NAMES = ("max", "min", "key", "marks", "worth")
_PERCENTAGE = re.compile(r"%|percent|pct", re.IGNORECASE)
_NAMES_SHOWN = 30


class MarkSheet:
    """Sorts a sheet's rows and columns, and reads its cells.

    `flag` is the setting that chooses the items, for messages. Columns in `taken` are no items.
    """

    def __init__(
        self,
        table: Table,
        sheet: SheetSettings,
        settings: ReadSettings,
        summary: Summary,
        flag: str,
        taken: Collection[int] = (),
    ) -> None:
        self._summary, self._flag, self._minus_one = summary, flag, settings.minus_one
        self.producer, headings = producer_of(table) or ("", table.columns)
        chosen = settings.id_column or settings.mapping.get("student_id")
        is_chosen = chosen and (settings.id_column or table.has(chosen))
        if self.producer and "student_id" in headings and not is_chosen:
            self.student = headings.index("student_id")
        else:
            self.student = find_students(table, settings)
        headings = ["" if at in taken else name for at, name in enumerate(headings)]
        self.table = replace(table, columns=headings)
        self.rows: list[tuple[int, Cells]] = []
        self._maximum_row: tuple[int, Cells] | None = None
        self._sort_rows(table)
        self._numbers = Numbers(
            lambda: (cells[item.place] for _, cells in self.rows for item in self.items),
            settings.decimal,
        )
        chosen_items, is_export = sheet.posttest_items, bool(self.producer)
        columns = choose_columns(
            self.table, self.student, chosen_items, self._holds_marks, flag, is_export
        )
        self.items: list[Item] = columns[0]
        self._total, self._taken_at = columns[1:]
        given = given_maxima(sheet.max_marks, self.items)
        maxima = {item: given.get(item.name) or self._maximum(item) for item in self.items}
        self.maxima = {item: most for item, most in maxima.items() if most != 0}
        self.items = [*self.maxima]
        if worthless := listed(item.name for item in maxima if item not in self.maxima):
            summary.note(f"Worth 0 marks, and so set aside: {worthless}")
            if not self.items:
                raise table.error(f"its only columns of marks are worth 0: {worthless}")
        read = {self.student, self._taken_at, *taken, *(item.place for item in maxima)}
        others = (name for at, name in enumerate(table.columns) if at not in read)
        if unused := listed(others, _NAMES_SHOWN):
            summary.note(f"Columns that are not items (see {option(flag)}): {unused}")
        self._dates = Dates(
            lambda: (self._date(row) for _, row in self.rows), settings, summary.note
        )

    def sittings(self) -> dict[int, int]:
        """Which of its student's sittings each row with marks is, by the row's number."""
        attempt = self.table.find("attempt")
        taken, counts = {}, Counter[str]()
        for number, cells in sorted(self.rows, key=self._time_taken):
            if any(_is_mark(cells[item.place]) for item in self.items):
                counts[cells[self.student]] += 1
                stated = None if attempt is None else self._numbers.number(cells[attempt])
                taken[number] = int(stated or counts[cells[self.student]])
        return taken

    def score(self, cells: Cells, item: Item) -> str:
        """A mark as a log would have it: a share, if the sheet says what it is out of."""
        if self.maxima[item] is None:
            return cells[item.place]
        return "" if (share := self.share(cells, item)) is None else f"{share:.9f}"

    def total(self, cells: Cells, out_of: float | None = None) -> float | None:
        """Scaled to `out_of`, where the sheet says what it is out of itself."""
        if not (column := self._total) or (mark := self._mark(cells, column)) is None:
            return None
        if not out_of:
            return mark.points
        most = 100 if _PERCENTAGE.search(column.name) else mark.out_of or self._maximum(column)
        return round(mark.points * out_of / most, 9) if most else mark.points

    def _time_taken(self, row: tuple[int, Cells]) -> int:
        try:
            return microseconds(self.taken_at(row[1]))
        except InputError as error:
            raise self.table.error(error, row[0]) from None

    def _sort_rows(self, table: Table) -> None:
        replaced = overrides(table)
        for number, cells in table:
            label = row_label(cells[self.student], cells)
            for auto, manual in replaced.items():
                cells[auto] = cells[manual] if _is_mark(cells[manual]) else cells[auto]
            if self.producer:
                # Its ids are whole numbers or addresses, and pandas may save 12 as 12.0.
                cells[self.student] = cells[self.student].removesuffix(".0")
            if (role := self._role(label, cells)) == "maximum":
                self._maximum_row = self._maximum_row or (number, cells)
            elif role == "key":
                raise Doubt(f"{table.where(number)}: below a key stand responses, and not marks")
            elif role:
                self._summary.set_aside["rows of totals"] += 1
            elif cells[self.student] not in (NO_ID if self.producer else [""]):
                self.rows.append((number, cells))
            elif self.producer:
                self._summary.set_aside["rows with no student id"] += 1
            else:
                raise table.error("the student id is empty", number)
        if self._maximum_row:
            self._summary.note(f"Row {self._maximum_row[0]} was read as the marks available")
        if not self.rows:
            raise table.error("it has no students")

    def _role(self, label: str, cells: Cells) -> str | None:
        """What a row is, if it is no student's."""
        is_first, role = not self.rows, _role_of(label)
        if self.producer == CANVAS_GRADEBOOK and cells[self.student] in NO_ID:
            # The label of its points possible is in the teacher's language.
            return "maximum" if is_first and any(map(_is_mark, cells)) else role
        if self.producer and role != "totals":
            return None
        if label in _ALSO_NAMES and cells[self.student]:
            # It is a label only where no student's row could have it.
            ids = {key(other[self.student]) for _, other in self.table}
            if any(text.isalpha() and not _role_of(text) for text in ids):
                return None
        if role and not is_first:
            # Below the students, it may be the highest mark or their sum.
            labels = {row_label(other[self.student], other) for _, other in self.table}
            is_highest = label.startswith("max") and labels & {"min", "minimum"}
            if is_highest or _STATISTIC_ROW.fullmatch(label):
                return "totals"
        return role

    def _holds_marks(self, place: int) -> bool:
        """True of a column with any mark in it: a slip of the pen is then an error."""
        return any(_is_mark(cells[place]) for _, cells in self.rows)

    def _maximum(self, item: Item) -> float | None:
        """From the header, a row or a column of maximum marks, or marks written as 3/5."""
        if item.maximum is not None:
            return item.maximum
        written = [(n, cells[item.place]) for n, cells in filter(None, [self._maximum_row])]
        if self.producer and written and not _is_mark(written[0][1]):
            return 0
        for number, cells in self.rows:
            if "/" in (text := cells[item.place]) and _is_mark(text):
                written.append((number, text.partition("/")[2].strip()))
            elif item.out_of is not None:
                written.append((number, cells[item.out_of]))
        found = None
        for number, text in written:
            try:
                if most := read_maximum(text, self._numbers):
                    return most
                found = most if found is None else found
            except InputError as error:
                raise self.table.error(f"{shown(item.name)}: {error}", number) from None
        return found

    def share(self, cells: Cells, item: Item) -> float | None:
        """The mark as a share of the item's maximum; None if there is no mark."""
        text, maximum = cells[item.place], self.maxima[item]
        if (mark := self._mark(cells, item)) is None:
            return None
        if mark.points == -1 and self._minus_one:
            return 0 if self._minus_one == "wrong" else None
        if mark.form == "fraction" and mark.out_of != maximum:
            raise InputError(f"{shown(text)} under {shown(item.name)} is not out of {maximum:g}")
        share = mark.points / (mark.out_of or maximum or 1)
        # An export has penalties and extra credit. By hand, -1 or 99 may as well mean absent.
        is_export = self.producer and (self._total or self.producer != MOODLE_QUIZ)
        if not 0 <= share <= 1 + ROUNDING and not (is_export and maximum):
            how = f"with {option('max_marks')}" if self._flag == "posttest_items" else "as q1 /5"
            raise InputError(
                f"{shown(item.name)} has a mark of {text}, outside 0 to {maximum or 1:g}; give its "
                f"maximum {how}, or if it is no item, choose the items with {option(self._flag)}"
            )
        return min(max(share, 0.0), 1.0)

    def _mark(self, cells: Cells, item: Item) -> Mark | None:
        out_of = "" if item.out_of is None else cells[item.out_of]
        try:
            return read_mark(cells[item.place], self._numbers, out_of)
        except InputError as error:
            raise InputError(
                f"under {shown(item.name)}, {error}; leave a missing mark empty, or choose the "
                f"items with {option(self._flag)}"
            ) from None

    def taken_at(self, cells: Cells) -> datetime | None:
        return self._dates.of_a_test(self._date(cells), "taken_at")

    def _date(self, cells: Cells) -> str:
        text = "" if self._taken_at is None else cells[self._taken_at]
        return "" if is_missing(text) else text


def _role_of(label: str) -> str | None:
    if MAXIMUM.fullmatch(label) or label in ("marks", "points"):
        return "maximum"
    if _KEY_ROW.fullmatch(label):
        return "key"
    return "totals" if label in SUMMARY_ROWS or _STATISTIC_ROW.fullmatch(label) else None


@lru_cache(maxsize=4096)
def _is_mark(text: str) -> bool:
    with suppress(InputError):
        return read_mark(text, Numbers(tuple, "point")) is not None
    return False
