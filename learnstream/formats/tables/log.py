"""A table's rows as the fields of events."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

from learnstream.formats.layouts import assistments, datashop, open_game_data
from learnstream.formats.layouts.layout import Layout, native
from learnstream.formats.marks import VERDICTS, passes
from learnstream.formats.statements.fields import Fields
from learnstream.formats.summary import SetAside, Summary, listed, shown
from learnstream.formats.tables.cells import BLANKS, EXACT_WHOLE_NUMBERS, as_word, check_id
from learnstream.formats.tables.dates import Dates
from learnstream.formats.tables.numbers import Numbers
from learnstream.formats.tables.skills import split_skills
from learnstream.formats.tables.table import Cells, Table
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import Action, Profile, Response, Resume
from learnstream.schemas.reading import COLUMN_FIELDS, VALUES_PREFIX, ReadSettings

HEADER_NAMES = (*COLUMN_FIELDS, *datashop.HEADER, *assistments.HEADER, *open_game_data.HEADER)

_FORMATS = (
    (datashop.is_steps, datashop.steps),
    (datashop.is_transactions, datashop.transactions),
    (assistments.is_assistments, assistments.assistments),
    (open_game_data.is_open_game_data, open_game_data.open_game_data),
)
_FIELDS_OF = {
    kind.model_fields["type"].default: frozenset(kind.model_fields)
    for kind in (Response, Action, Profile, Resume)
}
_UNUSED_SHOWN = 10
_LONGEST_ORDER = 40


class TableLog:
    """One table of events, in whichever layout its header shows."""

    def __init__(
        self, table: Table, mapping: Mapping[str, str], settings: ReadSettings, summary: Summary
    ) -> None:
        self._table, self._pass_mark, self._summary = table, settings.pass_mark, summary
        layout = self._layout = Layout(table, mapping)
        lay_out = next((lay_out for fits, lay_out in _FORMATS if fits(table)), None)
        if lay_out:
            lay_out(layout, settings)
        elif unused := native(layout):
            summary.note(f"Columns not used (see --column): {listed(unused, _UNUSED_SHOWN)}")
        summary.sources.append(f"{table.name} ({layout.name})" if layout.name else table.name)
        self.order_spans_files = layout.order_spans_files

        getters = sorted(layout.getters.items())
        self._plain = [pair for pair in getters if not pair[0].startswith(VALUES_PREFIX)]
        self._values = [
            (name.removeprefix(VALUES_PREFIX), get)
            for name, get in getters
            if name.startswith(VALUES_PREFIX)
        ]
        numeric = [name for name, _ in getters if name.startswith(VALUES_PREFIX)]
        numeric += ["correct"] if "correct" in layout.getters else []
        self._numbers = Numbers(lambda: self._cells(*numeric), settings.decimal)
        self._dates = Dates(
            lambda: self._cells("timestamp"), settings, summary.note, american=layout.american
        )
        self._hinted: dict[str, tuple[str | None, datetime | None, int]] = {}
        self._answered: dict[str, tuple[str | None, tuple[float, float]]] = {}
        self._top_score: float | None = None
        self._order_origin: int | None = None
        self._value = lru_cache(maxsize=65_536)(self._numbers.value)
        self._verdict = lru_cache(maxsize=1024)(self._judge)

    def __iter__(self) -> Iterator[tuple[int, Fields, float | None]]:
        """Each row's number, its fields, and its place in the order if a column gives one."""
        for number, cells in self._table:
            try:
                yield number, *self._read(cells)
            except SetAside as reason:
                self._summary.set_aside[str(reason)] += 1
            except InputError as error:
                named = str(error).startswith(self._table.name)
                raise (error if named else self._table.error(error, number)) from None
        if self._top_score is not None and self._top_score <= 1 < (self._pass_mark or 0):
            raise self._table.error("no score is above 1, so --pass-mark must be at most 1")

    def _cells(self, *names: str) -> Iterator[str]:
        getters = [self._layout.getters[name] for name in names]
        for _, cells in self._table:
            with suppress(SetAside):
                yield from [get(cells) for get in getters]

    def _read(self, cells: Cells) -> tuple[Fields, float | None]:
        fields: dict[str, Any] = {name: text for name, get in self._plain if (text := get(cells))}
        if self._layout.details:
            fields = self._layout.details(cells) | fields
        for name, get in self._values:
            if (text := get(cells)) and (value := self._value(text)) is not None:
                fields.setdefault("values", {})[name] = value
        if "skills" in fields:
            fields["skills"] = split_skills(fields["skills"])
        if "student_id" not in fields:
            raise InputError("student_id is empty")
        if fields["student_id"].casefold() in ("total", "totals") and not (
            fields.keys() & {"item", "skills", "action", "timestamp"}
        ):
            raise SetAside("rows of totals")
        for name in ("student_id", "event_id", "item"):
            check_id(fields.get(name, ""))
        outcome = fields.pop("correct", "")
        if (verdict := self._verdict(outcome)) is not None:
            fields["correct"] = verdict
        kind = fields["type"] = self._type(fields)
        order = self._place(fields)
        if kind == "response":
            self._finish_answer(fields)
            hint, stated = outcome.casefold() == "hint", "attempt" in self._layout.getters
            if not stated or not self._layout.name:
                self._follow_hints(fields, hint)
            if not stated or self._layout.counts_attempts:
                self._check_oldest_first(fields, order, hint or fields.get("attempt", 1) != 1)
        elif kind == "action" and "item" in fields:
            fields.setdefault("target", fields["item"])
        for name in fields.keys() - _FIELDS_OF[kind]:
            del fields[name]
        return fields, order

    def _type(self, fields: Fields) -> str:
        if "type" in fields:
            kind = str(fields["type"]).casefold()
            if kind not in _FIELDS_OF:
                raise InputError(
                    f"the type {shown(kind)} is none of {listed(_FIELDS_OF)}; if the column means "
                    "something else, leave it out with --column type="
                )
            if kind != "response" or "correct" in fields:
                return kind
        elif "correct" in fields:
            return "response"
        elif "action" in fields:
            return "action"
        elif not fields.keys() & {"item", "target", "location", "attempt"}:
            if "values" in fields and "skills" not in fields:
                return "profile"
            # Without an item column, this could as well be a question that was not answered.
            resumes = "item" in self._layout.getters and "values" not in fields
            if resumes and fields.get("skills"):
                return "resume"
        raise SetAside("rows with no answer and no action")

    def _place(self, fields: Fields) -> float | None:
        text = fields.pop("order", None)
        order = self._order(text) if text else None
        if text := fields.pop("timestamp", None):
            moment = self._dates.read(text, fields.get("time_zone", ""))
            if isinstance(moment, datetime):
                fields["timestamp"] = moment
            elif order is None:
                order = moment
        return order

    def _order(self, text: str) -> float:
        whole = int(text) if text.isdecimal() and len(text) <= _LONGEST_ORDER else None
        if self._order_origin is None:
            # As floats, 17-digit numbers would tie; their distances from the first do not.
            self._order_origin = whole if whole and whole >= EXACT_WHOLE_NUMBERS // 2 else 0
        if whole is not None:
            return float(whole - self._order_origin)
        if (order := self._numbers.number(text)) is None:
            raise InputError(f"order: {shown(text)} is not a number")
        return order - self._order_origin

    def _finish_answer(self, fields: Fields) -> None:
        if "target" in fields:
            fields.setdefault("item", fields["target"])
        if (text := fields.pop("attempt", "")).casefold() not in BLANKS:
            attempt = self._numbers.number(text)
            fields["attempt"] = text if attempt is None else attempt

    def _follow_hints(self, fields: Fields, hint: bool) -> None:
        """What directly follows a hint on the same item is a later attempt, until it is right."""
        student, moment = fields["student_id"], fields.get("timestamp")
        item, since, attempts = self._hinted.pop(student, (None, None, 0))
        follows = (
            attempts and item == fields.get("item") and not (since and moment and moment < since)
        )
        if follows and fields.get("attempt", 1) == 1:
            fields["attempt"] = attempts + 1
        if "item" in fields and (hint or (follows and not fields["correct"])):
            self._hinted[student] = (fields["item"], moment, fields.get("attempt", 1))

    def _check_oldest_first(self, fields: Fields, order: float | None, matters: bool) -> None:
        """Attempts are counted down the file, so a retry above its hint would pass for a first."""
        item, moment = fields.get("item"), fields.get("timestamp")
        if item is None or (moment is None and order is None):
            return
        place = (moment.timestamp() if moment else 0.0, order or 0.0)
        item_above, place_above = self._answered.get(fields["student_id"], (None, place))
        if matters and item == item_above and place < place_above:
            raise InputError(
                "this attempt or hint is earlier than the one above it, and the table does not "
                "number attempts; sort the rows oldest first"
            )
        self._answered[fields["student_id"]] = (item, place)

    def _judge(self, text: str) -> bool | None:
        word = as_word(text)
        if word in VERDICTS or word in BLANKS:
            return VERDICTS.get(word)
        score = self._numbers.number(text)
        if score is None:
            raise InputError(f"correct: {shown(text)} is neither a score nor a word such as true")
        if text.endswith("%") and (self._pass_mark or 0) > 1:
            score *= 100
        self._top_score = max(score, self._top_score or 0)
        return passes(score, self._pass_mark)
