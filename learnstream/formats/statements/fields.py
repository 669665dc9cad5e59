"""Helpers that take an event's fields out of foreign JSON, whose shape nobody has checked."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from learnstream.schemas import limits
from learnstream.schemas.errors import InputError

Fields = dict[str, Any]
"""The fields of a native event, not yet validated, and perhaps without an id."""

# Pydantic rounds one duration in several differently, which would change stored ids and digests.
_AMOUNT = r"(?:(\d{1,12}(?:[.,]\d{1,12})?)%s)?"
_DURATION = re.compile(f"P{_AMOUNT}{_AMOUNT}(?:T{_AMOUNT}{_AMOUNT}{_AMOUNT})?" % tuple("WDHMS"))
_SECONDS_IN = (604_800, 86_400, 3_600, 60, 1)
_ISO_DATE = re.compile(r"[-+]?\d{4,6}-?W?\d\d")


class MalformedError(InputError):
    """What breaks the format's own rules, rather than our limits."""


def part(document: Any, *path: str) -> Any:
    """What stands at a path of keys, or None."""
    for name in path:
        if not isinstance(document, dict):
            return None
        document = document.get(name)
    return document


def text_at(document: Any, *path: str) -> str | None:
    found = part(document, *path)
    return found if isinstance(found, str) and found else None


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) <= limits.MAX_MAGNITUDE


def measures(candidates: Mapping[str, Any]) -> dict[str, float]:
    """Those that an event can carry as numbers."""
    usable = (
        (name, float(value))
        for name, value in sorted(candidates.items())
        if is_number(value) and 0 < len(name) <= limits.MAX_TEXT_LENGTH
    )
    return dict(islice(usable, limits.MAX_VALUES_PER_EVENT))


def last_part(iri: str) -> str:
    """`answered`, of http://adlnet.gov/expapi/verbs/answered."""
    return iri.rstrip("/").replace("#", "/").rpartition("/")[2] or iri


def seconds(duration: object) -> float | None:
    """An ISO 8601 duration; None for one in months or years, which has no fixed length."""
    found = _DURATION.fullmatch(duration) if isinstance(duration, str) else None
    if found is None:
        return None
    amounts = (float(amount.replace(",", ".")) for amount in found.groups("0"))
    return sum(amount * unit for amount, unit in zip(amounts, _SECONDS_IN, strict=True))


def moment(value: object, name: str) -> datetime | None:
    """An ISO 8601 time, in UTC where it has no offset."""
    if value is None:
        return None
    try:
        found = datetime.fromisoformat(value.upper() if isinstance(value, str) else "")
    except ValueError:
        # ISO 8601 has times that Python has not, such as a leap second or the year 0.
        kind = InputError if _ISO_DATE.match(str(value)) else MalformedError
        raise kind(f"{name}: must be an ISO 8601 time, like 2026-01-31T09:30:00Z") from None
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def filled(**fields: Any) -> Fields:
    return {name: value for name, value in fields.items() if value is not None}
