"""Time zones as tables name them."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from learnstream.formats.ids import MICROSECOND
from learnstream.formats.summary import shown
from learnstream.formats.tables.cells import BLANKS
from learnstream.schemas.errors import InputError, option

QUARTER_HOUR = 15 * 60 * 10**6
"""In microseconds. Clocks are changed only at such a mark."""

_US_HOURS = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, **_US_HOURS}
# These have other meanings in China, Cuba and the Gulf.
_AMERICAN_HOURS = {"CST": -6, "AST": -4, "ADT": -3, "AKST": -9, "AKDT": -8, "HST": -10}
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])([01]?\d)(?::?([0-5]\d))?")


class Zones:
    """Each name's zone. `given` stands for no name and, if the user set it, an unclear one."""

    def __init__(self, given: str, *, american: bool) -> None:
        self._given, self.is_utc = ZoneInfo(given), given == "UTC"
        self._hours = _HOURS | (_AMERICAN_HOURS if american and self.is_utc else {})
        self.named = lru_cache(maxsize=256)(self._named)
        self.offsets = lru_cache(maxsize=1 << 17)(self._offsets)

    def written(self, name: str | None, offset: int | None) -> tzinfo | None:
        """The zone within a date, as dateutil asks for it."""
        if offset is not None:
            return timezone(timedelta(seconds=offset))
        return self.named(name) if name else None

    def _named(self, name: str) -> tzinfo:
        if name.casefold() in BLANKS | {"unknown"}:
            return self._given
        if name.upper() in self._hours:
            return timezone(timedelta(hours=self._hours[name.upper()]))
        if found := _OFFSET.fullmatch(name):
            offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
            return timezone(-offset if found[1] == "-" else offset)
        try:
            return ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            if not self.is_utc:
                return self._given
            raise InputError(
                f"the time zone {shown(name)} is not clear; say which it is, as in "
                f"{option('time_zone', 'Asia/Kolkata')}"
            ) from None

    def _offsets(self, name: str, quarter_hour: int) -> tuple[int, int]:
        """Microseconds ahead of UTC at a local time. The two differ in an hour that came twice."""
        local = datetime(1970, 1, 1, tzinfo=self.named(name)) + quarter_hour * timedelta(minutes=15)
        first, second = (
            (local.replace(fold=fold).utcoffset() or timedelta()) // MICROSECOND for fold in (0, 1)
        )
        return first, min(first, second)
