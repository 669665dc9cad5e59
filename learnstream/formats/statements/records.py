"""The members of a JSON document, each in whichever format it has."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from learnstream.formats.statements import caliper, xapi
from learnstream.formats.statements.fields import Fields, part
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


def unwrap(document: Any) -> Iterator[Any]:
    """Each member of a list, a Caliper envelope or a learning record store's export."""
    for outer in document if isinstance(document, list) else [document]:
        if not isinstance(outer, dict) or "student_id" in outer:
            yield outer
        elif caliper.is_envelope(outer):
            yield from outer["data"]
        elif isinstance(outer.get("statements"), list):
            yield from outer["statements"]
        else:
            yield outer["statement"] if part(outer, "statement", "verb") else outer


def read_members(
    document: Any, pass_mark: float | None, entities: caliper.Entities
) -> Iterator[Member]:
    """A member that cannot be used gives its error, and its neighbours are read as usual."""
    members = [(format_of(member), member) for member in unwrap(document)]
    for kind, member in members:
        if kind == CALIPER:
            entities.learn(member)
    for kind, member in members:
        try:
            yield Member(kind, _fields(kind, member, pass_mark, entities))
        except InputError as error:
            yield Member(kind, error)


def _fields(
    kind: str, member: Any, pass_mark: float | None, entities: caliper.Entities
) -> Fields | None:
    if not isinstance(member, dict):
        raise InputError("an event must be a JSON object")
    if kind == XAPI:
        return xapi.statement_fields(member, pass_mark)
    if kind == CALIPER:
        is_event = caliper.is_event(member)
        return caliper.event_fields(member, entities, pass_mark) if is_event else None
    return member
