"""Event exports of Open Game Data. Every event is an action; each game has its own details."""

import re
from typing import Any

from learnstream.formats.documents import json_cell
from learnstream.formats.layouts.layout import Layout
from learnstream.formats.statements.fields import measures
from learnstream.formats.summary import SetAside
from learnstream.formats.tables.cells import as_text
from learnstream.formats.tables.table import Cells, Table
from learnstream.schemas.reading import ReadSettings

HEADER = ("session_id", "event_name", "event_data")

_NOTHING = ("", "None", "null", "NULL", "nan", "default")
_TARGETS = ("target", "fqid", "object_id", "event_custom")
_LOCATIONS = ("location", "room_fqid", "scene", "scene_name", "job_name", "level")
_NOT_A_MEASURE = re.compile(r"(^|_)(id|timestamp)$|^(server|client)_time$")


def is_open_game_data(table: Table) -> bool:
    return table.has(*HEADER)


def open_game_data(layout: Layout, _settings: ReadSettings) -> None:
    """Only numbers become values, which leaves out addresses, browsers and typed text."""
    layout.name = "Open Game Data"
    user, session = layout.cell("user_id"), layout.cell("session_id")
    source, data, state = map(layout.cell, ("event_source", "event_data", "game_state"))
    layout.compute(
        "student_id",
        lambda cells: session(cells).removesuffix(".0") if user(cells) in _NOTHING else user(cells),
    )
    layout.take("action", "event_name")
    layout.take("timestamp", "timestamp", "client_time")

    def details(cells: Cells) -> dict[str, object]:
        if source(cells).upper().endswith("GENERATED"):
            raise SetAside("events that a detector generated")
        found = json_cell(state(cells), "game_state") | json_cell(data(cells), "event_data")
        numbers = measures({n: v for n, v in found.items() if not _NOT_A_MEASURE.search(n)})
        places = {"target": _first(found, _TARGETS), "location": _first(found, _LOCATIONS)}
        return {"values": numbers} | {
            name: text for name, text in places.items() if text and name not in layout.mapping
        }

    layout.details = details


def _first(found: dict[str, Any], names: tuple[str, ...]) -> str:
    scalars = (found.get(name) for name in names)
    return next((as_text(value) for value in scalars if isinstance(value, str | int)), "")
