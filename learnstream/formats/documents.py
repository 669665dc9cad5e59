"""A file of JSON: one value on each line, or values that run over many lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from learnstream.formats.files import File
from learnstream.formats.tables.cells import BLANKS
from learnstream.schemas.errors import InputError

_OPENING = re.compile(r"\s*(\{|\[\s*[{\]])")
_JSON_NAME = re.compile(r"\.(nd)?jsonl?(\.gz)?$", re.IGNORECASE)
_SPACE = re.compile(r"\s*")


def holds_json(file: File) -> bool:
    start = file.start().strip()
    # The name counts too, so that a bad first line is reported as bad JSON and not as a header.
    return bool(_OPENING.match(start) or (start and _JSON_NAME.search(file.name)))


def parse_document(record: bytes | str) -> Any:
    """The parser gives up at 200 levels of nesting."""
    try:
        return from_json(record)
    except ValueError as error:
        raise InputError(f"invalid JSON: {error}") from None


def json_cell(text: str, column: str) -> dict[str, Any]:
    """The object in a table's cell; empty if the cell holds none."""
    try:
        document = None if text == "None" or text.casefold() in BLANKS else parse_document(text)
    except InputError as error:
        raise InputError(f"{column}: {error}") from None
    return document if isinstance(document, dict) else {}


def documents(file: File) -> Iterator[tuple[int, Any]]:
    """Each value, with the line on which it starts."""
    try:
        parse_document(next(filter(str.strip, file.lines()), ""))
    except InputError:
        return _spread_out(file)
    return _line_by_line(file)


def _line_by_line(file: File) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(file.lines(), 1):
        if not line.isspace():
            try:
                yield number, parse_document(line.rstrip())
            except InputError as error:
                cause = str(error).replace("line 1 column", "column")
                raise InputError(f"{file.name}, line {number}: {cause}") from None


def _spread_out(file: File) -> Iterator[tuple[int, Any]]:
    text, decoder = file.text(), json.JSONDecoder()
    start, end, number = 0, 0, 1
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        number += text.count("\n", start, space.end())
        start = space.end()
        try:
            # The first parser only finds where the value ends; the second holds it to the limits.
            _, end = decoder.raw_decode(text, start)
            document = from_json(text[start:end])
        except (ValueError, RecursionError) as error:
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise InputError(f"{file.name}, from line {number}: invalid JSON: {cause}") from None
        yield number, document
