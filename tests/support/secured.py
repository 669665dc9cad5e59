"""Kafka and Redis behind TLS and passwords, with a throwaway certificate authority."""

import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from deploy.stack.kafka import Kafka
from deploy.stack.redis import Redis
from deploy.stack.server import HOST, free_port, program

USER = "tutor"
KAFKA_PASSWORD = "kafka-test-password"
REDIS_PASSWORD = "redis/test@password"

_LOGIN = "org.apache.kafka.common.security"


class Secured(NamedTuple):
    """Groups of settings for `Installation`, and an authority that signed nothing of ours."""

    sasl: dict
    client_certificate: dict
    redis: dict
    other_authority: Path


@contextmanager
def secured_servers(directory):
    authority, _ = _certificate(directory, "authority")
    other_authority, _ = _certificate(directory, "other")
    server = _certificate(directory, "server", signed_by=authority)
    certificate, key = _certificate(directory, "client", signed_by=authority)
    ports = {"SASL_SSL": free_port(), "SSL": free_port()}
    with (
        _kafka(directory / "kafka", ports, authority, *server),
        _redis(directory / "redis", *server) as redis,
    ):
        yield Secured(
            sasl={
                "kafka": f"{HOST}:{ports['SASL_SSL']}",
                "kafka_ca_file": authority,
                "kafka_username": USER,
                "kafka_password": KAFKA_PASSWORD,
            },
            client_certificate={
                "kafka": f"{HOST}:{ports['SSL']}",
                "kafka_ca_file": authority,
                "kafka_cert_file": certificate,
                "kafka_key_file": key,
            },
            redis={
                "redis": f"rediss://:{quote(REDIS_PASSWORD, safe='')}@{HOST}:{redis.port}",
                "redis_ca_file": authority,
            },
            other_authority=other_authority,
        )


def _certificate(directory, name, signed_by=None):
    """An authority has no key usage, as in Kafka's own guide. Python 3.13 would refuse that."""
    certificate, key = directory / f"{name}.pem", directory / f"{name}.key"
    command = [
        *(program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"),
        *("-subj", f"/CN={name}", "-out", certificate, "-keyout", key),
    ]
    if signed_by:
        command += ["-CA", signed_by, "-CAkey", signed_by.with_suffix(".key")]
        command += ["-addext", f"subjectAltName=IP:{HOST}", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


def _kafka(directory, ports, authority, certificate, key):
    keystore = certificate.with_name("keystore.pem")
    keystore.write_text(key.read_text() + certificate.read_text())
    scram = ("SCRAM-SHA-256", "SCRAM-SHA-512")
    logins = dict.fromkeys(scram, f"{_LOGIN}.scram.ScramLoginModule required;")
    logins["PLAIN"] = f'{_LOGIN}.plain.PlainLoginModule required user_{USER}="{KAFKA_PASSWORD}";'
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keystore,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": authority,
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": ",".join(logins),
    } | {
        f"listener.name.sasl_ssl.{name.lower()}.sasl.jaas.config": login
        for name, login in logins.items()
    }
    users = tuple(f"--add-scram={name}=[name={USER},password={KAFKA_PASSWORD}]" for name in scram)
    return Kafka(directory, properties=properties, listeners=ports, format_options=users)


def _redis(directory, certificate, key):
    port = free_port()
    options = {
        "port": "0",
        "tls-port": str(port),
        "tls-cert-file": str(certificate),
        "tls-key-file": str(key),
        "tls-auth-clients": "no",
        "requirepass": REDIS_PASSWORD,
    }
    return Redis(directory, port, options=options)
