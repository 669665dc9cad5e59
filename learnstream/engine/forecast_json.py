"""Post-test forecasts as JSON, written straight from the model's numbers.

Every event gets a forecast of every item. Making Python objects of those numbers, only to encode
them, would cost as much as working them out.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from learnstream.engine.arrays import PUBLISHED_DECIMALS, Floats, Ints, ints
from learnstream.engine.compiled import arithmetic, in_place
from learnstream.engine.dense import copy
from learnstream.engine.records import PostTestRecord, PredictionRecord, dump_record

_Text = NDArray[np.uint8]

_GAP, _END = b"\0", b"\n"  # JSON escapes both, so neither is in an item's name.
_LONGEST_NUMBER = 21 + PUBLISHED_DECIMALS
_LARGEST, _UNITS = 2.0**63, 10**PUBLISHED_DECIMALS
_ZERO, _POINT, _MINUS = b"0.-"
_TEN = np.uint64(10)  # Dividing is quicker without a sign.
_read = msgspec.json.Decoder(PostTestRecord).decode


class ForecastWriter:
    """Fills the gaps in the JSON of a `PostTestRecord` that has these items."""

    def __init__(self, items: Sequence[str]) -> None:
        gap: Any = msgspec.Raw(_GAP)
        blank = PostTestRecord(gap, (gap, gap), dict.fromkeys(items, gap) or None)
        pieces = (dump_record(blank) + _END).split(_GAP)
        self._blank = np.frombuffer(b"".join(pieces), np.uint8)
        self._ends = ints(map(len, pieces)).cumsum()
        self._longest = len(self._blank) + len(pieces) * _LONGEST_NUMBER

    def __call__(self, numbers: Floats) -> Iterator[tuple[float, msgspec.Raw]]:
        """For each row of `PostTestModel.numbers`, its expected score and its forecast."""
        text, scores = np.empty(len(numbers) * self._longest, np.uint8), np.empty(len(numbers))
        end = _fill(self._blank, self._ends, numbers, text, scores)
        lines = text[:end].tobytes().split(_END)
        return zip(scores.tolist(), map(msgspec.Raw, lines), strict=False)


def forecast_of(record: PredictionRecord) -> PostTestRecord | None:
    """The record's post-test forecast, read back."""
    return None if record.posttest is None else _read(record.posttest)


@in_place
def _fill(blank: _Text, ends: Ints, numbers: Floats, text: _Text, scores: Floats) -> int:
    """Write the lines and the rounded scores, and give where the text ends."""
    at = 0
    for line, row in enumerate(numbers):
        scores[line], first = _rounded(row[0]), 0
        for piece, end in enumerate(ends):
            copy(blank[first:end], text[at:])
            at, first = at + end - first, end
            if piece < len(ends) - 1:
                at += _write_number(text[at:], _rounded(row[piece]))
    return at


@arithmetic
def _rounded(number: float) -> float:
    return float(np.rint(number * _UNITS) / _UNITS)


@arithmetic
def _write_number(text: _Text, number: float) -> int:
    """Write it with no more decimals than it needs, and give its length."""
    if not abs(number) < _LARGEST:
        raise ValueError("a post-test forecast is not a finite number")
    text[0], first = _MINUS, int(number < 0)
    whole = int(abs(number))
    point, rest = first + 1, whole
    while rest >= 10:
        rest, point = rest // 10, point + 1
    _write_digits(text[first:], whole, point - first)
    text[point], end = _POINT, point + PUBLISHED_DECIMALS
    _write_digits(text[point + 1 :], int((abs(number) - whole) * _UNITS + 0.5), PUBLISHED_DECIMALS)
    while end > point + 1 and text[end] == _ZERO:
        end -= 1
    return end + 1


@arithmetic
def _write_digits(text: _Text, number: int, digits: int) -> None:
    rest = np.uint64(number)
    for place in range(digits):
        text[digits - 1 - place], rest = _ZERO + int(rest % _TEN), rest // _TEN
