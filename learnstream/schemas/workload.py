"""How much work events are, so that a batch is bounded whatever its events hold."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from learnstream.schemas.event_structs import EventStruct

BATCH_WORK = 16_384
"""About 8,000 ordinary answers, or 250 that name the most skills allowed."""

_VALUES_PER_UNIT = 8
_Item = TypeVar("_Item")


def work_of(event: EventStruct) -> int:
    """One unit for the event, one for each of its skills, and one for every eight values."""
    skills, values = getattr(event, "skills", ()), getattr(event, "values", ())
    return 1 + len(skills) + len(values) // _VALUES_PER_UNIT


def in_batches(
    items: Iterable[_Item], work: Callable[[_Item], int], limit: int = BATCH_WORK
) -> Iterator[list[_Item]]:
    """The items in order, in lists that each end with the item that reaches the limit.

    >>> list(in_batches([2, 2, 5, 1], int, limit=4))
    [[2, 2], [5], [1]]
    """
    batch, done = [], 0
    for item in items:
        batch.append(item)
        done += work(item)
        if done >= limit:
            yield batch
            batch, done = [], 0
    if batch:
        yield batch
