"""A sheet of marks, read as the results of a post-test."""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime, time, timedelta
from types import MappingProxyType

from learnstream.formats.sheets.exports import HEADINGS
from learnstream.formats.sheets.mark_sheet import MarkSheet
from learnstream.formats.sheets.students import id_headings, overlap
from learnstream.formats.sources import Source, open_table
from learnstream.formats.summary import Summary, counted, listed, shown
from learnstream.formats.tables.cells import check_id
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.event_structs import ResultStruct
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.schemas.posttest import PostTestResult, PostTestSheet
from learnstream.schemas.reading import ReadSettings, SheetSettings
from learnstream.tutoring.contents import CourseTest, digest

Standing = dict[str, tuple[str, datetime | None]]
"""By student, the id and the date of the result that counts now."""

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


def read_results(
    source: Source,
    sheet: SheetSettings,
    settings: ReadSettings,
    test: CourseTest,
    standing: Callable[[Iterable[str]], Standing],
) -> tuple[list[ResultStruct], str]:
    """The sheet's results on a course's test, less any that stand, and a line on what was read."""
    most = {one.item: one.marks for one in test.items}
    read, line = SheetReader(source, sheet, settings, most).read()
    if unknown := [name for name in read.items if name not in most]:
        raise InputError(
            f"test {test.test!r} has no item {listed(unknown)}; it has {listed(most)}. "
            f"Rename the columns, or choose them with {option('posttest_items')}"
        )
    results, former, repeats = [], standing(read.results), 0
    for student, (shares, total, at) in read.results.items():
        won = zip(read.items, shares, strict=True)
        marks = {name: round(share * most[name], 9) for name, share in won if share is not None}
        if marks:
            total = None
        elif total is None or 0 < len(read.items) < len(most):
            line += f" {shown(student)} was left out, having only a total that is not the test's."
            continue
        else:
            total = round(total * test.marks / (sum(read.maximum_marks) or test.marks), 9)
            if not 0 <= total <= round(test.marks, 9):
                raise InputError(
                    f"{shown(student)} has {total:g}, and the test is out of {test.marks:g}"
                )
        stem = f"result-{digest([test.test, sorted(marks.items()), total, at])}"
        former_id, former_at = former.get(student, ("", None))
        if former_id.startswith(stem):
            repeats += 1
            continue
        # A sheet that gives only the day stands for its end, when play after the test is over too.
        is_that_day = (
            at
            and test.at
            and at.microsecond == time.max.microsecond
            and (timedelta() <= at - test.at < timedelta(days=1))
        )
        results.append(
            ResultStruct(
                # Marks that are put back after a correction are no repeat.
                event_id=f"{stem}-{digest(former_id)}" if former_id else stem,
                student_id=student,
                course=settings.course or DEFAULT_COURSE,
                timestamp=test.at if is_that_day else at or former_at or test.at,
                test=test.test,
                marks=marks,
                total=total,
            )
        )
    return results, line + f" {repeats} of these results stand already." * bool(repeats)


class SheetReader:
    """Reads each student's first sitting."""

    def __init__(
        self,
        source: Source,
        sheet: SheetSettings,
        settings: ReadSettings,
        usual_marks: Mapping[str, float] = MappingProxyType({}),
    ) -> None:
        """`usual_marks` are for items whose maximum neither the sheet nor the settings give."""
        self._table = open_table(source, (*id_headings(settings), *HEADINGS), settings.encoding)
        self.summary = Summary()
        self._sheet = MarkSheet(self._table, sheet, settings, self.summary, "posttest_items")
        for item, maximum in self._sheet.maxima.items():
            self._sheet.maxima[item] = maximum or usual_marks.get(item.name)
        self._out_of = None if self._sheet.items else sum(usual_marks.values())
        producer = self._sheet.producer
        self.summary.sources.append(self._table.name + (f" ({producer})" if producer else ""))
        self._all_items = not sheet.posttest_items

    def read(self) -> tuple[PostTestSheet, str]:
        """The sheet, and the line that says what was read."""
        results = self._results()
        if not results:
            raise self._table.error("no student has any marks")
        marks = tuple(maximum or 1.0 for maximum in self._sheet.maxima.values())
        sheet = PostTestSheet(tuple(item.name for item in self._sheet.items), marks, results)
        sheet = self._with_totals(sheet)
        what = f"{counted(len(marks), 'item')} out of {sum(marks):g}: " if marks else "totals only"
        what += listed(sheet.items, _ITEMS_SHOWN)
        line = self.summary.line(f"the post-test of {counted(len(results), 'student')} ({what})")
        return sheet, line

    def _results(self) -> dict[str, PostTestResult]:
        sheet, results = self._sheet, dict[str, PostTestResult]()
        # In a sheet made by hand, a student's second row is more likely a slip than a sitting.
        sittings = sheet.sittings() if sheet.producer else {}
        for number, cells in sorted(sheet.rows, key=lambda row: sittings.get(row[0], 0)):
            student = cells[sheet.student]
            try:
                shares = tuple(sheet.share(cells, item) for item in sheet.items)
                total = sheet.total(cells, self._out_of)
                result = PostTestResult(shares, total, sheet.taken_at(cells))
                if _was_absent(result):
                    self.summary.set_aside["students with no marks"] += 1
                elif sittings and student in results:
                    self.summary.set_aside["later sittings"] += 1
                elif results.setdefault(check_id(student), result) != result:
                    raise InputError(f"{shown(student)} has other marks on a row above")
            except InputError as error:
                raise self._table.error(error, number) from None
        return results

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
        # Each mark and the total may have been rounded apart, to two places.
        slack = 0.005 * (len(sheet.items) + 1)
        agrees = all(abs(total - marks) < slack for total, marks in pairs)
        if self._all_items and not agrees:
            # A percentage, or a total with an essay's marks, is above the sum and never below.
            below = sum(1 < total < marks - slack for total, marks in pairs)
            if 2 * below > len(pairs) and not self._sheet.producer:
                raise self._table.error(
                    f"most totals are below the sum of {listed(sheet.items, _ITEMS_SHOWN)}, so "
                    f"some of these may be no items; choose with {option('posttest_items')}"
                )
            self.summary.note("The sheet's total is not the sum of its items, so it was not used")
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
