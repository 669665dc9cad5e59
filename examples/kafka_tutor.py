"""A tutor on Kafka: publishes a simulated student's answers, and obeys each stop that it hears."""

from datetime import UTC, datetime
from uuid import uuid4

from learnstream.client import Publisher, Subscriber
from learnstream.simulation import SKILLS, SimulatedStudent

NEXT_STEP = {
    "mastered": "move on",
    "wheel_spinning": "call the teacher",
    "plateau": "try another kind of practice",
    "limit": "enough for now",
}

student = SimulatedStudent(f"sim-{uuid4().hex[:6]}", group="examples", start=datetime.now(UTC))
p_correct = dict.fromkeys(SKILLS[:3], 0.0)

# The subscriber is made before anything is published, so it cannot miss a reply.
with Subscriber() as subscriber, Publisher() as publisher:
    while p_correct:
        weakest = min(p_correct, key=p_correct.get)
        answer = student.answer(weakest)
        publisher.publish(answer)
        status = subscriber.wait_for(answer).skills[weakest]
        p_correct[weakest] = status.p_correct
        print(f"{weakest}: {'right' if answer.correct else 'wrong'}, now {status.p_correct:.2f}")
        if status.stop:
            del p_correct[weakest]
            print(f"STOP {weakest}: {status.reason}, so {NEXT_STEP[status.reason]}")
            print(f"Come back to it from {status.review_at or status.retry_at:%d %B, %H:%M} UTC")
