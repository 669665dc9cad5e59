"""A table of corrected grades, for `amend regrade`."""

from pydantic import TypeAdapter, ValidationError

from learnstream.formats.sheets.rows import Row, read_rows
from learnstream.formats.sources import Source
from learnstream.formats.summary import shown
from learnstream.schemas.errors import InputError
from learnstream.schemas.event_structs import ResponseStruct

_NAMES = ("item", "student_id", "event_id")
_TRUTH = TypeAdapter(bool)


class GradeTable:
    """Each row gives `correct` for the answers that match it.

    A row matches on those of `item`, `student_id` and `event_id` that are columns, and on the
    column `value`, which names one of an answer's `values`, such as the option that was chosen.
    """

    def __init__(self, source: Source, item: str | None = None, value: str | None = None) -> None:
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
        for row in rows:
            chosen = _comparable(row.text(value)) if value else None
            key, grade = (*map(row.text, self._names), chosen), _grade(row)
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


def _grade(row: Row) -> bool:
    try:
        return _TRUTH.validate_python(row.text("correct"))
    except ValidationError:
        cell = shown(row.text("correct"))
        raise InputError(f"{row.where}: correct: {cell} is not 1, 0, true or false") from None


def _comparable(value: str | float | None) -> str | float | None:
    """A cell holds 3 as text, and an event as the number 3.0 or as text."""
    return f"{value:.15g}" if isinstance(value, float) else value
