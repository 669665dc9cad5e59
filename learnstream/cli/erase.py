"""`learnstream erase`."""

from typing import Annotated

import typer

from learnstream.cli.messages import say
from learnstream.cli.operating import DataFolder, on_kafka, open_store
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import DEFAULT_COURSE, make_event


def erase(
    student_id: Annotated[str, typer.Argument(help="Exactly as it is in the student's events.")],
    kafka: KafkaSettings,
    redis: RedisSettings,
    course: Annotated[
        list[str] | None,
        typer.Option(help="Repeat for several. Default: the one course that has the student."),
    ] = None,
    data: DataFolder = None,
) -> None:
    """Remove a student's state, events and decisions for good."""
    for name in course or [DEFAULT_COURSE]:
        owner = {"student_id": student_id, "course": name}
        make_event({"type": "profile", "event_id": "-", "values": {}, **owner})  # Checks both ids.
    if data:
        from learnstream.runtime.erasure import courses_in
        from learnstream.runtime.sqlite import operations

        courses = course or _only(courses_in(operations.export_events(data), student_id))
        removed = {name: operations.erase(data, name, student_id) for name in courses}
    else:
        from learnstream.runtime.cluster import erase as cluster

        store = open_store(kafka, redis)
        courses = course or _only(on_kafka(kafka, lambda log: cluster.courses_of(log, student_id)))
        removed = on_kafka(kafka, lambda log: cluster.erase(log, store, courses, student_id))
    for name, events in removed.items():
        say(f"Erased the student from course {name!r}: {events} events.")
    say("There, only events dated after the erasure will be accepted under this id.")


def _only(courses: set[str]) -> list[str]:
    # One id may be two children in two courses, and an erasure cannot be undone.
    if len(courses) > 1:
        raise InputError(
            f"this id has events in courses {', '.join(map(repr, sorted(courses)))}; "
            "give --course for each one to erase it from"
        )
    if not courses:
        raise InputError(
            "no course has events of this id, so nothing was erased; check the id. If its events "
            "are still on their way, give --course, which shuts them out"
        )
    return [*courses]
