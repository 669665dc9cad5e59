"""Kafka's record batches: packing them, and unpacking them in bounded memory.

A compressed batch of a few kilobytes can hold gigabytes, and Kafka's clients expand it all at once.
Here it is expanded piece by piece, and aiokafka's parser is given each piece as a plain batch.
"""

import gzip
import io
import struct
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from aiokafka.record.util import decode_varint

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
    is_dense = _INT.unpack_from(data, _COUNT_AT)[0] == batch.next_offset - first
    if is_dense and not batch.compression_type:
        chosen = bytearray(offsets[-1] - first + 1)
        for offset in offsets:
            chosen[offset - first] = 1
        return [*compress(batch, chosen)]
    wanted = set(offsets)
    return [one for piece, _ in pieces for one in piece if one.offset in wanted]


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
            for piece, size in pieces:
                records = [*piece]
                first = bisect_left(records, start, key=attrgetter("offset"))
                for at in range(first, len(records), _SLICE_RECORDS):
                    own = records[at : at + _SLICE_RECORDS]
                    start = own[-1].offset + 1
                    yield Slice(start, own, size * len(own) // len(records))
        if start < batch.next_offset:
            start = batch.next_offset
            yield Slice(start, (), 0)


def _checked_pieces(batch: Any, data: memoryview) -> Iterable[tuple[Iterable[Record], int]]:
    """The batch's records, all at once unless they are compressed, with the bytes they take."""
    if data[_FORMAT_AT] < 2:
        codec, is_sound = 0, batch.validate_crc()
    else:
        codec, (checksum,) = data[_CODEC_AT] & _CODEC_BITS, _INT.unpack_from(data, _CRC_AT)
        is_sound = google_crc32c.value(bytes(data[_CHECKED_AT:])) == checksum
    if not is_sound:
        raise CorruptRecordException("a batch does not match its checksum")
    return _expanded(batch, data, codec) if codec else [(batch, len(data))]


def _expanded(batch: Any, data: memoryview, codec: int) -> Iterator[tuple[Sequence[Record], int]]:
    """The records of a compressed batch, a few at a time."""
    stream = _EXPANDERS[codec](bytes(data[_HEADER_BYTES:]))
    (left,), header, held = _INT.unpack_from(data, _COUNT_AT), bytearray(data[:_HEADER_BYTES]), b""
    header[_CODEC_AT] &= ~_CODEC_BITS
    while left:
        count, end, next_end = _whole_records(held)
        if count:
            _INT.pack_into(header, _COUNT_AT, count)
            yield list(DefaultRecordBatch(bytes(header) + held[:end])), end
            held, left = held[end:], left - count
        elif next_end > LARGEST_RECORD_BYTES and len(held) >= _RECORD_START_BYTES:
            offset = batch.base_offset + _offset_delta(held)
            yield [Oversized(offset, batch.max_timestamp, next_end)], next_end
            for at in range(len(held), next_end, _PIECE_BYTES):
                _read(stream, min(next_end - at, _PIECE_BYTES))
            held, left = b"", left - 1
        else:
            held += _read(stream, _PIECE_BYTES)


def _offset_delta(record: bytes) -> int:
    _, at = decode_varint(record, 0)
    _, at = decode_varint(record, at + 1)  # The timestamp, after a byte of attributes.
    return int(decode_varint(record, at)[0])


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
