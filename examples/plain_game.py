"""A game on kafka-python alone: sends a made-up student's answers to a running worker."""

import json
import os
from datetime import UTC, datetime
from uuid import uuid4

from kafka import KafkaProducer

brokers = os.environ.get("LEARNSTREAM_KAFKA", "127.0.0.1:9092").split(",")
topic = os.environ.get("LEARNSTREAM_PREFIX", "learnstream") + ".responses"
student = f"sim-{uuid4().hex[:6]}"

producer = KafkaProducer(
    bootstrap_servers=brokers, acks="all", enable_idempotence=True, allow_auto_create_topics=False
)
for skill, correct in (("sums", True), ("fractions", False)):
    for number in range(20):
        answer = {
            "type": "response",
            "event_id": str(uuid4()),  # Send the same id again if you ever retry.
            "student_id": student,
            "timestamp": datetime.now(UTC).isoformat(),
            "item": f"{skill}-{number}",
            "skills": [skill],
            "correct": correct,
        }
        # One key for each student keeps their events in order. `get` raises if Kafka refuses.
        producer.send(topic, key=student.encode(), value=json.dumps(answer).encode()).get()
producer.close()

print(f"Published the answers of {student}")
