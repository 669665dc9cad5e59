"""The gateway in front of Kafka, the workers and Redis."""
