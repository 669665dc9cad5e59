"""Dates as people write them. What one cell leaves open, the rest of its column settles."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from functools import cached_property, lru_cache
from itertools import repeat
from operator import floordiv, sub

from dateutil import parser

from learnstream.formats.ids import EPOCH, MICROSECOND, NO_TIME, microseconds
from learnstream.formats.summary import shown
from learnstream.formats.tables.cells import BLANKS
from learnstream.formats.tables.numbers import Numbers
from learnstream.formats.tables.zones import QUARTER_HOUR, Zones
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.limits import EARLIEST_YEAR, LATEST_YEAR
from learnstream.schemas.reading import DateOrder, ReadSettings

_ISO = re.compile(r"\d{4}-\d\d-\d\d([Tt ](?!\d\d\.)|$)|\d{8}T")
_IN_FIGURES = re.compile(r"(\d{1,4})([./-]) ?(\d\d?)\2 ?(\d{1,4})\.?(?:[,T_ ]+(.*))?")
_MONTH_NAME = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
# dateutil reads GMT+1 as an hour behind, and browsers add the zone's name in brackets.
_ZONE_DRESSING = re.compile(r"(GMT|UTC)(?=[+-])|\(.*\)$")

_LOCAL_EPOCH = EPOCH.replace(tzinfo=None)
_TOO_LATE = microseconds(datetime(LATEST_YEAR + 1, 1, 1, tzinfo=UTC))
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
# Numbers are taken for dates only from 1990 to 2100.
_UNIX_SECONDS = (631_152_000, 4_102_444_800)
_SPREADSHEET_DAYS = (32_874, 73_051)
_PACKED = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


class Twice(int):
    """The first of two moments that the clocks showed alike, on the night that they went back."""

    second: int


class Dates:
    """Reads one column. `cells` gives all of it, and is called only where a cell is ambiguous."""

    def __init__(
        self,
        cells: Callable[[], Iterable[str]],
        settings: ReadSettings,
        note: Callable[[str], None],
        *,
        american: bool = False,
    ) -> None:
        self._cells, self._note, self._american = cells, note, american
        self._order, self._repeated_hour = settings.date_order, settings.repeated_hour
        self._zones = Zones(settings.time_zone, american=american)
        self._numbers = Numbers(cells, settings.decimal)
        self._clock = lru_cache(maxsize=100_000)(self._read_clock)
        self.has_clock = self.only_count = self.met_repeated_hour = False

    def read(self, text: str) -> datetime | float | None:
        """The moment; or the number, in a column that only counts; or None for a blank."""
        moment = self._parse(text)
        if isinstance(moment, datetime) and moment.tzinfo is None:
            return moment.replace(tzinfo=self._zones.named(""))
        return moment

    def of_a_test(self, text: str, column: str) -> datetime | None:
        """A test dated without a time usually follows that day's play, so that is the day's end."""
        moment = self.read(text)
        if isinstance(moment, float) or (
            moment and not EARLIEST_YEAR <= moment.year <= LATEST_YEAR
        ):
            raise InputError(f"{column}: {shown(text)} is not a date")
        if moment and moment.time() == time.min and ":" not in text:
            moment = datetime.combine(moment, time.max, moment.tzinfo)
        return moment and moment.astimezone(UTC)

    def microseconds(self, text: str, zone_name: str) -> int | float:
        """The same as microseconds since 1970, with `NO_TIME` for a blank."""
        moment = self._parse(text)
        if not isinstance(moment, datetime):
            return NO_TIME if moment is None else moment
        if not self.has_clock:
            self.has_clock = moment.time() != time.min
        if moment.tzinfo:
            found = (moment - EPOCH) // MICROSECOND
        else:
            local = (moment - _LOCAL_EPOCH) // MICROSECOND
            first, second = self._zones.offsets(zone_name, local // QUARTER_HOUR)
            found = local - (second if self._repeated_hour == "second" else first)
            if first != second and not self._repeated_hour:
                found, self.met_repeated_hour = Twice(found), True
                found.second = local - second
        if not 0 <= found < _TOO_LATE:
            raise InputError(f"timestamp: the year must be from {EARLIEST_YEAR} to {LATEST_YEAR}")
        return found

    def all_iso(self, texts: list[str]) -> list[int] | None:
        """What `microseconds` would give, at less cost, if all are ISO times needing no zone."""
        if not (self.has_clock and texts and all(map(_ISO.match, texts))):
            return None
        try:
            moments = list(map(datetime.fromisoformat, texts))
            epoch = _LOCAL_EPOCH if self._zones.is_utc and not moments[0].tzinfo else EPOCH
            found = list(map(floordiv, map(sub, moments, repeat(epoch)), repeat(MICROSECOND)))
        except (ValueError, TypeError):
            return None
        return found if min(found) >= 0 and max(found) < _TOO_LATE else None

    def _parse(self, text: str) -> datetime | float | None:
        if _ISO.match(text):
            try:
                return datetime.fromisoformat(text)
            except ValueError:
                pass
        try:
            return self._parse_other(text)
        except InputError:
            raise
        except (ValueError, OverflowError):
            raise InputError(f"{shown(text)} is not a date such as 2026-01-31 09:30:00") from None

    def _parse_other(self, text: str) -> datetime | float | None:
        if _ISO.match(text) and text != text.upper():
            with suppress(ValueError):
                return datetime.fromisoformat(text.upper())
        if figures := _IN_FIGURES.fullmatch(text):
            return self._from_figures(figures)
        if text.casefold() in BLANKS:
            return None
        number = self._numbers.number(text)
        return self._from_words(text) if number is None else self._number_reader(number)

    def _from_figures(self, figures: re.Match[str]) -> datetime:
        if len(figures[1]) == 4 or self._order == "year-first":
            year, month, day = figures[1], int(figures[3]), int(figures[4])
        else:
            month, day, year = int(figures[1]), int(figures[3]), figures[4]
            if len(year) == 2 and not self._order and self._year_may_come_first:
                raise InputError(
                    f"in {shown(figures[0])} the year may come first or last; "
                    f"give {option('date_order', 'year-first')}, day-first or month-first"
                )
            if month != day and self._day_comes_first(figures):
                month, day = day, month
        century = 0 if len(year) != 2 else 1900 if year >= "70" else 2000
        date = datetime(century + int(year), month, day)
        return datetime.combine(date, self._clock(figures[5] or "0:00"))

    @cached_property
    def _year_may_come_first(self) -> bool:
        """Whether 26-01-31 may be in 2026: it has dashes, or its end varies more than its start."""
        starts, ends, dashed = set(), set(), False
        for text in self._cells():
            if (figures := _IN_FIGURES.fullmatch(text)) and len(figures[1]) < 4:
                if len(figures[1]) != 2 or int(figures[3]) > 12 or int(figures[4]) > 31:
                    return False
                starts.add(figures[1])
                ends.add(figures[4])
                dashed = figures[2] == "-"
        return dashed or len(ends) > len(starts)

    def _day_comes_first(self, figures: re.Match[str]) -> bool:
        self._order = self._order or self._order_in_use(figures)
        if int(figures[3 if self._order == "day-first" else 1]) > 12:
            raise InputError(
                f"{shown(figures[0])} is not a {self._order} date, "
                f"as {option('date_order')} or others say"
            )
        return self._order == "day-first"

    def _order_in_use(self, example: re.Match[str]) -> DateOrder:
        days = set()
        for text in self._cells():
            if (figures := _IN_FIGURES.fullmatch(text)) and len(figures[1]) < 4:
                if max(int(figures[1]), int(figures[3])) > 12:
                    return "day-first" if int(figures[1]) > 12 else "month-first"
                days.add(figures.group(1, 3, 4))
        if example[2] == ".":
            return "day-first"
        # With one day only, the choice moves no event against another.
        if self._american and len(days) == 1:
            self._note(
                f"{shown(example[0])} is ambiguous; read month first (see {option('date_order')})"
            )
            return "month-first"
        raise InputError(
            f"in {shown(example[0])} the day or the month may come first; "
            f"give {option('date_order', 'day-first')} or {option('date_order', 'month-first')}"
        )

    @cached_property
    def _number_reader(self) -> Callable[[float], datetime | float]:
        low, high, blanks_only = float("inf"), float("-inf"), True
        for text in self._cells():
            if (number := self._numbers.number(text)) is not None:
                low, high = min(low, number), max(high, number)
            elif text.casefold() not in BLANKS:
                blanks_only = False
        if _is_packed(low) and _is_packed(high):
            return _unpacked
        if _SPREADSHEET_DAYS[0] <= low and high < _SPREADSHEET_DAYS[1]:
            self._note("Times that are numbers were read as spreadsheet dates")
            return lambda days: _SPREADSHEET_EPOCH + timedelta(seconds=round(days * 86_400, 2))
        for per_second in (1, 10**3, 10**6, 10**9):
            if _UNIX_SECONDS[0] <= high / per_second < _UNIX_SECONDS[1]:
                return lambda ticks: _from_unix(ticks / per_second)
        if not blanks_only:
            raise ValueError
        self._note("The timestamps are numbers but not dates, so they gave only the order")
        self.only_count = True
        return float

    def _loosely(self, text: str, default: datetime) -> datetime:
        bare = _ZONE_DRESSING.sub("", text)
        return parser.parse(bare, default=default, tzinfos=self._zones.written)

    def _read_clock(self, text: str) -> time:
        text = re.sub(r"^(\d\d?)\.(\d\d)(?:\.(\d\d))?\b", lambda t: t[0].replace(".", ":"), text)
        try:
            return time.fromisoformat(text if text[1:2] != ":" else f"0{text}")
        except ValueError:
            return self._loosely(f"2000-01-01 {text}", _SPREADSHEET_EPOCH).timetz()

    def _from_words(self, text: str) -> datetime:
        # dateutil fills in what is missing, so read it against two defaults that share nothing.
        moment = self._loosely(text, datetime(2000, 1, 1))
        if not _MONTH_NAME.search(text) or moment != self._loosely(text, datetime(2004, 3, 2)):
            raise ValueError
        return moment


def _from_unix(seconds: float) -> datetime:
    if seconds < _UNIX_SECONDS[0]:
        raise InputError(
            "the timestamp is too small for a Unix time like the others; "
            f"if the column only counts, give it as {option('column', {'order': 'COLUMN'})}"
        )
    return EPOCH + timedelta(seconds=seconds)


def _unpacked(number: float) -> datetime:
    digits = f"{number:.0f}"
    if len(digits) not in _PACKED or not "1990" <= digits[:4] < "2100":
        raise ValueError
    return datetime.strptime(digits, _PACKED[len(digits)])


def _is_packed(number: float) -> bool:
    try:
        return bool(_unpacked(number))
    except ValueError:
        return False
