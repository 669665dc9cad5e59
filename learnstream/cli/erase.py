"""`learnstream erase`."""

import json
import re
from datetime import UTC, datetime, timedelta, timezone
from typing import Annotated

import typer

from learnstream.cli.messages import say
from learnstream.cli.operating import DataFolder, chosen_host, operate
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.errors import InputError

_FIRST_ZONE = timezone(timedelta(hours=14))


def erase(
    context: typer.Context,
    kafka: KafkaSettings,
    redis: RedisSettings,
    student_id: Annotated[
        str | None, typer.Argument(help="Exactly as it is in the student's events.")
    ] = None,
    course: Annotated[
        list[str] | None,
        typer.Option(
            help="Repeat for several. Default: the one that has them; with --idle-since, all."
        ),
    ] = None,
    group: Annotated[
        str | None, typer.Option(help="In place of an id: everyone who is in this group now.")
    ] = None,
    idle_since: Annotated[
        str | None,
        typer.Option(
            metavar="DATE",
            help="In place of an id: everyone who has had no event since this day, or this time "
            "with a zone.",
        ),
    ] = None,
    by_timestamps: Annotated[
        bool,
        typer.Option(
            "--by-timestamps",
            help="With --idle-since: trust old timestamps on events that arrived since, as after "
            "an import. A child whose clock was reset then looks idle.",
        ),
    ] = False,
    unseen: Annotated[
        bool,
        typer.Option("--unseen", help="Mark an id that has no events yet, to shut late ones out."),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print who would be erased, and erase nobody.")
    ] = False,
    data: DataFolder = None,
) -> None:
    """Remove students' states, events and decisions for good."""
    from learnstream.hosts.finding import group_members, idle_students, students_to_erase
    from learnstream.hosts.host import Host
    from learnstream.journal.retention import Retention

    if [student_id, group, idle_since].count(None) != 2:
        raise InputError("give a student's id or --group or --idle-since, and only one")
    if unseen and (student_id is None or not course):
        raise InputError("--unseen needs a student's id and --course")
    if by_timestamps and idle_since is None:
        raise InputError("--by-timestamps needs --idle-since")
    rule = None if idle_since is None else Retention(_start_of(idle_since), by_timestamps)

    async def find(host: Host) -> list[tuple[str, str]]:
        if student_id is not None:
            return await students_to_erase(host, student_id, course or [], unseen=unseen)
        if rule is None:
            return await group_members(host, group or "", course or [])
        idle, doubtful = await idle_students(host, rule, course or [])
        since = datetime.fromtimestamp(rule.since, UTC).isoformat()
        say(f"{len(idle)} students in {host.place} have had no event since {since}.")
        if doubtful:
            say(
                f"{doubtful} more are kept, since their events have earlier dates but arrived "
                "since. If those were imported, and no clock was wrong, add --by-timestamps."
            )
        return idle

    async def show(host: Host) -> None:
        for name, student in (keys := await find(host)):
            print(json.dumps({"course": name, "student_id": student}))
        say(f"This was a dry run; {len(keys)} students would be erased.")

    async def run(host: Host) -> None:
        try:
            keys = await find(host)
        except InputError as error:
            await host.erase([])  # An earlier run may have been cut short.
            raise InputError(f"{error}. This run erased nobody") from None
        removed = await host.erase(keys, rule)
        if student_id is None and keys:
            await host.erase([])  # An earlier run may have taken others off the list.
        for name in dict.fromkeys(name for name, _ in removed):
            events = [count for key, count in removed.items() if key[0] == name]
            who = f"{len(events)} students" if student_id is None else "the student"
            say(f"Erased {who} from course {name!r} in {host.place}: {sum(events)} events.")
        if spared := len(keys) - len(removed):
            say(f"{spared} students had new events meanwhile, and are kept.")
        if removed:
            after = "that time" if rule else "the erasure"
            say(f"There, only events dated after {after} will be accepted under an erased id.")

    operate(chosen_host(context, kafka, redis, data), show if dry_run else run)


def _start_of(given: str) -> float:
    """A day starts when it does in the first time zone, so that it is whole in every other."""
    try:
        if is_day := re.fullmatch(r"\d{4}-\d\d-\d\d", given):
            moment = datetime.fromisoformat(given)
        elif not (moment := datetime.fromisoformat(given)).tzinfo:
            raise ValueError
    except ValueError:
        raise InputError(
            "--idle-since must be a day such as 2026-01-31, or a time such as 2026-01-31T09:30:00Z"
        ) from None
    if moment > datetime.now(moment.tzinfo):
        raise InputError("--idle-since is in the future, and so would erase everyone")
    return (moment.replace(tzinfo=_FIRST_ZONE) if is_day else moment).timestamp()
