"""Where Kafka and Redis are, and how to reach them."""

import ssl
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from learnstream.schemas.settings import Settings
from learnstream.schemas.topics import Topics


class KafkaSettings(Settings):
    """How to reach Kafka."""

    kafka: str = Field(default="127.0.0.1:9092", description="Brokers, as host:port,host:port.")
    prefix: str = Field(
        default="learnstream",
        pattern=r"^[A-Za-z0-9._-]{1,200}$",
        description="Starts the name of every topic, consumer group and Redis key.",
    )
    kafka_tls: bool = Field(default=False, description="Use TLS. Implied by the files below.")
    kafka_ca_file: Path | None = Field(default=None, description="Trust this authority (PEM).")
    kafka_cert_file: Path | None = Field(default=None, description="Client certificate (PEM).")
    kafka_key_file: Path | None = Field(default=None, description="Its private key (PEM).")
    kafka_username: str | None = Field(default=None, description="Log in with SASL.")
    kafka_password: str | None = Field(
        default=None, repr=False, description="Best set as LEARNSTREAM_KAFKA_PASSWORD."
    )
    kafka_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = Field(
        default="SCRAM-SHA-512", description="The SASL mechanism."
    )

    @property
    def topics(self) -> Topics:
        return Topics.under(self.prefix)

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments that kafka-python and aiokafka both take."""
        options: dict[str, Any] = {
            "bootstrap_servers": [broker.strip() for broker in self.kafka.split(",")],
            "security_protocol": "PLAINTEXT",
        }
        if self.kafka_tls or self.kafka_ca_file or self.kafka_cert_file:
            context = ssl.create_default_context(cafile=self.kafka_ca_file)
            if self.kafka_cert_file:
                context.load_cert_chain(self.kafka_cert_file, self.kafka_key_file)
            options |= {"security_protocol": "SSL", "ssl_context": context}
        if self.kafka_username:
            options |= {
                "security_protocol": f"SASL_{options['security_protocol']}",
                "sasl_mechanism": self.kafka_mechanism,
                "sasl_plain_username": self.kafka_username,
                "sasl_plain_password": self.kafka_password,
            }
        return options


class RedisSettings(Settings):
    """How to reach Redis."""

    redis: str = Field(
        default="redis://127.0.0.1:6379",
        repr=False,
        description="redis://[:password@]host:port, or rediss:// for TLS.",
    )
    redis_ca_file: Path | None = Field(default=None, description="Trust this authority (PEM).")
    redis_cluster: bool = Field(default=False, description="The address is a Redis Cluster node.")
