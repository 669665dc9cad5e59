"""A user's path or frame, opened as a table or as JSON according to its content."""

from collections.abc import Collection, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from learnstream.formats.documents import documents, holds_json
from learnstream.formats.files import File
from learnstream.formats.tables import typed
from learnstream.formats.tables.delimited import delimited_table
from learnstream.formats.tables.table import Table

Source = Any
"""A path, or a pandas or polars frame."""

_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_source(source: Source, expected: Collection[str], encoding: str) -> Table | File:
    """A table whose header may have the expected names, or a file of JSON."""
    if not isinstance(source, str | PathLike):
        return typed.frame_table(source)
    file = File(Path(source), encoding)
    start = file.read(len(_PARQUET))
    if start == _PARQUET:
        return typed.parquet_table(file)
    if start in _WORKBOOKS:
        table = typed.workbook_table(file, expected)
    elif holds_json(file):
        return file
    else:
        table = delimited_table(file, expected)
    if not table.columns:
        raise table.error("the file is empty")
    return table


def open_table(source: Source, expected: Collection[str], encoding: str) -> Table:
    opened = open_source(source, expected, encoding)
    return json_table(opened) if isinstance(opened, File) else opened


def json_table(file: File) -> Table:
    def records() -> Iterator[tuple[int, Any]]:
        for line, document in documents(file):
            yield from enumerate(document, 1) if isinstance(document, list) else [(line, document)]

    return typed.records_table(file.name, records)
