"""A test that asks for `host`, `site` or `cli` runs on both hosts, with frozen parameters.

The demo's bundle serves the default course, and the starter each test's own `course`.
"""

import pytest

from learnstream.cli.app import app
from learnstream.engine.engine import Engine
from learnstream.hosts.opening import Cluster
from learnstream.schemas.settings import EngineSettings
from learnstream.web.demo import BUNDLE
from tests.hosts.hosts import OPTIONS, Site, opened
from tests.support.installation import Installation
from tests.web.conftest import HOSTS, course, demo_engine

__all__ = ["course", "demo_engine"]


@pytest.fixture(scope="session")
def frozen_engine():
    return Engine.from_settings(EngineSettings(model=[BUNDLE, "starter"], learn=False))


@pytest.fixture(scope="module")  # A rebuild in one file would raise the next one's generations.
def frozen_cluster(kafka_address, redis_url, tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("c"), kafka=kafka_address, redis=redis_url)
    try:
        installation.wait_until_ready(installation.start_worker("--partitions", "2", *OPTIONS))
        yield installation
    finally:
        installation.kill_all()
        installation.delete_topics()


@pytest.fixture(scope="module", params=HOSTS)
def site(request, tmp_path_factory):
    if request.param == "embedded":
        folder = tmp_path_factory.mktemp("data")
        return Site(folder, ["--data", folder])
    cluster = request.getfixturevalue("frozen_cluster")
    flags = [part for name, value in cluster.settings.items() for part in (f"--{name}", value)]
    return Site(Cluster(cluster.kafka, cluster.redis, wait_seconds=100), flags)


@pytest.fixture(scope="module")
def host(site, frozen_engine):
    with opened(site.settings, frozen_engine) as serving:
        yield serving


@pytest.fixture
def run(capsys):
    """Runs a command in this process, which spares its start, and gives its two streams."""

    def run(*arguments):
        capsys.readouterr()
        app(list(map(str, arguments)), standalone_mode=False)
        return capsys.readouterr()

    return run


@pytest.fixture
def cli(run, site, host):
    """Runs a command against the host, and waits for what it set off."""

    def cli(*arguments):
        streams = run(*arguments, *site.flags)
        host.settle()
        return streams

    return cli
