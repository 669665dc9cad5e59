"""Kafka as the cluster host uses it: topics, batches out and ranges in."""
