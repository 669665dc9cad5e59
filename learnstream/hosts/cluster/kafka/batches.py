"""Kafka's record batches: packing them, and unpacking them in bounded memory.

A compressed batch of a few kilobytes can hold gigabytes, and Kafka's clients expand it all at once.
Here it is expanded piece by piece, and aiokafka's parser is given each piece as a plain batch.
A broker also takes batches that this parser refuses or misnumbers, and none may stop a partition.
"""

import gzip
import io
import struct
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, Protocol

import google_crc32c
import lz4.frame
import zstandard
from aiokafka.codec import snappy_decode
from aiokafka.errors import CorruptRecordException
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import decode_varint, decode_varint_py

from learnstream.hosts.cluster.journal import Entry, Record
from learnstream.hosts.cluster.kafka.topics import LARGEST_RECORD_BYTES
from learnstream.schemas.errors import InputError

_PIECE_BYTES = 256 * 1024
_SLICE_RECORDS = 256
# Where a batch has its format, its checksum and the bytes that this covers, the byte that names its
# codec, the distance from its first offset to its last, and its count of records.
_FORMAT_AT, _CRC_AT, _CHECKED_AT, _CODEC_AT, _LAST_AT, _COUNT_AT = 16, 17, 21, 22, 23, 57
_HEADER_BYTES = 61
_CODEC_BITS = 0b111
_SHORTEST_RECORD_BYTES = 7
_RECORD_START_BYTES = 21  # At most, for a record's length, attributes, timestamp and offset.
_INT, _OFFSET_AND_LENGTH = struct.Struct(">I"), struct.Struct(">qi")
_OFFSET = attrgetter("offset")
_REFUSALS = (UnicodeDecodeError, CorruptRecordException)

_Piece = tuple[Sequence[Record], int]
"""Some records of a batch, and the bytes that they take."""


class _Stream(Protocol):
    def read(self, size: int, /) -> bytes: ...


_EXPANDERS: dict[int, Callable[[bytes], _Stream]] = {
    1: lambda data: gzip.GzipFile(fileobj=io.BytesIO(data)),
    2: lambda data: io.BytesIO(snappy_decode(data)),  # Snappy cannot shrink more than 22 times.
    3: lambda data: lz4.frame.LZ4FrameFile(io.BytesIO(data)),
    4: lambda data: zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True),
}


class _Mended(NamedTuple):
    """A record that aiokafka's parser would not give, or not under its offset."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


class Unreadable(NamedTuple):
    """Stands for a record that is too large to keep, or for the rest of a damaged batch."""

    offset: int
    timestamp: int
    why: str
    key: None = None
    value: bytes = b""

    @property
    def fault(self) -> InputError:
        return InputError(
            f"{self.why}; it is not kept here, so find it by its partition and offset"
        )


class Slice(NamedTuple):
    """Some records, with the offset that follows them and about how many bytes they take."""

    end: int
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


def unpack(
    data: bytes, start: int, aborted: Iterable[tuple[int, int]] = ()
) -> tuple[Iterator[Slice], int]:
    """The records of a fetch from offset `start` on, and the offset where their last slice ends.

    `aborted` holds the producer and the first offset of each transaction to leave out.
    """
    parser, whole = MemoryRecords(data), memoryview(data)
    batches = [(parser.next_batch(), whole[at:end]) for _, at, end in _spans(data)]
    end = batches[-1][0].next_offset if batches else start
    return _slices(batches, start, aborted), end


def pick(data: bytes, offsets: Sequence[int]) -> tuple[list[Record], int]:
    """The records of a fetch from the journal at these offsets, and how far they were sought.

    The offsets are in order. Other batches, and what follows a batch's last one, are not parsed.
    """
    found, reached = list[Record](), 0
    for first, at, end in _spans(data):
        if reached > offsets[-1]:
            break
        reached = first + _INT.unpack_from(data, at + _LAST_AT)[0] + 1
        if wanted := offsets[bisect_left(offsets, first) : bisect_left(offsets, reached)]:
            found += _picked(memoryview(data)[at:end], wanted)
    return found, reached


def _picked(data: memoryview, offsets: Sequence[int]) -> list[Record]:
    batch = DefaultRecordBatch(data)
    pieces, first = _checked_pieces(batch, data), batch.base_offset
    if _is_dense(data) and not batch.compression_type:
        chosen = bytearray(offsets[-1] - first + 1)
        for offset in offsets:
            chosen[offset - first] = 1
        with suppress(*_REFUSALS):
            if list(map(_OFFSET, found := [*compress(batch, chosen)])) == list(offsets):
                return found
    wanted = set(offsets)
    return [one for piece, _ in pieces for one in piece if one.offset in wanted]


def _is_dense(data: memoryview) -> bool:
    """Whether a batch has a record for each of its offsets, as it has until it is compacted."""
    return bool(_INT.unpack_from(data, _COUNT_AT)[0] == _INT.unpack_from(data, _LAST_AT)[0] + 1)


def _spans(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each whole batch's first offset, and where it starts and ends. A fetch may cut the last."""
    at = 0
    while at + _OFFSET_AND_LENGTH.size <= len(data):
        first, length = _OFFSET_AND_LENGTH.unpack_from(data, at)
        if length <= 0:
            raise CorruptRecordException("a batch has no length")
        if (end := at + _OFFSET_AND_LENGTH.size + length) > len(data):
            return
        yield first, at, end
        at = end


