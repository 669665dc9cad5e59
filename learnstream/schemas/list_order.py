"""The order in which the events of one list apply, wherever it is sent."""

from collections.abc import Sequence
from typing import Any, TypeVar

from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.events import Event

_Event = TypeVar("_Event", bound=Event | EventStruct)


def list_order(
    events: Sequence[Event | EventStruct | None], ties: Sequence[Any] | None = None
) -> list[int]:
    """Places in applying order: each student's dated events by time, in the places that they had.

    No event passes an undated one of its student. Equal times go by `ties`, or stay in order.
    """
    runs: list[list[tuple[Any, Any, int]]] = []
    open_runs: dict[tuple[str, str], list[tuple[Any, Any, int]]] = {}
    for place, event in enumerate(events):
        if event is None:
            continue
        student = event.course, event.student_id
        if event.timestamp is None:
            open_runs.pop(student, None)
            continue
        if student not in open_runs:
            runs.append(open_runs.setdefault(student, []))
        open_runs[student].append((event.timestamp, ties[place] if ties else 0, place))
    order = list(range(len(events)))
    for run in runs:
        for (_, _, place), (_, _, taken) in zip(run, sorted(run), strict=True):
            order[place] = taken
    return order


def in_list_order(events: Sequence[_Event]) -> list[_Event]:
    """The events themselves, in that order."""
    return [events[place] for place in list_order(events)]
