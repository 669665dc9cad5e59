"""`learnstream amend` and its four commands."""

import sys
from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from learnstream.cli.messages import say
from learnstream.cli.operating import DataFolder, chosen_host, operate
from learnstream.cli.options import with_settings
from learnstream.hosts.opening import HostSettings
from learnstream.schemas.canonical import canonical_json
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.errors import InputError, describe
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import Timestamp

if TYPE_CHECKING:
    from learnstream.hosts.host import Host

_Course = Annotated[str | None, typer.Option(help="Default: the one course that this concerns.")]
_DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Print the events that would do it, and change nothing.")
]
_Steps = list[list[EventStruct]]

app = typer.Typer(no_args_is_help=True, help="Correct students' histories. Safe to run again.")


@app.command()
@with_settings
def void(
    context: typer.Context,
    kafka: KafkaSettings,
    redis: RedisSettings,
    student: Annotated[str | None, typer.Option(help="Only this student's events.")] = None,
    item: Annotated[str | None, typer.Option(help="Only answers to this item.")] = None,
    since: Annotated[
        str | None, typer.Option("--from", help="Only from this time, as 2026-01-31T09:30:00Z.")
    ] = None,
    until: Annotated[str | None, typer.Option(help="Only before this time.")] = None,
    course: _Course = None,
    dry_run: _DryRun = False,
    data: DataFolder = None,
) -> None:
    """Take events out of histories: a student's between two times, or everyone's on an item."""
    from learnstream.hosts import amendments
    from learnstream.hosts.finding import find_student

    period = amendments.Period(_time("--from", since), _time("--until", until))
    if not (item or (student and any(period))):
        raise InputError("give --item, or --student with --from and --until")
    if period.since and period.until and period.since >= period.until:
        raise InputError("--from must be before --until")

    async def plan(host: "Host") -> _Steps:
        if student:
            keys = [await find_student(host, student, course)]
        else:
            keys = await amendments.students_with(
                host,
                course,
                f"answers to {item!r}",
                lambda one: amendments.answers(one, item or ""),
            )
        return [await amendments.voids(host, keys, item, period)]

    _amend(chosen_host(context, kafka, redis, data), plan, dry_run)


@app.command()
@with_settings
def regrade(
    context: typer.Context,
    kafka: KafkaSettings,
    redis: RedisSettings,
    table: Annotated[
        Path, typer.Argument(help="`correct`, and any of `item`, `student_id` and `event_id`.")
    ],
    item: Annotated[str | None, typer.Option(help="Only answers to this item.")] = None,
    by: Annotated[
        str | None, typer.Option(help="Also match this column to the answers' value of that name.")
    ] = None,
    pass_mark: Annotated[
        float | None, typer.Option(help="With partial credit, the lowest score that is right.")
    ] = None,
    course: _Course = None,
    dry_run: _DryRun = False,
    data: DataFolder = None,
) -> None:
    """Give the answers that match a table's rows the grades that it holds."""
    from learnstream.formats.sheets.grades import GradeTable
    from learnstream.hosts import amendments

    if pass_mark is not None and not pass_mark > 0:
        raise InputError("--pass-mark must be above 0")
    grades = GradeTable(table, item, by, pass_mark)
    if grades.unmarked:
        say(f"{grades.unmarked} rows have no mark, and change nothing.")

    def matches(event: EventStruct) -> bool:
        return event.type == "response" and grades.grade(event) is not None

    async def plan(host: "Host") -> _Steps:
        keys = await amendments.students_with(host, course, "answers that match the table", matches)
        if unmatched := grades.unmatched:
            say(f"{len(unmatched)} rows match no answer; the first is {unmatched[0]}.")
        return [await amendments.regrades(host, keys, grades.grade)]

    _amend(chosen_host(context, kafka, redis, data), plan, dry_run)


@app.command()
@with_settings
def merge(
    context: typer.Context,
    kafka: KafkaSettings,
    redis: RedisSettings,
    student: Annotated[str, typer.Argument(help="The id that is left with no history.")],
    into: Annotated[str, typer.Argument(help="The id that gets both histories.")],
    course: _Course = None,
    dry_run: _DryRun = False,
    data: DataFolder = None,
) -> None:
    """Join two accounts of one student."""
    from learnstream.hosts import amendments
    from learnstream.hosts.finding import find_student

    if student == into:
        raise InputError("give two different ids")

    async def plan(host: "Host") -> _Steps:
        source = await find_student(host, student, course)
        await find_student(host, into, source[0])
        copies, voids = await amendments.merge(host, source, into)
        if voids and not dry_run:
            await host.adopt(source, into, copies)
        return [copies, voids]

    _amend(chosen_host(context, kafka, redis, data), plan, dry_run)


@app.command()
@with_settings
def rename(
    context: typer.Context,
    kafka: KafkaSettings,
    redis: RedisSettings,
    skill: Annotated[str, typer.Argument(help="The skill's old name.")],
    to: Annotated[str, typer.Argument(help="Its new name, which may be in use already.")],
    course: _Course = None,
    dry_run: _DryRun = False,
    data: DataFolder = None,
) -> None:
    """Count everyone's answers on a skill under another name."""
    from learnstream.hosts import amendments

    if skill == to:
        raise InputError("give two different names")

    async def plan(host: "Host") -> _Steps:
        keys = await amendments.students_with(
            host, course, f"events on {skill!r}", lambda one: amendments.names_skill(one, skill)
        )
        return [await amendments.renames(host, keys, skill, to)]

    _amend(chosen_host(context, kafka, redis, data), plan, dry_run)


def _amend(settings: HostSettings, plan: Callable[["Host"], Awaitable[_Steps]], dry: bool) -> None:
    async def run(host: "Host") -> None:
        steps = await plan(host)
        events = [event for step in steps for event in step]
        if dry:
            sys.stdout.buffer.writelines(canonical_json(event) + b"\n" for event in events)
        elif events:
            for step in steps:
                await host.amend(step)
        kinds = ", ".join(f"{n} {kind}" for kind, n in Counter(one.type for one in events).items())
        students = len({event.student_id for event in events})
        done = f"{'Would add' if dry else 'Added'} {kinds} events for {students} students"
        say(f"{done} in {host.place}." if events else "No event is left to correct.")

    operate(settings, run)


def _time(flag: str, text: str | None) -> datetime | None:
    try:
        return None if text is None else TypeAdapter[datetime](Timestamp).validate_python(text)
    except ValidationError as error:
        raise InputError(f"{flag}: {describe(error)}; write it as 2026-01-31T09:30:00Z") from None
