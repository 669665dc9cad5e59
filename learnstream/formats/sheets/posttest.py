"""A post-test sheet as teachers keep it."""

import re
from collections.abc import Collection
from datetime import UTC, datetime, time

from learnstream.formats.marks import VERDICTS
from learnstream.formats.sheets.posttest_columns import Item, choose_columns, given_maxima
from learnstream.formats.sheets.students import SUMMARY_ROWS, open_students, overlap
from learnstream.formats.sources import Source
from learnstream.formats.summary import Summary, counted, listed, shown
from learnstream.formats.tables.cells import BLANKS, as_word, check_id, key
from learnstream.formats.tables.dates import Dates
from learnstream.formats.tables.numbers import Numbers
from learnstream.formats.tables.table import Cells
from learnstream.schemas.errors import InputError
from learnstream.schemas.limits import EARLIEST_YEAR, LATEST_YEAR, MAX_MAGNITUDE
from learnstream.schemas.posttest import PostTestResult, PostTestSheet
from learnstream.schemas.reading import ReadSettings, SheetSettings

_NO_MARK = BLANKS | {"absent", "abs", "excused", "ex", "missing", "none", "?"}
_MAXIMUM_ROW = re.compile(
    r"max(imum)?\.?(marks?|points?|scores?)?|outof|(points|marks)(possible|available)|fullmarks"
)
_MARK_OUT_OF = re.compile(r"([\d.,]+) ?/ ?([\d.,]+)")
_ROUNDING = 1e-6
_ITEMS_SHOWN = 20
_SHEET_DEFAULTS, _READ_DEFAULTS = SheetSettings(), ReadSettings()


def read_posttest(
    source: Source, sheet: SheetSettings = _SHEET_DEFAULTS, settings: ReadSettings = _READ_DEFAULTS
) -> PostTestSheet:
    """Read a file or a frame, or raise `InputError` with the row and the cause."""
    return SheetReader(source, sheet, settings).read()[0]


def match_students(sheet: PostTestSheet, student_ids: Collection[str]) -> str:
    """Say how many of the sheet's students are in the logs. None at all is an error."""
    shared, sentence = overlap("post-test", sheet.results, dict.fromkeys(student_ids))
    if not shared:
        raise InputError(f"no student matches: {sentence}")
    return sentence + "."


