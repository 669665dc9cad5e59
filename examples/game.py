"""A game that publishes what a simulated student does. Needs a running `learnstream worker`."""

from datetime import UTC, datetime
from uuid import uuid4

from learnstream.client import Publisher
from learnstream.simulation import SimulatedStudent

student = SimulatedStudent(f"sim-{uuid4().hex[:6]}", group="examples", start=datetime.now(UTC))

with Publisher() as publisher:
    # Pre-test and survey answers come first, if the game has any.
    count = publisher.publish(student.profile())

    # An event is a dict of its fields, or a model from learnstream.schemas.events.
    count += publisher.publish(
        {
            "type": "action",
            "event_id": str(uuid4()),  # Send the same id again if you ever retry.
            "student_id": student.student_id,
            "group": student.group,
            "timestamp": student.now,
            "action": "move",
            "location": "camp",
        }
    )

    # Many events in one call are sent together, which is much faster.
    count += publisher.publish(student.step() for _ in range(100))

print(f"Published {count} events of {student.student_id}")
