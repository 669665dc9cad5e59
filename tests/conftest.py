"""Real servers for every test that asks for one. A server that cannot start fails the test.

The shared Kafka and Redis come from testcontainers where a Docker engine answers, and are local
processes otherwise. LEARNSTREAM_TEST_KAFKA and LEARNSTREAM_TEST_REDIS name running ones instead,
which saves their start while developing. Servers that a test kills are always local processes.
"""

import os

import pytest
from hypothesis import HealthCheck, settings

from deploy.stack.kafka import Kafka
from deploy.stack.redis import Redis
from deploy.stack.server import docker_answers

_GIVEN_KAFKA = os.environ.get("LEARNSTREAM_TEST_KAFKA")
_GIVEN_REDIS = os.environ.get("LEARNSTREAM_TEST_REDIS")
_SERVERS = {"kafka_address", "redis_url", "private_kafka", "private_redis", "redis_cluster_url"}

# A developer's own settings must never point a test at a real installation.
for _name in [name for name in os.environ if name.startswith("LEARNSTREAM_")]:
    del os.environ[_name]
# Tests run many small processes at once, which thread pools only slow down.
for _name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(_name, "1")
# Without bytecode, each of them would spend seconds compiling what it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

pytest.register_assert_rewrite("tests.support")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if _SERVERS.intersection(getattr(item, "fixturenames", ())):
            item.add_marker("integration")
    # Files are handed out in this order. Those on servers mostly wait, so the others go between
    # them and use the cores. They also end sooner, since a long one at the end would run alone.
    waiting = dict.fromkeys(item.path for item in items if item.get_closest_marker("integration"))
    computing = dict.fromkeys(item.path for item in items if item.path not in waiting)
    turns = {path: at / len(computing) for at, path in enumerate(computing)}
    turns |= {path: 0.7 * at / len(waiting) for at, path in enumerate(waiting)}
    items.sort(key=lambda item: (item.path.parent.name != "faults", turns[item.path], item.path))


@pytest.fixture(scope="session")
def kafka_address(tmp_path_factory):
    if _GIVEN_KAFKA:
        yield _GIVEN_KAFKA
    elif docker_answers():
        from tests.support.containers import kafka_container

        with kafka_container() as address:
            yield address
    else:
        with Kafka(tmp_path_factory.mktemp("kafka")) as server:
            yield server.address


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    if _GIVEN_REDIS:
        yield _GIVEN_REDIS
    elif docker_answers():
        from tests.support.containers import redis_container

        with redis_container() as url:
            yield url
    else:
        with Redis(tmp_path_factory.mktemp("redis")) as server:
            yield server.url


@pytest.fixture(scope="session")
def redis_cluster_url(tmp_path_factory):
    from tests.support.cluster import three_node_cluster

    with three_node_cluster(tmp_path_factory.mktemp("cluster")) as nodes:
        yield nodes[0].url


@pytest.fixture
def private_kafka(tmp_path):
    """A broker that the test may stop, kill and start again."""
    with Kafka(tmp_path / "kafka") as server:
        yield server


@pytest.fixture
def private_redis(tmp_path):
    """A Redis that the test may flush, reconfigure, stop, kill and start again."""
    with Redis(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def install(kafka_address, redis_url, tmp_path):
    """Makes installations; `install(redis=private_redis.url)` replaces or adds a setting."""
    from tests.support.installation import Installation

    made = []

    def make(**settings):
        shared = {"kafka": kafka_address, "redis": redis_url}
        made.append(Installation(tmp_path, **shared | settings))
        return made[-1]

    yield make
    for installation in made:
        installation.kill_all()
    for installation in made:
        if installation.settings["kafka"] == kafka_address:
            installation.delete_topics()


@pytest.fixture
def stack(install):
    """An installation on the shared servers, with a fresh prefix."""
    return install()


@pytest.fixture
def frozen(monkeypatch):
    """Every command runs as with `--no-learn`, so that workers equal `replay` exactly."""
    monkeypatch.setenv("LEARNSTREAM_LEARN", "false")
