"""Kafka and Redis from testcontainers, with the settings of the local processes."""

from contextlib import contextmanager

from testcontainers.core.container import DockerContainer
from testcontainers.core.wait_strategies import LogMessageWaitStrategy

from deploy.stack import kafka, redis
from deploy.stack.server import HOST, free_port


@contextmanager
def kafka_container():
    # The broker tells clients its own address, so the port must be known before it starts.
    port = free_port()
    properties = kafka.SINGLE_NODE | {
        "listeners": f"PLAINTEXT://:{port},CONTROLLER://:9093",
        "advertised.listeners": f"PLAINTEXT://{HOST}:{port}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "controller.quorum.voters": "1@localhost:9093",
    }
    container = _on_loopback(f"apache/kafka:{kafka.VERSION}", port, "Kafka Server started")
    for name, value in properties.items():
        container.with_env("KAFKA_" + name.replace(".", "_").upper(), value)
    with container:
        yield f"{HOST}:{port}"


@contextmanager
def redis_container():
    port = free_port()
    container = _on_loopback("redis:7.2-alpine", port, "Ready to accept connections")
    with container.with_command(
        ["redis-server", *redis.flags(redis.SETTINGS | {"port": str(port)})]
    ):
        yield f"redis://{HOST}:{port}"


def _on_loopback(image, port, started):
    container = DockerContainer(image).waiting_for(LogMessageWaitStrategy(started))
    # with_bind_ports takes no address, and would publish the port on every interface.
    container.ports[f"{port}/tcp"] = (HOST, port)
    return container
