"""The members of a JSON document, each in whichever format it has."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from learnstream.formats import caliper, xapi
from learnstream.formats.members import Fields, part
from learnstream.schemas.errors import InputError

NATIVE, XAPI, CALIPER = "native events", "xAPI", "Caliper"


class Member(NamedTuple):
    """`fields` is None for a Caliper entity, which is no event."""

    format: str
    fields: Fields | InputError | None


def format_of(document: Any) -> str:
    """The format of one member. Anything unknown is native, whose errors name the fields."""
    if isinstance(document, dict) and "student_id" not in document:
        if xapi.is_statement(document):
            return XAPI
        if caliper.is_event(document) or caliper.is_entity(document):
            return CALIPER
    return NATIVE


def unwrap(document: Any) -> Iterator[tuple[Any, Any]]:
    """Each member of a list, a Caliper envelope or an LRS's result, with what it came in."""
    for outer in document if isinstance(document, list) else [document]:
        if not isinstance(outer, dict) or "student_id" in outer:
            yield outer, document
        elif caliper.is_envelope(outer):
            yield from ((member, outer) for member in outer["data"])
        elif isinstance(outer.get("statements"), list):
            yield from ((member, outer) for member in outer["statements"])
        else:
            yield outer["statement"] if part(outer, "statement", "verb") else outer, document


def read_members(document: Any, pass_mark: float | None) -> Iterator[Member]:
    """A member that cannot be used gives its error, and its neighbours are read as usual."""
    described: dict[int, caliper.Entities] = {}
    for member, context in unwrap(document):
        kind = format_of(member)
        fields: Fields | InputError | None = member
        try:
            if kind == XAPI:
                fields = xapi.statement_fields(member, pass_mark)
            elif kind == NATIVE:
                if not isinstance(member, dict):
                    raise InputError("an event must be a JSON object")
            elif caliper.is_event(member):
                if id(context) not in described:
                    described[id(context)] = caliper.Entities(context)
                fields = caliper.event_fields(member, described[id(context)], pass_mark)
            else:
                fields = None
        except InputError as error:
            fields = error
        yield Member(kind, fields)
