"""Where students are kept: one `Host`, on SQLite or on Kafka and Redis, and the rules both obey."""
