"""A tutor on kafka-python alone: prints the decisions that Kafka holds, and each new one."""

import json
import os

from kafka import KafkaConsumer

brokers = os.environ.get("LEARNSTREAM_KAFKA", "127.0.0.1:9092").split(",")
topic = os.environ.get("LEARNSTREAM_PREFIX", "learnstream") + ".decisions"
latest = {}

# With no group, it reads every partition from its start. Only a worker should create the topic.
consumer = KafkaConsumer(
    topic, bootstrap_servers=brokers, auto_offset_reset="earliest", allow_auto_create_topics=False
)
for record in consumer:
    if record.key == b"compact":
        continue
    if record.value is None:  # The student was erased.
        if held := latest.pop(record.key, None):
            print(f"{held['student_id']}, {held['skill']}: forgotten", flush=True)
        continue
    new, held = json.loads(record.value), latest.get(record.key)
    # Outputs can repeat, or come out of order.
    if not held or (new["generation"], new["seq"]) > (held["generation"], held["seq"]):
        latest[record.key] = new
        print(f"{new['student_id']}, {new['skill']}: {new['reason'] or 'go on'}", flush=True)