def _slices(
    batches: Iterable[tuple[Any, memoryview]], start: int, aborted: Iterable[tuple[int, int]]
) -> Iterator[Slice]:
    coming, aborting = sorted(aborted, key=itemgetter(1), reverse=True), set()
    for batch, data in batches:
        pieces = _checked_pieces(batch, data)
        while coming and coming[-1][1] < batch.next_offset:
            aborting.add(coming.pop()[0])
        if batch.is_control_batch:
            aborting.discard(batch.producer_id)
        elif not (batch.is_transactional and batch.producer_id in aborting):
            for records, size in pieces:
                first = bisect_left(records, start, key=_OFFSET)
                for at in range(first, len(records), _SLICE_RECORDS):
                    own = records[at : at + _SLICE_RECORDS]
                    start = own[-1].offset + 1
                    yield Slice(start, own, size * len(own) // len(records))
        if start < batch.next_offset:
            start = batch.next_offset
            yield Slice(start, (), 0)


def _checked_pieces(batch: Any, data: memoryview) -> Iterable[_Piece]:
    """The batch's records, all at once unless they are compressed."""
    if data[_FORMAT_AT] < 2:
        is_sound = batch.validate_crc()
    else:
        (checksum,) = _INT.unpack_from(data, _CRC_AT)
        is_sound = google_crc32c.value(bytes(data[_CHECKED_AT:])) == checksum
    if not is_sound:
        raise CorruptRecordException("a batch does not match its checksum")
    return _pieces(batch, data) if data[_FORMAT_AT] >= 2 else [([*batch], len(data))]


def _pieces(batch: Any, data: memoryview) -> Iterator[_Piece]:
    reached, codec = batch.base_offset, data[_CODEC_AT] & _CODEC_BITS
    try:
        whole = [] if codec else [(_parsed(data), len(data))]
        for records, size in whole or _expanded(batch, data, codec):
            offsets = range(reached, reached + len(records))
            # A broker leaves the offsets within a batch as its producer stated them.
            if _is_dense(data) and list(map(_OFFSET, records)) != list(offsets):
                records = [
                    one._replace(offset=at)
                    if isinstance(one, Unreadable)
                    else _Mended(at, one.timestamp, one.key, one.value)
                    for at, one in zip(offsets, records, strict=True)
                ]
            if records:
                reached = records[-1].offset + 1
                yield records, size
    except MemoryError:
        raise
    except Exception as error:  # Each codec has its own. The checksum held, so none will pass.
        why = f"its batch cannot be read from here to offset {batch.next_offset - 1} ({error})"
        yield [Unreadable(reached, batch.max_timestamp, why)], len(data)


def _parsed(data: bytes | memoryview) -> list[Record]:
    """The records of a plain batch. aiokafka refuses a header's name that is not UTF-8."""
    batch = DefaultRecordBatch(data)
    with suppress(*_REFUSALS):
        return [*batch]
    records, end = list[Record](), _HEADER_BYTES
    for _ in range(_INT.unpack_from(data, _COUNT_AT)[0]):
        # The compiled decode_varint would read past the end of a damaged batch.
        length, start = decode_varint_py(data, end)
        record, end = bytes(data[start : start + length]), start + length
        time, at = decode_varint_py(record, 1)  # After a byte of attributes.
        delta, at = decode_varint_py(record, at)
        key, at = _sized(record, at)
        stamp = batch.max_timestamp if batch.timestamp_type else batch.first_timestamp + time
        records.append(_Mended(batch.base_offset + delta, stamp, key, _sized(record, at)[0]))
    return records


def _sized(record: bytes, at: int) -> tuple[bytes | None, int]:
    """The key or value that starts here, and where it ends."""
    length, at = decode_varint_py(record, at)
    if at + length >= len(record):
        raise CorruptRecordException("a record ends too soon")
    return (None, at) if length < 0 else (record[at : at + length], at + length)


def _expanded(batch: Any, data: memoryview, codec: int) -> Iterator[_Piece]:
    """The records of a compressed batch, a few at a time."""
    stream = _EXPANDERS[codec](bytes(data[_HEADER_BYTES:]))
    (left,), header, held = _INT.unpack_from(data, _COUNT_AT), bytearray(data[:_HEADER_BYTES]), b""
    header[_CODEC_AT] &= ~_CODEC_BITS
    while left:
        count, end, next_end = _whole_records(held, left)
        if count:
            _INT.pack_into(header, _COUNT_AT, count)
            yield _parsed(bytes(header) + held[:end]), end
            held, left = held[end:], left - count
        elif next_end > (most := LARGEST_RECORD_BYTES) and len(held) >= _RECORD_START_BYTES:
            offset = batch.base_offset + _offset_delta(held)
            for at in range(len(held), next_end, _PIECE_BYTES):
                _read(stream, min(next_end - at, _PIECE_BYTES))
            why = f"the record expands to {next_end:,} bytes, over the limit of {most:,}"
            yield [Unreadable(offset, batch.max_timestamp, why)], next_end
            held, left = b"", left - 1
        else:
            held += _read(stream, _PIECE_BYTES)


def _offset_delta(record: bytes) -> int:
    _, at = decode_varint(record, 0)
    _, at = decode_varint(record, at + 1)  # The timestamp, after a byte of attributes.
    return int(decode_varint(record, at)[0])


def _whole_records(data: bytes, most: int) -> tuple[int, int, int]:
    """How many whole records the data starts with, where they end, and where the next one would."""
    count = end = 0
    while count < most and end + _SHORTEST_RECORD_BYTES <= len(data):
        length, start = decode_varint(data, end)
        if length <= 0:
            raise CorruptRecordException("a record has no length")
        if start + length > len(data):
            return count, end, start + length
        count, end = count + 1, start + length
    return count, end, end


def _read(stream: _Stream, size: int) -> bytes:
    if not (data := stream.read(size)):
        raise CorruptRecordException("a compressed batch ends before its last record")
    return data
