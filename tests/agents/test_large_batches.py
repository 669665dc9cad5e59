"""Batches that expand to far more than they weigh."""

import json
import struct
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import zstandard
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.util import calc_crc32c

from learnstream.hosts.cluster.kafka.batches import Unreadable, unpack
from tests.agents.helpers import send_batches, serve, varints
from tests.support.waiting import wait_until

MEGABYTE = 2**20
CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}


def batch_of(values, codec):
    batch = BatchBuilder(2**31 - 1, CODECS[codec])
    for value in values:
        batch.append(timestamp=1, key=None, value=value)
    return bytes(batch._build())


def records_of(data):
    return (record for part in unpack(data, 0)[0] for record in part.records)


@pytest.mark.parametrize("codec", CODECS)
def test_every_record_comes_out_whole_wherever_the_pieces_end(codec):
    values = [None, b"", *(b"%d" % number * (number * 37 % 2000) for number in range(900))]
    values.insert(500, b"x" * MEGABYTE)
    found = list(records_of(batch_of(values, codec)))
    assert [record.value for record in found] == values
    assert [record.offset for record in found] == list(range(len(values)))


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_a_record_past_the_limit_is_skipped_without_being_held(codec):
    data = batch_of([b"before", bytes(40 * MEGABYTE), b"after"], codec)
    tracemalloc.start()
    before, skipped, after = records_of(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (before.value, after.value, after.offset) == (b"before", b"after", 2)
    assert isinstance(skipped, Unreadable)
    assert skipped.offset == 1
    assert peak < 4 * MEGABYTE


class ZstdBatch(BatchBuilder):
    """A batch that is compressed as it is written. Each value is a list of its pieces."""

    def __init__(self, values):
        super().__init__(MEGABYTE, 0)
        stream, body = zstandard.ZstdCompressor().compressobj(), []
        for offset, pieces in enumerate(values):
            size = sum(map(len, pieces))
            start = b"\0" + varints(0, offset, -1, size)
            for piece in varints(len(start) + size + 1), start, *pieces, varints(0):
                body.append(stream.compress(piece))
        count = self._relative_offset = offset + 1
        checked = struct.pack(">hiqqqhii", CODECS["zstd"], count - 1, 1, 1, -1, -1, -1, count)
        checked += b"".join(body) + stream.flush()
        self._buffer = struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, calc_crc32c(checked))
        self._buffer += checked


def test_a_worker_applies_a_huge_batch_and_dead_letters_a_bomb_in_little_memory(stack):
    padding = b" " * 60_000

    def event(number):
        fields = {"type": "response", "event_id": f"e{number}", "student_id": f"s{number % 500}"}
        return [json.dumps(fields | {"correct": True}).encode(), padding]

    worker = serve(stack)
    process, bomb = psutil.Process(worker.pid), [bytes(MEGABYTE)] * 300
    before = process.memory_info().rss
    send_batches(stack, [ZstdBatch([event(0), bomb]), ZstdBatch(map(event, range(1, 5000)))])
    sizes = []
    with ThreadPoolExecutor() as threads:
        settling = threads.submit(stack.settle)
        wait_until(lambda: sizes.append(process.memory_info().rss) or settling.done(), seconds=400)
    settling.result()
    assert max(sizes) - before < 200 * MEGABYTE
    assert len(stack.read(stack.topics.predictions)) == 5000
    (letter,) = stack.read_json(stack.topics.dead_letters)
    assert letter["origin"] == {"topic": stack.topics.gameplay, "partition": 0, "offset": 1}
    assert "over the limit of 4,194,304" in letter["cause"]
