"""The host on Kafka and Redis: the journal, the modeler that applies it, and the operations."""
