"""Kafka as an outside program sees it: plain kafka-python, with none of our client's help."""

from contextlib import closing
from functools import partial

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError

from tests.support.waiting import wait_until


def unless_kafka_is_busy(question):
    """The answer, or None while a broker that has just started cannot give one."""
    try:
        return question()
    except KafkaError as error:
        if not error.retriable:
            raise


def admin(options):
    return closing(KafkaAdminClient(**options))


def send(options, topic, values, *, key=lambda value: None, partition=lambda value: None):
    """Deliver byte strings in order. Without `key` or `partition`, Kafka's client scatters them."""
    with closing(KafkaProducer(**options, acks="all", linger_ms=5)) as producer:
        sent = [
            producer.send(topic, value=value, key=key(value), partition=partition(value))
            for value in values
        ]
        producer.flush()
        return [future.get() for future in sent]


class TopicReader:
    """Gathers a topic's records from its start, in order within each partition."""

    def __init__(self, options, topic):
        self.topic, self.records = topic, []
        self._consumer = KafkaConsumer(**options, max_poll_records=10_000, fetch_max_wait_ms=100)
        numbers = wait_until(
            lambda: self._consumer.partitions_for_topic(topic), f"topic {topic}", every=0.2
        )
        self._partitions = [TopicPartition(topic, number) for number in sorted(numbers)]
        self._consumer.assign(self._partitions)
        self._consumer.seek_to_beginning()

    def catch_up(self):
        """All the records that the topic has held up to now."""

        def ask():
            self._consumer.topics()  # Asks for fresh metadata: a leader may have moved.
            return self._consumer.end_offsets(self._partitions)

        ends = wait_until(partial(unless_kafka_is_busy, ask), f"the end offsets of {self.topic}")

        def at_end():
            if all(self._consumer.position(part) >= end for part, end in ends.items()):
                return True
            for records in self._consumer.poll(timeout_ms=200).values():
                self.records += records
            return False

        wait_until(at_end, f"the end of {self.topic}", every=0, seconds=300)
        return self.records

    def close(self):
        self._consumer.close()
