"""`learnstream check`."""

from typing import Annotated

import typer

from learnstream.cli.messages import say
from learnstream.cli.operating import DataFolder, chosen_host, operate
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.schemas.forecasts import Accuracy, Check


def check(
    context: typer.Context,
    kafka: KafkaSettings,
    redis: RedisSettings,
    data: DataFolder = None,
    course: Annotated[str, typer.Option(envvar="LEARNSTREAM_COURSE")] = DEFAULT_COURSE,
    test: Annotated[str | None, typer.Option(help="Only this test.")] = None,
    learn: Annotated[
        bool, typer.Option(envvar="LEARNSTREAM_LEARN", help="As when serving.")
    ] = True,
    json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each.")] = False,
) -> None:
    """Set what was forecast just before each test beside its results."""
    from learnstream.hosts.checking import Checker
    from learnstream.hosts.host import Audience, Host

    async def run(host: Host) -> list[Check]:
        contents, engine = await host.read_courses(), await host.active_engine(learn)
        if test is not None:
            contents.of(course).test(test)
        return await Checker().checks(host, engine, contents, Audience(course))

    found = operate(chosen_host(context, kafka, redis, data), run)
    found = [one for one in found if test in (None, one.test)]
    if not found:
        say(f"Course {course!r} has no results{f' for {test!r}' if test else ''}.")
    for one in found:
        print(one.model_dump_json() if json else _told(one))


def _told(one: Check) -> str:
    lines = _lines(f"Test {one.test!r}", one.overall)
    for group, own in one.groups.items():
        lines += (f"  {line}" for line in _lines(f"Group {group!r}", own))
    return "\n".join(lines + [f"  {note}" for note in one.notes])


def _lines(title: str, own: Accuracy) -> list[str]:
    return [
        f"{title}, {own.students} student{'s' * (own.students != 1)}: "
        f"expected {own.expected_score:.1f}, scored {own.score:.1f}; "
        f"off by {own.error:.1f} on average; {own.coverage:.0%} within their 80% interval.",
        *(
            f"  Item {one.item!r}: expected {one.expected:.0%}, scored {one.actual:.0%}."
            for one in own.surprises
        ),
    ]
