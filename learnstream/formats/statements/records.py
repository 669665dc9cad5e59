"""The members of JSON documents, each read in whichever format it has."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

from learnstream.formats.rules import Rules
from learnstream.formats.statements import caliper, xapi
from learnstream.formats.statements.context import Context
from learnstream.formats.statements.fields import Fields, moment, part, text_at
from learnstream.formats.statements.xapi_parts import identifier_of
from learnstream.formats.summary import Summary
from learnstream.schemas.errors import InputError

NATIVE, XAPI, CALIPER = "native events", "xAPI", "Caliper"


class Member(NamedTuple):
    """One member of a document. `fields` is None for a Caliper entity, which is no event."""

    format: str
    document: Any
    fields: Fields | InputError | None
    stored: float = math.nan
    """When a record store took it in, which breaks ties."""


def format_of(document: Any) -> str:
    """The format of one member. Anything unknown is native, whose errors name the fields."""
    if isinstance(document, dict) and "student_id" not in document:
        if xapi.is_statement(document):
            return XAPI
        if caliper.is_event(document) or caliper.is_entity(document):
            return CALIPER
    return NATIVE


def student_of(member: Member) -> str | None:
    """Whom a member seems to be about, even if it cannot be used."""
    if isinstance(member.fields, dict):
        return text_at(member.fields, "student_id")
    if member.format == XAPI:
        return identifier_of(member.document.get("actor"))
    people = (part(member.document, "object", "assignee"), part(member.document, "actor"))
    names = (person if isinstance(person, str) else text_at(person, "id") for person in people)
    return next(filter(None, names), None)


def time_of(member: Member) -> float:
    """The Unix time that a statement or a Caliper event states; NaN if it has none to read."""
    name = "timestamp" if member.format == XAPI else "eventTime"
    with suppress(InputError):
        if found := moment(member.document.get(name), name):
            return found.timestamp()
    return math.nan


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


class Members:
    """Reads each of `documents` in the light of all of them: one live record, or a read's files."""

    def __init__(
        self,
        documents: Callable[[], Iterable[Any]],
        rules: Rules,
        summary: Summary,
        *,
        from_files: bool,
    ) -> None:
        context = self._context = Context(rules, Summary(), from_files)
        several = len(list(islice(chain.from_iterable(map(unwrap, documents())), 2))) > 1
        looks: dict[str, Callable[[Any, Context], None]] = {CALIPER: caliper.learn}
        if several:
            looks[XAPI] = xapi.learn
        _look_at(documents(), looks, context)
        if several and (context.voided or context.entities):
            _look_at(documents(), {XAPI: xapi.find_voided, CALIPER: caliper.find_first}, context)
        context.summary = summary

    def read(self, document: Any) -> Iterator[Member]:
        """A member that cannot be used gives its error, and its neighbours are read as usual."""
        if self._context.entities and self._context.from_files:
            # Of several descriptions of one entity, the nearest counts.
            _look_at([document], {CALIPER: caliper.learn}, self._context)
        for member in unwrap(document):
            kind = format_of(member)
            try:
                yield self._read(kind, member)
            except InputError as error:
                yield Member(kind, member, error)

    def has(self, voided_id: str) -> bool:
        """Whether the statement that an xAPI void names is among the documents."""
        return self._context.voided.get(voided_id) is not None

    def _read(self, kind: str, member: Any) -> Member:
        if not isinstance(member, dict):
            raise InputError("an event must be a JSON object")
        context = self._context
        if kind == XAPI:
            fields = context.graded_once(xapi.statement_fields(member, context))
            return Member(kind, member, fields, xapi.stored(member))
        if kind == CALIPER and caliper.is_event(member):
            return Member(kind, member, context.graded_once(caliper.event_fields(member, context)))
        return Member(kind, member, member if kind == NATIVE else None)


def _look_at(
    documents: Iterable[Any], looks: dict[str, Callable[[Any, Context], None]], context: Context
) -> None:
    for document in documents:
        for member in unwrap(document):
            if look := looks.get(format_of(member)):
                # A bad member is reported when it is read.
                with suppress(InputError):
                    look(member, context)