class SheetReader:
    """Sorts a sheet's rows and columns, then reads its marks."""

    def __init__(self, source: Source, sheet: SheetSettings, settings: ReadSettings) -> None:
        self._table, self._student = open_students(source, settings)
        self._summary = Summary(sources=[self._table.name])
        self._rows: list[tuple[int, Cells]] = []
        self._maximum_row: tuple[int, Cells] | None = None
        self._sort_rows()
        if self._maximum_row:
            self._summary.note(f"Row {self._maximum_row[0]} was read as the marks available")
        if not self._rows:
            raise self._table.error("it has no students")
        self._numbers = Numbers(
            lambda: (cells[item.place] for _, cells in self._rows for item in self._items),
            settings.decimal,
        )
        self._items, self._total, self._taken_at = choose_columns(
            self._table, self._student, sheet.posttest_items, self._holds_marks, self._summary
        )
        self._all_items = not sheet.posttest_items
        self._given = given_maxima(sheet.max_marks, self._items)
        self._dates = Dates(
            lambda: (cells[self._taken_at or 0] for _, cells in self._rows),
            settings,
            self._summary.note,
        )

    def read(self) -> tuple[PostTestSheet, str]:
        """The sheet, and the line that says what was read."""
        maxima = [self._maximum(item) for item in self._items]
        results: dict[str, PostTestResult] = {}
        for number, cells in self._rows:
            try:
                result = self._result(cells, maxima)
                if _was_absent(result):
                    self._summary.set_aside["students with no marks"] += 1
                elif results.setdefault(check_id(cells[self._student]), result) != result:
                    raise InputError(
                        f"{shown(cells[self._student])} has other marks on a row above"
                    )
            except InputError as error:
                raise self._table.error(error, number) from None
        if not results:
            raise self._table.error("no student has any marks")
        marks = tuple(maximum or 1.0 for maximum in maxima)
        sheet = PostTestSheet(tuple(item.name for item in self._items), marks, results)
        sheet = self._with_totals(sheet)
        what = f"{counted(len(marks), 'item')} out of {sum(marks):g}: " if marks else "totals only"
        what += listed(sheet.items, _ITEMS_SHOWN)
        line = self._summary.line(f"the post-test of {counted(len(results), 'student')} ({what})")
        return sheet, line

    def _sort_rows(self) -> None:
        for number, cells in self._table:
            # With a column of names, a row's label may stand there and the id be empty.
            label = key(cells[self._student] or next(filter(None, cells))).rstrip(":")
            # Max is also a name, so on its own it counts only where no student's row could be.
            if _MAXIMUM_ROW.fullmatch(label) and (label != "max" or self._is_maximum(cells)):
                self._maximum_row = self._maximum_row or (number, cells)
            elif label in SUMMARY_ROWS:
                self._summary.set_aside["rows of totals"] += 1
            elif cells[self._student]:
                self._rows.append((number, cells))
            else:
                raise self._table.error("the student id is empty", number)

    def _is_maximum(self, row: Cells) -> bool:
        ids = (cells[self._student] for _, cells in self._table if cells != row)
        names = [text for text in map(key, ids) if text.isalpha() and text not in SUMMARY_ROWS]
        return not row[self._student] or not names

    def _holds_marks(self, place: int) -> bool:
        """True of a column with any mark in it: a slip of the pen is then an error."""
        return any(
            as_word(text) in VERDICTS
            or re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+| ?%| ?/.+)?", text)
            for _, cells in self._rows
            if (text := cells[place]) not in BLANKS
        )

    def _maximum(self, item: Item) -> float | None:
        """From the option, the header, a row of maximum marks, or marks written as 3/5."""
        if stated := self._given.get(item.name) or item.maximum:
            return stated
        written = [(n, cells[item.place]) for n, cells in filter(None, [self._maximum_row])]
        fractions = ((n, _MARK_OUT_OF.fullmatch(cells[item.place])) for n, cells in self._rows)
        for number, text in (*written, *((n, found[2]) for n, found in fractions if found)):
            if text:
                maximum = self._numbers.number(text)
                if maximum is None or not 0 < maximum <= MAX_MAGNITUDE:
                    cause = (
                        f"the maximum {shown(text)} of {shown(item.name)} is not a number above 0"
                    )
                    raise self._table.error(cause, number)
                return maximum
        return None

    def _result(self, cells: Cells, maxima: list[float | None]) -> PostTestResult:
        shares = tuple(
            self._share(cells[item.place], item, maximum)
            for item, maximum in zip(self._items, maxima, strict=True)
        )
        total = None
        if self._total is not None and (text := cells[self._total]).casefold() not in _NO_MARK:
            total = self._number(text.rstrip("% "), self._table.columns[self._total])
        taken_at = None if self._taken_at is None else self._moment(cells[self._taken_at])
        return PostTestResult(shares, total, taken_at)

    def _share(self, text: str, item: Item, maximum: float | None) -> float | None:
        word = as_word(text)
        if word in _NO_MARK:
            return None
        if word in VERDICTS:
            return float(VERDICTS[word])
        mark = self._number(text, item.name)
        if (out_of := _MARK_OUT_OF.fullmatch(text)) and self._numbers.number(out_of[2]) != maximum:
            raise InputError(f"{shown(text)} under {shown(item.name)} is not out of {maximum:g}")
        share = mark if text.endswith("%") else mark / (maximum or 1)
        if not 0 <= share <= 1 + _ROUNDING:
            raise InputError(
                f"{shown(item.name)} has a mark of {text}, outside 0 to {maximum or 1:g}; give its "
                "--max-marks, or if it is no item, choose the items with --posttest-items"
            )
        return min(share, 1.0)

    def _number(self, text: str, column: str) -> float:
        out_of = _MARK_OUT_OF.fullmatch(text)
        number = self._numbers.number(out_of[1] if out_of else text)
        if number is None or abs(number) > MAX_MAGNITUDE:
            raise InputError(
                f"{shown(text)} under {shown(column)} is not a mark; leave a missing mark empty, "
                "or choose the items with --posttest-items"
            )
        return number

    def _moment(self, text: str) -> datetime | None:
        moment = self._dates.read(text)
        if isinstance(moment, float) or (
            moment and not EARLIEST_YEAR <= moment.year <= LATEST_YEAR
        ):
            raise InputError(f"taken_at: {shown(text)} is not a date")
        # A test dated without a time usually follows that day's play.
        if moment and moment.time() == time.min and ":" not in text:
            moment = datetime.combine(moment, time.max, moment.tzinfo)
        return moment and moment.astimezone(UTC)

    def _with_totals(self, sheet: PostTestSheet) -> PostTestSheet:
        """A total is the sum of the items. The sheet's own fills in only if it means the same."""
        if not sheet.items:
            return sheet
        sums = {student: _sum(result, sheet) for student, result in sheet.results.items()}
        pairs = [
            (result.total, marks)
            for student, result in sheet.results.items()
            if result.total is not None and (marks := sums[student]) is not None
        ]
        agrees = all(abs(total - marks) < 0.01 for total, marks in pairs)
        if self._all_items and not agrees:
            # A percentage, or a total with an essay's marks, is above the sum and never below.
            if 2 * sum(total < marks - 0.01 and total > 1 for total, marks in pairs) > len(pairs):
                raise self._table.error(
                    f"most totals are below the sum of {listed(sheet.items, _ITEMS_SHOWN)}, so "
                    "some of these may be no items; choose the items with --posttest-items"
                )
            self._summary.note("The sheet's total is not the sum of its items, so it was not used")
        results = {
            student: result
            if sums[student] is None and agrees and self._all_items
            else result._replace(total=sums[student])
            for student, result in sheet.results.items()
        }
        return sheet._replace(results=results)


def _was_absent(result: PostTestResult) -> bool:
    # A spreadsheet adds up a row of empty cells to 0.
    no_total = result.total is None or (result.total == 0 and bool(result.shares))
    return no_total and all(share is None for share in result.shares)


def _sum(result: PostTestResult, sheet: PostTestSheet) -> float | None:
    pairs = zip(result.shares, sheet.maximum_marks, strict=True)
    marks = [share * maximum for share, maximum in pairs if share is not None]
    return round(sum(marks), 9) if len(marks) == len(sheet.items) else None
