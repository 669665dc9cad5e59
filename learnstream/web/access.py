"""What each token may read and post. Without tokens the grant is None, and allows everything."""

from collections.abc import Sequence

from fastapi import HTTPException

from learnstream.hosts.host import Audience, Host
from learnstream.schemas.events import Event, dump_event
from learnstream.web.tokens import Grant

_PLAYERS_EVENTS = ("response", "action", "profile", "resume")
_TEACHERS_EVENTS = ("resume", "void", "regrade")


def readable(grant: Grant | None, asked: Audience) -> Audience:
    """What was asked for, narrowed to the token's own students; 403 if it names others."""
    if grant is None:
        return asked
    _check_course(grant, asked.course)
    if grant.role == "player":
        if asked.groups is not None or asked.student_id not in (None, grant.student_id):
            raise HTTPException(403, "a player's token is for its own student only")
        return asked._replace(student_id=grant.student_id)
    if grant.role == "teacher":
        if not set(asked.groups or ()) <= set(grant.groups):
            raise HTTPException(403, "group: not one of this token's groups")
        return asked._replace(groups=asked.groups or grant.groups)
    return asked


async def postable(grant: Grant | None, host: Host, events: Sequence[Event]) -> list[Event]:
    """The events as they are to be applied; 403, for them all, if one is beyond the token."""
    if grant is None:
        return list(events)
    for event in events:
        _check_course(grant, event.course)
    if grant.role == "player":
        return await _from_player(grant, host, events)
    if grant.role == "teacher":
        await _check_from_teacher(grant, host, events)
    return list(events)


def _check_course(grant: Grant, course: str) -> None:
    if not grant.opens(course):
        raise HTTPException(403, f"course: this token is for course {grant.course!r}")


def _check_types(grant: Grant, events: Sequence[Event], allowed: tuple[str, ...]) -> None:
    if any(event.type not in allowed for event in events):
        raise HTTPException(403, f"type: a {grant.role}'s token posts only {', '.join(allowed)}")


async def _from_player(grant: Grant, host: Host, events: Sequence[Event]) -> list[Event]:
    """The token decides the group. One that names none leaves the student where they are."""
    _check_types(grant, events, _PLAYERS_EVENTS)
    if any(event.student_id != grant.student_id for event in events):
        raise HTTPException(403, "student_id: a player's token is for its own student only")
    named = {event.group for event in events if event.group}
    own: set[str | None] = set(grant.groups)
    if named and not own:
        student = await host.student((grant.course, events[0].student_id))
        own = {student.state.group if student else None}
    if not named <= own:
        raise HTTPException(403, "group: a player's events can name only the group in its token")
    if grant.groups:
        events = [event.model_copy(update={"group": grant.groups[0]}) for event in events]
        for event in events:
            dump_event(event)  # The group may have taken it over the size limit.
    # Under the id of an earlier attempt, a player's answer would regrade it.
    return [
        event.model_copy(update={"attempt_id": None})
        if event.type == "response" and event.attempt_id
        else event
        for event in events
    ]


async def _check_from_teacher(grant: Grant, host: Host, events: Sequence[Event]) -> None:
    _check_types(grant, events, _TEACHERS_EVENTS)
    for student_id, group in {(event.student_id, event.group) for event in events}:
        student = await host.student((grant.course, student_id))
        if student is None or student.state.group not in grant.groups:
            raise HTTPException(403, "student_id: not a student of this token's groups")
        if group not in (None, student.state.group):
            raise HTTPException(403, "group: a teacher's token cannot move a student")
