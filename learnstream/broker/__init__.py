"""Blocking Kafka clients on librdkafka, whose every failure says what to do about it."""

from learnstream.broker.records import Reader, Record, Writer

__all__ = ["Reader", "Record", "Writer"]
