"""`learnstream erase`."""

from typing import Annotated

import typer

from learnstream.cli.messages import say
from learnstream.cli.operating import DataFolder, chosen_host, operate
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.errors import InputError


def erase(
    context: typer.Context,
    kafka: KafkaSettings,
    redis: RedisSettings,
    student_id: Annotated[
        str | None, typer.Argument(help="Exactly as it is in the student's events.")
    ] = None,
    course: Annotated[
        list[str] | None,
        typer.Option(help="Repeat for several. Default: the one course that has them."),
    ] = None,
    group: Annotated[
        str | None, typer.Option(help="In place of an id: everyone who is in this group now.")
    ] = None,
    unseen: Annotated[
        bool,
        typer.Option("--unseen", help="Mark an id that has no events yet, to shut late ones out."),
    ] = False,
    data: DataFolder = None,
) -> None:
    """Remove a student's state, events and decisions for good."""
    from learnstream.hosts.finding import group_members, students_to_erase
    from learnstream.hosts.host import Host

    if (student_id is None) == (group is None):
        raise InputError("give a student's id or --group, and not both")
    if unseen and (group or not course):
        raise InputError("--unseen needs a student's id and --course")

    async def run(host: Host) -> None:
        try:
            if student_id is not None:
                keys = await students_to_erase(host, student_id, course or [], unseen=unseen)
            else:
                keys = await group_members(host, group or "", course or [])
        except InputError as error:
            await host.erase([])  # An earlier run may have been cut short.
            raise InputError(f"{error}. This run erased nobody") from None
        removed = await host.erase(keys)
        if group:
            await host.erase([])  # An earlier run may have taken others out of the group.
        for name in dict.fromkeys(name for name, _ in keys):
            events = [count for key, count in removed.items() if key[0] == name]
            who = "the student" if group is None else f"{len(events)} students"
            say(f"Erased {who} from course {name!r} in {host.place}: {sum(events)} events.")
        say("There, only events dated after the erasure will be accepted under an erased id.")

    operate(chosen_host(context, kafka, redis, data), run)
