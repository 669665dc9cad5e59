"""What the cells of a log's row mean: its owner, its content, its values and its place."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from learnstream.formats.documents import json_cell
from learnstream.formats.ids import PENDING
from learnstream.formats.layouts.layout import Layout
from learnstream.formats.marks import is_missing, read_mark
from learnstream.formats.statements.fields import Fields
from learnstream.formats.summary import SetAside, Summary, listed, shown
from learnstream.formats.tables.cells import EXACT_WHOLE_NUMBERS, as_word, check_id
from learnstream.formats.tables.dates import Dates
from learnstream.formats.tables.numbers import Numbers
from learnstream.formats.tables.skills import SkillLists
from learnstream.schemas.canonical import as_struct, canonical_json
from learnstream.schemas.errors import InputError, describe, option
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import (
    DEFAULT_COURSE,
    Event,
    Rename,
    Values,
    make_event,
    within_limit,
)
from learnstream.schemas.limits import MAX_EVENT_BYTES, MAX_TEXT_LENGTH
from learnstream.schemas.reading import VALUES_PREFIX, ReadSettings

_OWNER = ("student_id", "course", "group", "school")
_ANSWER = ("item", "skills", "correct", "out_of", "attempt")
_CONTENT = ("type", *_ANSWER, "action", "target", "location")
_FIELDS_OF = {
    kind.model_fields["type"].default: frozenset(kind.model_fields)
    for kind in get_args(Event)
    if kind is not Rename
}
SOMEONE = {"event_id": PENDING, "student_id": PENDING}
"""With these, a row's content can be checked as an event."""
_VALUES: TypeAdapter[dict[str, float | str]] = TypeAdapter(Values)
_LONGEST_ORDER = 40
# No event reaches the limit unless the text of its content or of its values is this long.
_LONG = MAX_EVENT_BYTES // 32


def check_size(event: EventStruct) -> None:
    """Refuse an event whose parts are too large together."""
    within_limit(canonical_json(event))


