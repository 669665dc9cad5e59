"""Holds checked events in a temporary file, and gives them back in the order in which they apply.

Memory then grows by about a hundred bytes an event, however wide the rows are, and a bad row
is found before any event has been used.
"""

import math
import tempfile
import weakref
from array import array
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from learnstream.formats.ids import PENDING, derived_id, digest
from learnstream.schemas.events import Event, dump_event
from learnstream.schemas.identity import content_digest

FIRST = -math.inf
"""The place of what applies before everything else."""

_GIVEN, _BY_CONTENT, _BY_ROW, _DROPPED = range(4)
_PENDING = f'"{PENDING}"'.encode()
_IN_MEMORY_BYTES = 64 * 1024 * 1024
_AT_ONCE = 65_536


class Spool:
    """Add each source's events and then call `end_source`."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends, self._places, self._orders = array("q", [0]), array("d"), array("d")
        self._kinds = array("B")
        # The two parts of a derived id; for a given id, hashes of its name and of the content.
        self._stems, self._ranks = array("Q"), array("I")
        self._source_start = 0

    def __len__(self) -> int:
        return len(self._kinds)

    def add(self, event: Event, stem: int | None, place: float, order: float = 0.0) -> None:
        """`stem` is the fingerprint of an event that needs an id. `order` breaks ties."""
        record = dump_event(event)
        if stem is None:
            kind, rank = _GIVEN, int.from_bytes(content_digest(event))
            stem = hash((event.course, event.student_id, event.event_id)) % 2**64
        else:
            by_content = event.timestamp is not None or event.type == "profile"
            kind, rank = _BY_CONTENT if by_content else _BY_ROW, 0
        self._ends.append(self._ends[-1] + self._file.write(record))
        self._places.append(place)
        self._orders.append(order)
        self._kinds.append(kind)
        self._stems.append(stem)
        self._ranks.append(rank)

    def end_source(self) -> int:
        """Settle the ids of the source just added. Returns how many come from row numbers."""
        start, self._source_start = self._source_start, len(self)
        kinds, stems, ranks = (
            np.asarray(a)[start:] for a in (self._kinds, self._stems, self._ranks)
        )
        by_content, by_row = kinds == _BY_CONTENT, kinds == _BY_ROW
        ranks[by_content] = _ranks_among_equals(stems[by_content])
        # Rows that have a time stay out of this, so that more of them change no other row's id.
        stems[by_row] = digest(stems[by_row].astype(">u8").tobytes())
        ranks[by_row] = np.arange(1, by_row.sum() + 1)
        return int(by_row.sum())

    def drop(self, index: int) -> None:
        self._kinds[index] = _DROPPED

    def conflicts(self) -> NDArray[np.intp]:
        """The events that bring other content under an id which their student already has."""
        given = np.flatnonzero(np.asarray(self._kinds) == _GIVEN)
        given = given[np.argsort(np.asarray(self._stems)[given], kind="stable")]
        contents = np.asarray(self._ranks)[given]
        firsts = _group_starts(np.asarray(self._stems)[given])
        return np.sort(given[contents != contents[firsts]])

    def record(self, index: int) -> bytes:
        start = self._ends[index]
        self._file.seek(start)
        record = self._file.read(self._ends[index + 1] - start)
        if self._kinds[index] == _GIVEN:
            return record
        # Only the type comes before the id, so the first match is the id.
        event_id = derived_id(self._stems[index], self._ranks[index])
        return record.replace(_PENDING, b'"%b"' % event_id.encode(), 1)

    def records(self) -> Iterator[bytes]:
        """Each event as JSON, by place, then by order, then as added."""
        indexes = np.lexsort((np.asarray(self._orders), np.asarray(self._places)))
        indexes = indexes[np.asarray(self._kinds)[indexes] != _DROPPED]
        for start in range(0, len(indexes), _AT_ONCE):
            yield from map(self.record, indexes[start : start + _AT_ONCE].tolist())


def _group_starts(ordered: NDArray[np.uint64]) -> NDArray[np.intp]:
    return np.searchsorted(ordered, ordered)


def _ranks_among_equals(stems: NDArray[np.uint64]) -> NDArray[np.intp]:
    order = np.argsort(stems, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(1, len(order) + 1) - _group_starts(stems[order])
    return ranks
