"""How many records a poll takes from each partition, so that a flood starves no other."""

from collections.abc import Mapping

from learnstream.runtime.cluster.kafka.log import CHUNK_RECORDS, Place

SMALL_SHARE = 1024
_MANY_PARTITIONS = 4


def shares(unread: Mapping[Place, int]) -> dict[Place, int]:
    """The most to take from each partition whose turn it is. `unread` has the longest wait first.

    Those that keep up and those that are behind each have a chunk's room, so neither starves the
    other. When many are behind, one takes all of it: a student who recurs in it is stored once.
    """
    behind = [place for place, count in unread.items() if count > SMALL_SHARE]
    share = CHUNK_RECORDS if len(behind) >= _MANY_PARTITIONS else SMALL_SHARE
    given, room = {}, CHUNK_RECORDS
    for place, count in unread.items():
        if count <= SMALL_SHARE and room > 0:
            given[place] = SMALL_SHARE
            room -= count
    return given | dict.fromkeys(behind[: CHUNK_RECORDS // share], share)
