"""Events for tests of the class page."""

import json
from datetime import UTC, datetime, timedelta

from learnstream.schemas.events import dump_event
from learnstream.simulation import simulate_class


def ago(**span):
    return (datetime.now(UTC) - timedelta(**span)).isoformat()


def dated(events, **span):
    return [event | {"timestamp": ago(**span)} for event in events]


def simulated(students, steps):
    return [json.loads(dump_event(one)) for one in simulate_class(students, steps=steps).events]
