"""Event exports of Open Game Data. Every event is an action; each game has its own details."""

import ast
import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from learnstream.formats.documents import json_cell
from learnstream.formats.layouts.layout import Layout
from learnstream.formats.statements.fields import measures
from learnstream.formats.tables.cells import as_text
from learnstream.formats.tables.table import BLOCK_ROWS
from learnstream.schemas.errors import InputError

HEADINGS = ("session_id", "event_name", "event_data")

_NOTHING = ("", "None", "null", "NULL", "nan", "default")
_TARGETS = ("target", "fqid", "object_id", "event_custom")
_LOCATIONS = ("location", "room_fqid", "scene", "scene_name", "job_name", "level")
_NOT_A_MEASURE = re.compile(r"(^|_)(id|timestamp)$|^(server|client)_time$")
# Python's parser needs some hundred bytes for each character.
_LONGEST_LITERAL = 512 * 1024


def fits(layout: Layout) -> bool:
    return layout.table.has(*HEADINGS)


def lay_out(layout: Layout) -> None:
    """Only numbers become values, which leaves out addresses, browsers and typed text."""
    layout.name = "Open Game Data"
    layout.summary.why_no_answers["Open Game Data does not mark any event as one"] = None
    user, session = layout.cell("user_id"), layout.cell("session_id")
    source, data, state = map(layout.cell, ("event_source", "event_data", "game_state"))
    index = layout.cell("index", "event_sequence_index")
    layout.set_aside = lambda cells: (
        "events that a detector generated" if source(cells).upper().endswith("GENERATED") else ""
    )
    layout.compute(
        "student_id",
        lambda cells: session(cells).removesuffix(".0") if user(cells) in _NOTHING else user(cells),
    )
    layout.take("action", "event_name")
    layout.take("timestamp", "timestamp", "client_time")
    if "timestamp" in layout.getters:
        # It starts again in every session, so it only breaks ties.
        layout.compute("order", lambda cells: "" if index(cells) in _NOTHING else index(cells))
    details = lru_cache(maxsize=BLOCK_ROWS)(_details)
    layout.compute("values", lambda cells: details(state(cells), data(cells))[0])
    layout.compute("target", lambda cells: details(state(cells), data(cells))[1])
    layout.compute("location", lambda cells: details(state(cells), data(cells))[2])


def _details(state: str, data: str) -> tuple[str, str, str]:
    found = _members(state, "game_state") | _members(data, "event_data")
    numbers = measures({name: v for name, v in found.items() if not _NOT_A_MEASURE.search(name)})
    return json.dumps(numbers), _first(found, _TARGETS), _first(found, _LOCATIONS)


def _members(text: str, column: str) -> dict[str, Any]:
    """Older exports hold JSON. Newer ones hold a dict as Python prints it."""
    try:
        return json_cell(text, column)
    except InputError:
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            tree = ast.parse(text[:_LONGEST_LITERAL], mode="eval").body
            if isinstance(tree, ast.Dict):
                pairs = zip(map(_literal, tree.keys), map(_literal, tree.values), strict=True)
                return {str(name): value for name, value in pairs}
        raise


def _literal(node: ast.expr | None) -> object:
    """None for what is no literal, such as `nan` or a printed datetime."""
    try:
        return node and ast.literal_eval(node)
    except (ValueError, TypeError):
        return None


def _first(found: dict[str, Any], names: tuple[str, ...]) -> str:
    scalars = (found.get(name) for name in names)
    return next((as_text(value) for value in scalars if isinstance(value, str | int)), "")
