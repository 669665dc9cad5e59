"""`learnstream course`."""

import json
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from learnstream.cli.messages import say
from learnstream.cli.operating import DataFolder, chosen_host, given_by, operate
from learnstream.cli.options import with_settings
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.course import CourseChange
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.schemas.reading import RecordSettings
from learnstream.web.settings import TESTS_HELP

app = typer.Typer(no_args_is_help=True, help="Show or change a course, while students play.")


@app.command("show")
@with_settings
def show(
    context: typer.Context,
    kafka: KafkaSettings,
    redis: RedisSettings,
    data: DataFolder = None,
    course: Annotated[str, typer.Option(envvar="LEARNSTREAM_COURSE")] = DEFAULT_COURSE,
) -> None:
    """Print a course as JSON."""
    from learnstream.tutoring.editing import document_of

    contents = operate(chosen_host(context, kafka, redis, data), lambda host: host.read_courses())
    print(json.dumps(document_of(contents.of(course))))
    if others := sorted(contents.courses.keys() - {"", course}):
        say(f"Other courses: {', '.join(map(repr, others))}.")


@app.command("set")
@with_settings
def set_course(
    context: typer.Context,
    reading: RecordSettings,
    kafka: KafkaSettings,
    redis: RedisSettings,
    data: DataFolder = None,
    prerequisites: Annotated[
        list[Path] | None,
        typer.Option(help="A table of skill, requires and perhaps course; repeat for more."),
    ] = None,
    tests: Annotated[list[Path] | None, typer.Option(help=TESTS_HELP)] = None,
    placement: Annotated[bool | None, typer.Option(help="Default: as it is.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")] = False,
) -> None:
    """Replace the parts that are given: of --course, or of each course that the tables name."""
    from learnstream.formats.sheets.course import read_flags
    from learnstream.hosts.sqlite import database
    from learnstream.tutoring.contents import COMMON
    from learnstream.tutoring.curriculum import named

    # A table in the environment is for starts, and would undo every change since.
    items = reading.item_skills if given_by(context, "item_skills") == "COMMANDLINE" else []
    given = dict(read_flags(reading, items, prerequisites, placement, tests).given)
    common = given.pop(COMMON, {})
    if given_by(context, "course") == "COMMANDLINE" or not given:
        course = reading.course or DEFAULT_COURSE
        if not (parts := given.pop(course, common)):
            raise InputError(
                f"nothing is given for course {course!r}; "
                "give --item-skills, --prerequisites or --tests with rows for it, or --placement"
            )
        if given:
            say(f"With --course, the rows for {named(sorted(given))} are left out.")
        given = {course: parts}
    elif for_all := {  # The rows that leave `course` empty, among others that fill it.
        name: rows for name, rows in common.items() if any(x[name] != rows for x in given.values())
    }:
        given[COMMON] = for_all
    where = chosen_host(context, kafka, redis, data)
    with ExitStack() as stack:
        if isinstance(where, Path) and not (where / database.DATABASE).exists():
            say(f"{where} is a new data folder.")
            where = Path(stack.enter_context(TemporaryDirectory())) if dry_run else where
            database.create(where)
        outcomes = operate(where, lambda host: host.set_courses(given, dry_run=dry_run))
    for course, outcome in sorted(outcomes.items()):
        _print(course, outcome)
    if dry_run:
        say("Nothing was changed. To change it, run this again without --dry-run.")


def _print(course: str, outcome: CourseChange) -> None:
    from learnstream.tutoring.curriculum import named

    whose = f"Course {course!r}" if course else "Courses that have nothing of their own"
    print(f"{whose}: {', '.join(outcome.changed) or 'nothing'} to change.")
    for kind in ("added", "removed", "retired", "retagged", "edited"):
        if items := getattr(outcome, kind):
            print(f"  items {kind}: {named(items)}")
    for kind in ("added", "removed"):
        if pairs := getattr(outcome, f"{kind}_prerequisites"):
            rules = [f"{one.skill} requires {one.requires}" for one in pairs]
            print(f"  prerequisites {kind}: {named(rules)}")
    for note in outcome.notes:
        say(note)
