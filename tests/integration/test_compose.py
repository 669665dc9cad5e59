"""What can be checked of docker-compose.yml without a Docker engine."""

from pathlib import Path

import pytest
import yaml

from deploy.stack import kafka, redis
from tests.support.processes import run_cli

SERVICES = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_bytes())[
    "services"
]


def test_ports_are_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert sorted(ports) == [f"127.0.0.1:{port}:{port}" for port in (6379, 8000, 9092)]


def test_the_servers_are_those_that_the_tests_run():
    assert SERVICES["kafka"]["image"] == f"apache/kafka:{kafka.VERSION}"
    assert SERVICES["redis"]["command"] == ["redis-server", *redis.flags(redis.SETTINGS)]


@pytest.mark.parametrize("service", ["worker", "gateway", "demo"])
def test_each_command_has_the_options_that_it_is_given(service):
    run_cli(*SERVICES[service]["command"], "--help")
