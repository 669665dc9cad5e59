"""A cursor gives its agent every chunk in order."""

from learnstream.runtime.cluster.kafka.chunks import Cursor


def test_a_chunk_that_faust_dropped_is_read_again_with_those_after_it():
    cursor = Cursor("topic", 0, "id", start=0, done=0)
    first, _, third, fourth = (cursor.chunk((), end) for end in (10, 20, 30, 40))
    assert [cursor.take(chunk) for chunk in (first, third, fourth)] == [True, False, False]
    again = cursor.chunk((), 25)
    assert (again.start, cursor.take(again)) == (10, True)
