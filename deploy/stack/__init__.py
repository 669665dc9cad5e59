"""Apache Kafka and Redis as local processes, for development, tests and benchmarks."""
