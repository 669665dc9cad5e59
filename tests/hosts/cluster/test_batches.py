"""Records come out of a broker's replies whole, however the bytes arrive."""

import random
import struct
from types import SimpleNamespace

import pytest
from aiokafka.errors import CorruptRecordException
from aiokafka.producer.message_accumulator import BatchBuilder

from learnstream.hosts.cluster.kafka.batches import pick, unpack
from learnstream.hosts.cluster.kafka.replies import Replies


def batch_at(offsets, codec=0):
    """Each value names its offset. Gaps between the offsets are as compaction leaves them."""
    batch = BatchBuilder(2**20, codec)
    for offset in offsets:
        batch._builder.append(offset - offsets[0], 1, b"key", b"value %d" % offset * 20, [])
    return struct.pack(">q", offsets[0]) + bytes(batch._builder.build())[8:]


@pytest.mark.parametrize("codec", [0, 4], ids=["plain", "compressed by the broker"])
def test_picking_gives_the_wanted_records_of_whole_and_compacted_batches(codec):
    chance, batches = random.Random(1), [range(10, 60), range(60, 120, 3), range(130, 150)]
    data = b"".join(batch_at(offsets, codec) for offsets in batches)
    cut_short = data + batch_at(range(150, 200), codec)[:-1]
    for _ in range(50):
        wanted = sorted(chance.sample(range(200), chance.randint(1, 30)))
        records, reached = pick(cut_short, wanted)
        present = [offset for offset in wanted if any(offset in own for own in batches)]
        assert [(one.offset, one.value) for one in records] == [
            (offset, b"value %d" % offset * 20) for offset in present
        ]
        assert reached == 150 or wanted[-1] < reached < 150


def test_a_damaged_batch_is_refused():
    data = bytearray(batch_at(range(5)))
    data[-9] ^= 1
    with pytest.raises(CorruptRecordException):
        pick(bytes(data), [2])
    with pytest.raises(CorruptRecordException):
        list(unpack(bytes(data), 0)[0])


def test_replies_of_any_size_are_handed_over_whole_wherever_the_socket_cuts_them():
    chance, heard = random.Random(1), []
    sizes = [0, 5_000_000, *(chance.choice([3, 900, 16_380, 70_000]) for _ in range(60))]
    sent = [chance.randbytes(size) for size in sizes]
    left = memoryview(b"".join(struct.pack(">I", len(reply)) + reply for reply in sent))
    transport = SimpleNamespace(get_protocol=lambda: None, set_protocol=lambda _: None)
    replies = Replies(
        SimpleNamespace(_writer=SimpleNamespace(transport=transport), _handle_frame=heard.append)
    )
    while left:
        room = replies.get_buffer(-1)
        count = min(len(room), len(left), chance.choice([1, 3, 1000, 10**6]))
        assert count
        room[:count], left = left[:count], left[count:]
        replies.buffer_updated(count)
    assert heard == sent
