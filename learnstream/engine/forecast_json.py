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
from learnstream.engine.compiled import compiled, formula
from learnstream.engine.records import PostTestRecord, PredictionRecord, dump_record

_Text = NDArray[np.uint8]

_GAP, _END = b"\0", b"\n"  # JSON escapes both, so neither is in an item's name.
_LONGEST_NUMBER = 21 + PUBLISHED_DECIMALS
_LARGEST, _UNITS = 2.0**63, 10**PUBLISHED_DECIMALS
_ZERO, _POINT, _MINUS = b"0.-"
_read = msgspec.json.Decoder(PostTestRecord).decode


class ForecastWriter:
    """Fills the gaps in the JSON of a `PostTestRecord` that has these items."""

    def __init__(self, items: Sequence[str]) -> None:
        gap: Any = msgspec.Raw(_GAP)
        blank = PostTestRecord(gap, (gap, gap), dict.fromkeys(items, gap) or None)
        pieces = (dump_record(blank) + _END).split(_GAP)
        self._blank = np.frombuffer(b"".join(pieces), np.uint8)
        self._ends = ints(map(len, pieces)).cumsum()

    def __call__(self, numbers: Floats) -> Iterator[tuple[float, msgspec.Raw]]:
        """For each row of `PostTestModel.numbers`, its expected score and its forecast."""
        rounded = numbers.round(PUBLISHED_DECIMALS)
        lines = _filled(self._blank, self._ends, rounded).tobytes().split(_END)
        return zip(rounded[:, 0].tolist(), map(msgspec.Raw, lines), strict=False)


def forecast_of(record: PredictionRecord) -> PostTestRecord | None:
    """The record's post-test forecast, read back."""
    return None if record.posttest is None else _read(record.posttest)


@compiled
def _filled(blank: _Text, ends: Ints, numbers: Floats) -> _Text:
    text = np.empty(len(numbers) * (len(blank) + len(ends) * _LONGEST_NUMBER), np.uint8)
    at = 0
    for row in numbers:
        for piece in range(len(ends)):
            for place in range(ends[piece - 1] if piece else 0, ends[piece]):
                text[at], at = blank[place], at + 1
            if piece < len(ends) - 1:
                at = _write_number(text, at, row[piece])
    return text[:at]


@formula
def _write_number(text: _Text, at: int, number: float) -> int:
    """Write it with no more decimals than it needs, and give where it ends."""
    if not abs(number) < _LARGEST:
        raise ValueError("a post-test forecast is not a finite number")
    if number < 0:
        text[at], at = _MINUS, at + 1
    whole = int(abs(number))
    decimals, point = int(np.rint((abs(number) - whole) * _UNITS)), at + 1
    rest = whole
    while rest >= 10:
        rest, point = rest // 10, point + 1
    for place in range(point - 1, at - 1, -1):
        text[place], whole = _ZERO + whole % 10, whole // 10
    text[point], end = _POINT, point + PUBLISHED_DECIMALS
    for place in range(PUBLISHED_DECIMALS):
        text[end - place], decimals = _ZERO + decimals % 10, decimals // 10
    while end > point + 1 and text[end] == _ZERO:
        end -= 1
    return end + 1