class RowReader:
    """Reads and checks one table's cells. A `*_fields` list says which cells a method is given."""

    def __init__(self, layout: Layout, settings: ReadSettings, summary: Summary) -> None:
        self._layout, self._settings = layout, settings
        given = layout.getters.keys()
        self.owner_fields = [name for name in _OWNER if name in given]
        # A profile's id depends on its group.
        self.content_fields = [name for name in (*_CONTENT, "group", "school") if name in given]
        columns = sorted(name for name in given if name.startswith(VALUES_PREFIX))
        self.value_fields = [*given & {"values"}, *columns]
        if not self.value_fields and "type" not in given:
            self.content_fields = [name for name in _CONTENT if name in given]
        self._numbers = Numbers(
            lambda: self._cells(*columns, *given & {"correct", "out_of"}), settings.decimal
        )
        self._skills = SkillLists(
            lambda: self._cells("skills"), settings.skill_separator or layout.skill_separator
        )
        self.dates = Dates(
            lambda: self._cells("timestamp"), settings, summary.note, american=layout.american
        )
        self.met_hint = self.met_long = False
        self._top_score: float | None = None
        self._order_origin: int | None = None
        self._value = lru_cache(maxsize=65_536)(self._numbers.value)
        self._verdict = lru_cache(maxsize=1024)(self._judge)
        self._skill_list = lru_cache(maxsize=65_536)(self._skills.read)

    def owner(self, cells: Sequence[str]) -> tuple[str, str, str | None]:
        """The course, student and group."""
        fields = _filled(self.owner_fields, cells)
        if not check_id(fields.get("student_id", "")):
            raise InputError("student_id is empty")
        fields.setdefault("course", self._settings.course or DEFAULT_COURSE)
        event = make_event({"type": "profile", "event_id": PENDING, "values": {}} | fields)
        return event.course, event.student_id, event.group

    def values(self, cells: Sequence[str]) -> dict[str, float | str]:
        found: dict[str, Any] = {}
        for name, text in zip(self.value_fields, cells, strict=True):
            if name == "values":
                found = {n: v for n, v in json_cell(text, name).items() if v is not None}
            elif text and (value := self._value(text)) is not None:
                found[name.removeprefix(VALUES_PREFIX)] = value
        self.met_long |= sum(map(len, [*cells, *found])) > _LONG
        try:
            return _VALUES.validate_python(found)
        except ValidationError as error:
            cause = describe(error)
            raise InputError(f"values{'.' if error.errors()[0]['loc'] else ': '}{cause}") from None

    def content(self, cells: Sequence[str], *, has_values: bool) -> EventStruct:
        """An event with the row's type and own fields. Raises `SetAside` if the row is none."""
        fields = _filled(self.content_fields, cells)
        self.met_long |= sum(map(len, cells)) > _LONG
        if "skills" in fields:
            fields["skills"] = self._skill_list(fields["skills"])
        check_id(fields.get("item", ""))
        verdict = self._verdict(fields.pop("correct", ""), fields.pop("out_of", ""))
        if verdict is not None:
            fields["correct"] = verdict
        kind = fields["type"] = self._type(fields, has_values)
        if kind == "response":
            self._finish_answer(fields)
        elif kind == "action" and "item" in fields:
            fields.setdefault("target", fields["item"])
        elif kind == "profile":
            fields["values"] = {}
        own = {name: fields[name] for name in fields.keys() & _FIELDS_OF[kind]}
        return as_struct(make_event(own | SOMEONE))

    def event_id(self, text: str) -> str:
        if len(text) > MAX_TEXT_LENGTH:
            raise InputError(f"event_id: it has over {MAX_TEXT_LENGTH} characters")
        return check_id(text)

    def order(self, text: str) -> float:
        """NaN for an empty cell."""
        if not text:
            return math.nan
        whole = int(text) if text.isdecimal() and len(text) <= _LONGEST_ORDER else None
        if self._order_origin is None:
            # As floats, 17-digit numbers would tie; their distances from the first do not.
            self._order_origin = whole if whole and whole >= EXACT_WHOLE_NUMBERS // 2 else 0
        if whole is not None:
            return float(whole - self._order_origin)
        if (order := self._numbers.number(text)) is None:
            raise InputError(f"order: {shown(text)} is not a number")
        return order - self._order_origin

    def check_scores(self) -> None:
        """Call after the last row."""
        if self._top_score is not None and self._top_score <= 1 < (self._settings.pass_mark or 0):
            raise self._layout.table.error(
                f"no score is above 1, so {option('pass_mark')} must be at most 1"
            )

    def _cells(self, *names: str) -> Iterator[str]:
        getters, skip = [self._layout.getters[name] for name in names], self._layout.set_aside
        kept = (cells for _, cells in self._layout.table if not (skip and skip(cells)))
        return (get(cells) for cells in kept for get in getters)

    def _type(self, fields: Fields, has_values: bool) -> str:
        if "type" in fields:
            kind = str(fields["type"]).casefold()
            if kind not in _FIELDS_OF:
                raise InputError(
                    f"the type {shown(kind)} is none of {listed(_FIELDS_OF)}; if the column means "
                    f"something else, leave it out with {option('column', {'type': ''})}"
                )
            if kind != "response" or "correct" in fields:
                return kind
        elif "correct" in fields:
            return "response"
        elif "action" in fields:
            return "action"
        elif not fields.keys() & {"item", "target", "location", "attempt"}:
            if has_values and "skills" not in fields:
                return "profile"
            # Without an item column, this could as well be a question that was not answered.
            if "item" in self._layout.getters and not has_values and fields.get("skills"):
                return "resume"
        raise SetAside("rows with no answer and no action")

    def _finish_answer(self, fields: Fields) -> None:
        if "target" in fields:
            fields.setdefault("item", fields["target"])
        if not is_missing(text := fields.pop("attempt", "")):
            attempt = self._numbers.number(text)
            fields["attempt"] = text if attempt is None else attempt
        elif self._layout.leaves_attempts_open or self._settings.number_attempts:
            fields["attempt"] = None

    def _judge(self, text: str, out_of: str) -> bool | None:
        self.met_hint |= as_word(text) == "hint"
        try:
            if (mark := read_mark(text, self._numbers, out_of)) is None:
                return None
        except InputError as error:
            raise InputError(f"correct: {error}") from None
        if mark.points == -1 and (self._settings.minus_one or self._minus_one_is_doubtful):
            return self._minus_one()
        if mark.out_of is None and "out_of" in self._layout.getters:
            raise InputError("out_of is empty")
        if mark.form != "word":
            self._top_score = max(mark.points, self._top_score or 0)
        return mark.is_right(self._settings.pass_mark)

    @cached_property
    def _minus_one_is_doubtful(self) -> bool:
        """Whether -1 is the only negative mark, and a pass mark could not be about it alone."""
        scores = {self._numbers.number(text.lstrip("'")) for text in set(self._cells("correct"))}
        negative = {score for score in scores if score is not None and score < 0}
        return negative == {-1} and (0 in scores or self._settings.pass_mark is None)

    def _minus_one(self) -> bool:
        if self._settings.minus_one == "wrong":
            return False
        if self._settings.minus_one:
            raise SetAside("rows marked -1")
        raise InputError(
            "correct: -1 may be a wrong answer, or no answer at all, such as a lecture; give "
            f"{option('minus_one', 'wrong')} or {option('minus_one', 'no-answer')}"
        )


def _filled(names: Sequence[str], cells: Sequence[str]) -> Fields:
    """The cells that are not empty. A class is named after its school, where one is given."""
    fields: Fields = {name: text for name, text in zip(names, cells, strict=True) if text}
    if (school := fields.pop("school", None)) and "group" in fields:
        fields["group"] = f"{school}|{fields['group']}"
    return fields
