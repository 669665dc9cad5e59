"""How every command reads files, and says what it read."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from learnstream.cli.messages import say
from learnstream.schemas.posttest import PostTestSheet
from learnstream.schemas.reading import ReadSettings, SheetSettings

if TYPE_CHECKING:
    from learnstream.formats.read import Reading

LOGS_HELP = "Logs: tables, JSON Lines, xAPI or Caliper, gzipped or not."
LogFiles = Annotated[list[Path], typer.Argument(help=LOGS_HELP)]
ProfileFile = Annotated[
    Path | None, typer.Option(help="A table of student_id and pre-test or survey answers.")
]
PostTestFile = Annotated[
    Path | None, typer.Option(help="A table of student_id and one column for each item.")
]


def reading_of(
    files: list[Path], reading: ReadSettings, profile: Path | None = None, *, sending: bool = False
) -> "Reading":
    """Check the files whole, and say what they hold. `sending` is for `publish`."""
    from learnstream.formats.read import read_events

    events = read_events(files, reading, profile)
    say(str(events.summary))
    if sending and events.summary.numbered:
        say(
            f"{events.summary.numbered:,} rows have no event_id and no timestamp, so their ids "
            "come from the whole table and the row number. Sending this table again changes "
            "nothing, but every row of a longer or edited one would count anew."
        )
    return events


def play_and_posttest(
    files: list[Path],
    reading: ReadSettings,
    profile: Path | None,
    posttest: Path | None,
    sheet_settings: SheetSettings,
) -> tuple["Reading", PostTestSheet | None]:
    """All that training reads. A post-test that shares no student with the logs is an error."""
    from learnstream.formats.sheets.posttest import SheetReader, match_students

    if posttest is None:
        return reading_of(files, reading, profile), None
    sheet, summary = SheetReader(posttest, sheet_settings, reading).read()
    events = reading_of(files, reading, profile)
    say(summary)
    play = (one for one in events.structs() if one.type not in ("profile", "enrol", "result"))
    played = dict.fromkeys(one.student_id for one in play)
    say(match_students(sheet, played))
    return events, sheet
