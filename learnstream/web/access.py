"""What each token may read and post. Without tokens the grant is None, and allows everything."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from fastapi import HTTPException

from learnstream.engine.state import StudentState
from learnstream.hosts.host import Audience
from learnstream.schemas.events import Event, dump_event
from learnstream.schemas.identity import StudentKey
from learnstream.web.routes.context import Gateway
from learnstream.web.tokens import Grant

_PLAYERS_EVENTS = ("response", "action", "profile", "resume")
_TEACHERS_EVENTS = ("resume", "void", "regrade", "result")


def readable(grant: Grant | None, asked: Audience) -> Audience:
    """What was asked for, narrowed to the token's own students; 403 if it names others."""
    if grant is None:
        return asked
    _check_course(grant, asked.course)
    if grant.role == "player":
        if asked.groups is not None or asked.student_id not in (None, grant.holder):
            raise HTTPException(403, "a player's token is for its own student only")
        return asked._replace(student_id=grant.holder)
    if grant.role == "teacher":
        if not set(asked.groups or ()) <= set(grant.groups):
            raise HTTPException(403, "group: not one of this token's groups")
        return asked._replace(groups=asked.groups or grant.groups)
    return asked


async def postable(grant: Grant | None, gateway: Gateway, events: Sequence[Event]) -> list[Event]:
    """The events as they are to be applied; 403, for them all, if one is beyond the token."""
    if grant is None:
        return list(events)
    for event in events:
        _check_course(grant, event.course)
    if grant.role == "player":
        _check_types(grant, events, _PLAYERS_EVENTS)
        if any(event.student_id != grant.holder for event in events):
            raise HTTPException(403, "student_id: a player's token is for its own student only")
    elif grant.role == "teacher":
        await _check_from_teacher(grant, gateway, events)
    return [_under(grant, event) for event in events]


def _under(grant: Grant, event: Event) -> Event:
    """The event with what the token decides, whatever its sender said."""
    decided: dict[str, Any] = {}
    if grant.role == "player":
        # Not a refusal, since an answer may have waited on a tablet while its student was moved.
        decided["group"] = grant.groups[0] if grant.groups else None
        if event.type == "response":
            decided["attempt_id"] = None  # Under an earlier attempt's id, it would regrade that.
    if "made_by" in vars(event):
        # A merge copies a player's events to another id, which must not keep the first.
        holder = None if grant.role == "player" else grant.holder or f"token {grant.link_id}"
        decided["made_by"] = f"{grant.role} {holder}" if holder else grant.role
        decided["made_at"] = datetime.now(UTC)
    if any(getattr(event, name) != value for name, value in decided.items()):
        event = event.model_copy(update=decided)
        dump_event(event)  # It may now be over the size limit.
    return event


def _check_course(grant: Grant, course: str) -> None:
    if not grant.opens(course):
        raise HTTPException(403, f"course: this token is for {', '.join(map(repr, grant.courses))}")


def _check_types(grant: Grant, events: Sequence[Event], allowed: tuple[str, ...]) -> None:
    if any(event.type not in allowed for event in events):
        raise HTTPException(403, f"type: a {grant.role}'s token posts only {', '.join(allowed)}")


async def _check_from_teacher(grant: Grant, gateway: Gateway, events: Sequence[Event]) -> None:
    _check_types(grant, events, _TEACHERS_EVENTS)
    by_student: dict[StudentKey, list[Event]] = {}
    for event in events:
        by_student.setdefault((event.course, event.student_id), []).append(event)
    for key, own in by_student.items():
        student = await gateway.host.student(key)
        state = student.state if student else StudentState()
        placed = None if state.group else await gateway.roster.place(gateway.host, key)
        if (placed.group if placed else state.group) not in grant.groups:
            raise HTTPException(403, "student_id: not a student of this token's groups")
        targets = {event.target for event in own if event.type == "void"}
        history = await gateway.host.history(key) if targets and state.enrolled else []
        if any(event.group not in (None, state.group) for event in own) or any(
            event.type == "enrol" and event.event_id in targets for event, _ in history
        ):
            raise HTTPException(403, "group: a teacher's token cannot move a student")
