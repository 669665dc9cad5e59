"""Students' skill states read as columns, straight from their stored MessagePack.

A large class has half a million of them. Making an object of each takes longer than all the rest
of its page.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from learnstream.engine.state import LastDecision, SkillState
from learnstream.models.arrays import Floats, Ints, ints
from learnstream.models.compiled import compiled, formula
from learnstream.schemas.errors import OperationError

Bytes = NDArray[np.uint8]

_FIELDS = (
    *SkillState.__struct_fields__,
    *(f"decision.{f}" for f in LastDecision.__struct_fields__),
)
_SKILL_FIELDS = len(SkillState.__struct_fields__)
_DAMAGED = "a stored state is damaged; run `learnstream rebuild` with the active options"

# A value is one byte that says its kind, then perhaps a big-endian number, then perhaps contents.
_NIL, _WHOLE, _FLOAT, _BYTES, _ARRAY, _MAP, _OTHER = range(7)
_FORMATS = np.full((256, 3), (_OTHER, 0, 0), np.uint8)
"""By a value's first byte: its kind, and its number or else how many bytes that takes."""
for _kind, _first, _count in [
    (_WHOLE, 0x00, 128),
    (_MAP, 0x80, 16),
    (_ARRAY, 0x90, 16),
    (_BYTES, 0xA0, 32),
]:
    _FORMATS[_first : _first + _count] = [(_kind, number, 0) for number in range(_count)]
for _kind, _first, _sizes in [
    (_NIL, 0xC0, [0]),
    (_BYTES, 0xC4, [1, 2, 4]),
    (_FLOAT, 0xCB, [8]),
    (_WHOLE, 0xCC, [1, 2, 4, 8]),
    (_BYTES, 0xD9, [1, 2, 4]),
    (_ARRAY, 0xDC, [2, 4]),
    (_MAP, 0xDE, [2, 4]),
]:
    _FORMATS[_first : _first + len(_sizes)] = [(_kind, 0, size) for size in _sizes]


class SkillColumns:
    """Some fields of many `StudentState.skills`, with one row for each student and skill.

    A field of the decision is named as in "decision.at", and "name" is the skill's. None reads as
    0, NaN or no bytes, and so does a field that is newer than the stored state.
    """

    def __init__(self, skills: Sequence[msgspec.Raw], fields: Sequence[str]) -> None:
        self.data, names = np.frombuffer(b"".join(skills), np.uint8), ["name", *fields]
        lengths = ints(map(len, skills))
        columns = ints(names.index(name) if name in fields else -1 for name in _FIELDS)
        self.owners, kinds, numbers, starts = _read(
            self.data, lengths.cumsum() - lengths, columns, len(names)
        )
        """Each row's place in `skills`."""
        self._kinds, self._numbers, self._starts = (
            dict(zip(names, table, strict=True)) for table in (kinds, numbers, starts)
        )

    def whole(self, field: str) -> Ints:
        """A field of whole numbers, or the length of a field of bytes."""
        numbers: Ints = self._numbers[field]
        return numbers

    def floats(self, field: str) -> Floats:
        kinds, numbers = self._kinds[field], self._numbers[field]
        given = np.where(kinds == _FLOAT, numbers.view(float), numbers)
        return np.where(kinds == _NIL, np.nan, given)

    def spans(self, field: str) -> tuple[Ints, Ints]:
        """Where in `data` a field's bytes or text begin, and their length."""
        return self._starts[field], self._numbers[field] * (self._kinds[field] == _BYTES)

    def texts(self, field: str) -> tuple[list[str], Ints]:
        """The different texts that a field holds, and each row's place among them."""
        starts, lengths = self.spans(field)
        firsts, places = _distinct(self.data, starts, lengths)
        spans = zip(starts[firsts].tolist(), lengths[firsts].tolist(), strict=True)
        return [str(self.data.data[at : at + length], "utf-8") for at, length in spans], places


@formula
def _value(data: Bytes, at: int) -> tuple[Any, Any, Any, Any]:
    """A value's kind, its number, where its contents start, and where the next value does.

    The number is a whole number, a float's bits, or the length of the contents.
    """
    kind, number = _FORMATS[data[at], 0], np.int64(_FORMATS[data[at], 1])
    start = at + 1 + _FORMATS[data[at], 2]
    # An unsigned place is quicker, since it cannot count from the end.
    for place in range(at + 1, start):
        number = number << 8 | data[np.uintp(place)]
    return kind, number, start, start + number * (kind == _BYTES)


@compiled
def _read(data: Bytes, maps: Ints, columns: Ints, width: int) -> tuple[Ints, Bytes, Ints, Ints]:
    """Each row's map, and each value's kind, number and start. The first column is the keys."""
    # msgspec has found each `Raw` to be whole, so a walk that checks kinds stays inside it.
    rows = 0
    for at in maps:
        kind, count, _, _ = _value(data, at)
        if kind != _MAP:
            raise OperationError(_DAMAGED)
        rows += count
    owners, kinds, row = np.empty(rows, np.intp), np.zeros((width, rows), np.uint8), 0
    numbers, starts = np.zeros((width, rows), np.intp), np.zeros((width, rows), np.intp)
    for owner, at in enumerate(maps):
        _, count, _, at = _value(data, at)
        for _ in range(count):
            owners[row] = owner
            kinds[0, row], numbers[0, row], starts[0, row], at = _value(data, at)
            kind, fields, _, at = _value(data, at)
            if kinds[0, row] != _BYTES or kind != _ARRAY or fields > _SKILL_FIELDS:
                raise OperationError(_DAMAGED)
            field = inner = inner_end = 0
            while field < fields or inner < inner_end:
                kind, number, start, at = _value(data, at)
                if inner < inner_end:
                    place, inner, highest = inner, inner + 1, _BYTES
                else:
                    place, field, highest = field, field + 1, _ARRAY
                if kind == _ARRAY:
                    inner, inner_end = _SKILL_FIELDS, _SKILL_FIELDS + number
                if kind > highest or inner_end > len(columns):
                    raise OperationError(_DAMAGED)
                own = columns[place]
                if own >= 0:
                    kinds[own, row], numbers[own, row], starts[own, row] = kind, number, start
            row += 1
    return owners, kinds, numbers, starts


@compiled
def _distinct(data: Bytes, starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """The first row with each text, and each row's place among those. It uses a hash table."""
    firsts, places, found = np.empty_like(starts), np.empty_like(starts), 0
    table = np.full(2 << int(np.log2(2 * len(starts) + 1)), -1, np.int32)
    for row in range(len(starts)):
        start, length, slot = starts[row], lengths[row], 0
        for at in range(start, start + length):
            slot = slot * 257 + data[np.uintp(at)]
        while True:
            slot = (slot + 1) & (len(table) - 1)
            if table[slot] < 0:
                table[slot], firsts[found], found = found, row, found + 1
            other, same = firsts[table[slot]], 0
            if lengths[other] == length:
                while same < length and data[start + same] == data[starts[other] + same]:
                    same += 1
                if same == length:
                    break
        places[row] = table[slot]
    return firsts[:found], places
