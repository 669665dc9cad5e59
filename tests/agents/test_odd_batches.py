"""Batches that a broker takes, though no usual client writes them. None may stop a partition."""

import gzip
import random
import struct

import lz4.frame
import zstandard
from aiokafka.codec import snappy_encode
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.util import calc_crc32c

from learnstream.hosts.cluster.kafka.batches import Unreadable, pick, unpack
from tests.agents.helpers import send_batches, serve, varints
from tests.engine.helpers import answers
from tests.support.events import as_json

GZIP = 1
COMPRESSORS = [bytes, gzip.compress, snappy_encode, lz4.frame.compress, zstandard.compress]
NOT_UTF8 = [(b"\xff\xfe", b"value")]


def sized(data):
    return varints(-1) if data is None else varints(len(data)) + data


def record(delta, value, key=None, headers=(), time=0):
    fields = b"\0" + varints(time, delta) + sized(key) + sized(value) + varints(len(headers))
    return sized(fields + b"".join(sized(name) + sized(text) for name, text in headers))


def batch(records, codec=0, first=0, damage=bytes):
    """Its checksum is always right, since a broker looks at that."""
    count, body = len(records), damage(COMPRESSORS[codec](b"".join(records)))
    checked = struct.pack(">hiqqqhii", codec, count - 1, 1, 1, -1, -1, -1, count) + body
    return struct.pack(">qiibI", first, len(checked) + 9, 0, 2, calc_crc32c(checked)) + checked


def odd_records(chance):
    """Keys and values, and their records, with any headers, times and stated offsets."""

    def anything():
        return chance.choice([None, b"", chance.randbytes(chance.choice([1, 3, 200]))])

    count = chance.choice([1, 2, 5, 300])
    pairs = [(anything(), anything()) for _ in range(count)]
    wild = [chance.choice([0, -1, count - 1, 2**31 - 1]) for _ in pairs]
    deltas = chance.choice([range(count), range(count), range(count)[::-1], wild])
    names = chance.choice([[b"trace"], [b"", b"\xff", b"\xed\xa0\x80", b"trace"]])
    return pairs, [
        record(
            delta,
            value,
            key,
            [(chance.choice(names), anything()) for _ in range(chance.randrange(3))],
            chance.choice([0, -2, 2**62]),
        )
        for delta, (key, value) in zip(deltas, pairs, strict=True)
    ]


def read(data, start):
    """As a worker does, which needs each slice to end further on, and the last at the end."""
    slices, end = unpack(data, start)
    slices = list(slices)
    ends = [start, *(one.end for one in slices)]
    assert (ends, ends[-1]) == (sorted(set(ends)), end)
    return [one for part in slices for one in part.records]


def test_every_record_is_read_once_whatever_its_headers_time_and_stated_offset():
    chance = random.Random(1)
    for _ in range(100):
        pairs, data = [], b""
        for _ in range(2):
            own, records = odd_records(chance)
            data += batch(records, chance.randrange(len(COMPRESSORS)), first=len(pairs))
            pairs += own
        start = chance.choice([0, chance.randrange(len(pairs))])
        expected = [(offset, *pair) for offset, pair in enumerate(pairs)][start:]
        assert [(one.offset, one.key, one.value) for one in read(data, start)] == expected
        assert [one.value for one in pick(data, [start])[0]] == [pairs[start][1]]


def test_whatever_a_batch_holds_the_next_one_is_read_and_nothing_goes_missing_unannounced():
    chance, unreadable = random.Random(2), 0

    def damage(body):
        at = chance.randrange(len(body))
        rest = chance.choice([b"", body[at:], body[at + 1 :]])
        return chance.choice([body[:at] + chance.randbytes(3) + rest, body + b"more", body * 2])

    for _ in range(400):
        _, records = odd_records(chance)
        data = batch(records, chance.randrange(len(COMPRESSORS)), damage=damage)
        *found, last = read(data + batch([record(0, b"next")], first=len(records)), 0)
        assert (last.offset, last.value) == (len(records), b"next")
        assert [one.offset for one in found] == list(range(len(found)))
        assert len(found) == len(records) or isinstance(found[-1], Unreadable)
        unreadable += isinstance(found[-1], Unreadable)
    assert 50 < unreadable < 400


class Written(BatchBuilder):
    """A batch that is sent as it is."""

    def __init__(self, data):
        super().__init__(len(data), 0)
        self._data, self._relative_offset = data, 1

    def _build(self):
        return self._data


def test_a_worker_gets_past_them_all(stack):
    serve(stack)
    events = list(map(as_json, answers("1" * 9)))
    batches = [
        batch([record(0, events[0], headers=NOT_UTF8), record(1, events[1])]),
        batch([record(0, events[2], headers=NOT_UTF8)], GZIP),
        batch([record(0, events[3]), record(0, events[4]), record(900, events[5])]),
        batch([record(0, events[6])], GZIP, damage=lambda body: body + b"left over"),
        batch([record(0, events[7], time=-2), record(1, events[8])]),
    ]

    send_batches(stack, map(Written, batches))
    stack.settle()
    (letter,) = stack.read_json(stack.topics.dead_letters)
    assert (letter["origin"]["offset"], "cannot be read" in letter["cause"]) == (6, True)
    assert len(stack.read(stack.topics.predictions)) == 8
