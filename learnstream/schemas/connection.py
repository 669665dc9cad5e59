"""Where Kafka and Redis are, and how to reach them."""

import re
import ssl
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, FilePath, model_validator

from learnstream.schemas.errors import InputError
from learnstream.schemas.settings import Settings
from learnstream.schemas.topics import Topics

_BROKER = re.compile(r"(\[[\w:.%]+\]|[\w.-]+)(:(?P<port>[0-9]{1,5}))?")


class KafkaSettings(Settings):
    """How to reach Kafka."""

    kafka: str = Field(default="127.0.0.1:9092", description="Brokers, as host:port,host:port.")
    prefix: str = Field(
        default="learnstream",
        pattern=r"^[A-Za-z0-9._-]{1,200}$",
        description="Starts the name of every topic, consumer group and Redis key.",
    )
    kafka_tls: bool = Field(default=False, description="Use TLS. Implied by the files below.")
    kafka_ca_file: FilePath | None = Field(default=None, description="Trust this authority (PEM).")
    kafka_cert_file: FilePath | None = Field(default=None, description="Client certificate (PEM).")
    kafka_key_file: FilePath | None = Field(default=None, description="Its private key (PEM).")
    kafka_username: str | None = Field(default=None, description="Log in with SASL.")
    kafka_password: str | None = Field(
        default=None, repr=False, description="Best set as LEARNSTREAM_KAFKA_PASSWORD."
    )
    kafka_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = Field(
        default="SCRAM-SHA-512", description="The SASL mechanism; not IAM or OAUTHBEARER."
    )

    @model_validator(mode="after")
    def _can_be_used(self) -> Self:
        for broker in self._brokers():
            address = _BROKER.fullmatch(broker)
            if not address or int(address["port"] or 0) >= 2**16:
                raise ValueError("kafka: write the brokers as host:port,host:port")
        if bool(self.kafka_username) != bool(self.kafka_password):
            raise ValueError("kafka_username and kafka_password are needed together")
        if self.kafka_key_file and not self.kafka_cert_file:
            raise ValueError("kafka_key_file needs kafka_cert_file")
        return self

    @property
    def topics(self) -> Topics:
        return Topics.under(self.prefix)

    def client_options(self) -> dict[str, Any]:
        """The address and the login, as aiokafka and kafka-python take them."""
        options: dict[str, Any] = {
            "bootstrap_servers": self._brokers(),
            "security_protocol": "PLAINTEXT",
        }
        if self.kafka_tls or self.kafka_ca_file or self.kafka_cert_file:
            options |= {"security_protocol": "SSL", "ssl_context": self._tls_context()}
        if self.kafka_username:
            options |= {
                "security_protocol": f"SASL_{options['security_protocol']}",
                "sasl_mechanism": self.kafka_mechanism,
                "sasl_plain_username": self.kafka_username,
                "sasl_plain_password": self.kafka_password,
            }
        return options

    def librdkafka_options(self) -> dict[str, Any]:
        """The same, as confluent-kafka takes them."""
        options = {
            "bootstrap.servers": ",".join(self._brokers()),
            "security.protocol": self.client_options()["security_protocol"],
            "ssl.ca.location": self.kafka_ca_file or ssl.get_default_verify_paths().cafile,
            "ssl.certificate.location": self.kafka_cert_file,
            "ssl.key.location": self.kafka_key_file or self.kafka_cert_file,
            "sasl.mechanism": self.kafka_username and self.kafka_mechanism,
            "sasl.username": self.kafka_username,
            "sasl.password": self.kafka_password,
        }
        return {name: str(value) for name, value in options.items() if value}

    def addresses(self) -> list[tuple[str, int]]:
        """The host and port of each broker."""
        parts = [urlsplit(f"//{broker}") for broker in self._brokers()]
        return [(part.hostname or "", part.port or 9092) for part in parts]

    def _brokers(self) -> list[str]:
        return [broker.strip() for broker in self.kafka.split(",")]

    def _tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.kafka_ca_file)
            if self.kafka_cert_file:
                context.load_cert_chain(self.kafka_cert_file, self.kafka_key_file)
        except ssl.SSLError as error:
            raise InputError(f"a certificate or key file for Kafka is unusable: {error}") from None
        # As librdkafka checks. Python 3.13 would refuse an authority that has no key usage.
        context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST
        return context


class RedisSettings(Settings):
    """How to reach Redis."""

    redis: str = Field(
        default="redis://127.0.0.1:6379",
        repr=False,
        description="redis://[:password@]host:port, or rediss:// for TLS.",
    )
    redis_ca_file: FilePath | None = Field(default=None, description="Trust this authority (PEM).")
    redis_cluster: bool = Field(default=False, description="The address is a Redis Cluster node.")
