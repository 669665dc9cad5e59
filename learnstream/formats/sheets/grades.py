"""A table of corrected grades, for `amend regrade`."""

from learnstream.formats.marks import read_mark
from learnstream.formats.sheets.rows import Row, read_rows
from learnstream.formats.sources import Source
from learnstream.schemas.errors import InputError
from learnstream.schemas.event_structs import ResponseStruct

_NAMES = ("item", "student_id", "event_id")


class GradeTable:
    """Each row gives `correct` for the answers that match it.

    A row matches on those of `item`, `student_id` and `event_id` that are columns, and on the
    column `value`, which names one of an answer's `values`, such as the option that was chosen.
    """

    def __init__(
        self,
        source: Source,
        item: str | None = None,
        value: str | None = None,
        pass_mark: float | None = None,
    ) -> None:
        rows = read_rows(source, ["correct", *filter(None, [value])])
        if not rows:
            raise InputError(f"{source} has no rows")
        self._item, self._value = item, value
        self._names = [name for name in _NAMES if rows[0].table.has(name)]
        if not (item or "item" in self._names or {"student_id", "event_id"} <= {*self._names}):
            raise InputError("give --item, or a column `item`, or `student_id` and `event_id`")
        if not (self._names or value):
            raise InputError("the table needs a column `student_id` or `item`, or give --by COLUMN")
        self._grades: dict[tuple[object, ...], bool] = {}
        self._unmatched: dict[tuple[object, ...], str] = {}
        self.unmarked = 0
        for row in rows:
            chosen = _comparable(row.text(value)) if value else None
            key, grade = (*map(row.text, self._names), chosen), _grade(row, pass_mark)
            if grade is None:
                self.unmarked += 1
                continue
            if self._grades.setdefault(key, grade) != grade:
                raise InputError(f"{row.where}: an earlier row gives these answers the other grade")
            self._unmatched.setdefault(key, row.where)

    @property
    def unmatched(self) -> list[str]:
        """Where the rows are that no answer has matched so far."""
        return list(self._unmatched.values())

    def grade(self, answer: ResponseStruct) -> bool | None:
        """None if no row matches."""
        if self._item not in (None, answer.item):
            return None
        chosen = _comparable(answer.values.get(self._value)) if self._value else None
        key = (*(getattr(answer, name) for name in self._names), chosen)
        self._unmatched.pop(key, None)
        return self._grades.get(key)


def _grade(row: Row, pass_mark: float | None) -> bool | None:
    try:
        mark = read_mark(row.text("correct"), row.numbers)
        return mark.is_right(pass_mark) if mark else None
    except InputError as error:
        raise InputError(f"{row.where}: correct: {error}") from None


def _comparable(value: str | float | None) -> str | float | None:
    """A cell holds 3 as text, and an event as the number 3.0 or as text."""
    return f"{value:.15g}" if isinstance(value, float) else value
