"""A simulated class as the tables that `train` reads."""

import csv
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

from learnstream.schemas.events import DEFAULT_COURSE, Event
from learnstream.simulation.classroom import SimulatedClass
from learnstream.whole_files import write_whole


class SampleFiles(NamedTuple):
    """For `learnstream train EVENTS --profile PROFILE --posttest POSTTEST`."""

    events: Path
    profile: Path
    posttest: Path


def write_class(simulated: SimulatedClass, folder: Path) -> SampleFiles:
    """Write `events.csv`, `profile.csv` and `posttest.csv`, in place of any that are there."""
    files = SampleFiles(*(folder / f"{name}.csv" for name in SampleFiles._fields))
    events, sheet, _ = simulated
    folder.mkdir(parents=True, exist_ok=True)
    _write(files.events, [_row(event) for event in events if event.type != "profile"])
    profiles = [event for event in events if event.type == "profile"]
    _write(files.profile, [{"student_id": one.student_id, **one.values} for one in profiles])
    marks = [
        {"student_id": student_id, **dict(zip(sheet.items, result.shares, strict=True))}
        for student_id, result in sheet.results.items()
    ]
    _write(files.posttest, marks)
    return files


def _row(event: Event) -> dict[str, Any]:
    row = event.model_dump(mode="json", exclude={"type", "attempt"}, exclude_none=True)
    if event.course == DEFAULT_COURSE:
        del row["course"]
    if event.type == "response":
        row |= {"skills": "~~".join(event.skills), "correct": int(event.correct)}
    values = row.pop("values", {})
    return row | {f"values.{name}": value for name, value in values.items()}


def _write(path: Path, rows: list[dict[str, Any]]) -> None:
    text = StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    write_whole(path, text.getvalue().encode())


def _cell(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value
