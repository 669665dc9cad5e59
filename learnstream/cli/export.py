"""`learnstream export`."""

import sys
from typing import Annotated

import typer

from learnstream.cli.messages import say
from learnstream.cli.operating import DataFolder, chosen_host, operate
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.errors import InputError


def export(
    context: typer.Context,
    kafka: KafkaSettings,
    redis: RedisSettings,
    student: Annotated[str | None, typer.Option(help="Only this student.")] = None,
    course: Annotated[
        str | None, typer.Option(help="Of --student. Default: the one course that has them.")
    ] = None,
    data: DataFolder = None,
) -> None:
    """Print the journal as JSON Lines, for `replay`, `train`, or `publish` to another host."""
    from learnstream.hosts.finding import find_student
    from learnstream.hosts.host import Host

    if course and student is None:
        raise InputError("--course needs --student")

    async def run(host: Host) -> tuple[int, int]:
        keys = None if student is None else [await find_student(host, student, course)]
        marks = total = 0
        async for lines in host.export(keys, say):
            sys.stdout.buffer.writelines(line + b"\n" for line in lines)
            marks += sum(line.startswith(b'{"type":"mark"') for line in lines)
            total += len(lines)
        sys.stdout.flush()
        return total - marks, marks

    events, marks = operate(chosen_host(context, kafka, redis, data), run)
    say(f"Exported {events} events{f' and {marks} marks' if marks else ''}.")
