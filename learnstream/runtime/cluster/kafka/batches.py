"""Kafka's record batches: packing them, and unpacking them in bounded memory.

A compressed batch of a few kilobytes can hold gigabytes, and Kafka's clients expand it all at once.
Here it is expanded piece by piece, and aiokafka's parser is given each piece as a plain batch.
"""

import gzip
import io
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import lz4.frame
import zstandard
from aiokafka.codec import snappy_decode
from aiokafka.errors import CorruptRecordException
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import decode_varint

from learnstream.runtime.cluster.journal import Entry, Record
from learnstream.runtime.cluster.kafka.topics import LARGEST_RECORD_BYTES
from learnstream.schemas.errors import InputError

_PIECE_BYTES = 256 * 1024
_SLICE_RECORDS = 256
# Where a batch has its length, its format, the byte that names its codec, and its count of records.
_LENGTH_AT, _FORMAT_AT, _CODEC_AT, _COUNT_AT = 8, 16, 22, 57
_HEADER_BYTES = 61
_CODEC_BITS = 0b111
_SHORTEST_RECORD_BYTES = 7
_RECORD_START_BYTES = 21  # At most, for a record's length, attributes, timestamp and offset.
_INT = struct.Struct(">i")


class _Stream(Protocol):
    def read(self, size: int, /) -> bytes: ...


_EXPANDERS: dict[int, Callable[[bytes], _Stream]] = {
    1: lambda data: gzip.GzipFile(fileobj=io.BytesIO(data)),
    2: lambda data: io.BytesIO(snappy_decode(data)),  # Snappy cannot shrink more than 22 times.
    3: lambda data: lz4.frame.LZ4FrameFile(io.BytesIO(data)),
    4: lambda data: zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True),
}


class Oversized(NamedTuple):
    """Stands for a compressed record that expands past `LARGEST_RECORD_BYTES`, and was not kept."""

    offset: int
    timestamp: int
    size: int
    key: None = None
    value: bytes = b""

    @property
    def fault(self) -> InputError:
        return InputError(
            f"the record expands to {self.size:,} bytes, over the limit of "
            f"{LARGEST_RECORD_BYTES:,}; it is not kept here, so find it by its partition and offset"
        )


class Slice(NamedTuple):
    """Some records of one batch, with the offset of the last and about how many bytes they take."""

    offset: int
    records: Sequence[Record]
    size: int


def pack(entries: Sequence[Entry], timestamp: int, size: int) -> Iterator[BatchBuilder]:
    """Batches of about `size` bytes, for a producer's `send_batch`."""
    done, no_headers = 0, list[object]()
    while done < len(entries):
        batch = BatchBuilder(size, 0)
        append, count = batch._builder.append, 0  # The public method costs three times as much.
        for key, value in entries[done:] if done else entries:
            if append(count, timestamp, key, value, no_headers) is None:
                break
            count += 1
        batch._relative_offset = count
        done += count
        yield batch


class FetchedBatches:
    """The batches of a fetch, as aiokafka has them but with slices in place of records."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at, self._batches = data, 0, MemoryRecords(data)
        self.has_next, self.size_in_bytes = self._batches.has_next, self._batches.size_in_bytes

    def __iter__(self) -> Iterator[Any]:
        while self.has_next():
            yield self.next_batch()

    def next_batch(self) -> Any:
        batch, start = self._batches.next_batch(), self._at
        self._at += _LENGTH_AT + _INT.size + _INT.unpack_from(self._data, start + _LENGTH_AT)[0]
        if batch.is_control_batch:
            return batch
        return _SlicedBatch(batch, memoryview(self._data)[start : self._at])


class _SlicedBatch:
    def __init__(self, batch: Any, data: memoryview) -> None:
        self._batch, self._data = batch, data

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Slice]:
        data = self._data
        codec = data[_FORMAT_AT] >= 2 and data[_CODEC_AT] & _CODEC_BITS
        for records, size in self._pieces(codec) if codec else [(list(self._batch), len(data))]:
            for start in range(0, len(records), _SLICE_RECORDS):
                own = records[start : start + _SLICE_RECORDS]
                yield Slice(own[-1].offset, own, size * len(own) // len(records))

    def _pieces(self, codec: int) -> Iterator[tuple[Sequence[Record], int]]:
        stream = _EXPANDERS[codec](bytes(self._data[_HEADER_BYTES:]))
        (left,), held = _INT.unpack_from(self._data, _COUNT_AT), b""
        while left:
            count, end, next_end = _whole_records(held)
            if count:
                yield self._parse(held[:end], count), end
                held, left = held[end:], left - count
            elif next_end > LARGEST_RECORD_BYTES and len(held) >= _RECORD_START_BYTES:
                yield [self._oversized(held, next_end)], next_end
                for at in range(len(held), next_end, _PIECE_BYTES):
                    _read(stream, min(next_end - at, _PIECE_BYTES))
                held, left = b"", left - 1
            else:
                held += _read(stream, _PIECE_BYTES)

    def _parse(self, records: bytes, count: int) -> list[Record]:
        header = bytearray(self._data[:_HEADER_BYTES])
        header[_CODEC_AT] &= ~_CODEC_BITS
        _INT.pack_into(header, _COUNT_AT, count)
        return list(DefaultRecordBatch(bytes(header) + records))

    def _oversized(self, start: bytes, size: int) -> Oversized:
        _, at = decode_varint(start, 0)
        _, at = decode_varint(start, at + 1)  # The timestamp, after a byte of attributes.
        delta, _ = decode_varint(start, at)
        return Oversized(self._batch.base_offset + delta, self._batch.max_timestamp, size)


def _whole_records(data: bytes) -> tuple[int, int, int]:
    """How many whole records the data starts with, where they end, and where the next one would."""
    count = end = 0
    while end + _SHORTEST_RECORD_BYTES <= len(data):
        length, start = decode_varint(data, end)
        if start + length > len(data):
            return count, end, start + length
        count, end = count + 1, start + length
    return count, end, end


def _read(stream: _Stream, size: int) -> bytes:
    if not (data := stream.read(size)):
        raise CorruptRecordException("a compressed batch ends before its last record")
    return data
