"""Each API test runs on both hosts. The starter bundle serves any course, so each has its own.

The shared hosts do not learn, since a cluster's outputs would then depend on its timing.
"""

import shutil
from contextlib import ExitStack
from uuid import uuid4

import pytest
from playwright.sync_api import expect, sync_playwright

from learnstream.engine.engine import Engine
from learnstream.hosts.opening import Cluster, open_host
from learnstream.models.bundle_files import load_bundle
from learnstream.web.demo import BUNDLE
from tests.support.installation import Installation
from tests.web.gateways import SECRET, Caller, serving, token

HOSTS = ["embedded", pytest.param("cluster", marks=pytest.mark.integration)]


@pytest.fixture(scope="module", params=HOSTS)
def new_place(request, tmp_path_factory):
    """Makes a new data folder each time, or gives the one cluster."""
    if request.param == "embedded":
        return lambda: tmp_path_factory.mktemp("data")
    cluster = request.getfixturevalue("cluster")
    return lambda: Cluster(cluster.kafka, cluster.redis, wait_seconds=100)


@pytest.fixture(scope="module")
def new_host(new_place):
    return lambda: open_host(new_place(), Engine(learn=False))


@pytest.fixture
def place(new_place):
    """Where a test's students are kept, for one that stops and starts its gateway."""
    return new_place()


@pytest.fixture(scope="package")
def cluster(kafka_address, redis_url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    installation = Installation(folder, kafka=kafka_address, redis=redis_url)
    try:
        installation.wait_until_ready(installation.start_worker("--partitions", "2", "--no-learn"))
        yield installation
    finally:
        installation.kill_all()
        installation.delete_topics()


@pytest.fixture(scope="module")
def open_address(new_host):
    with serving(new_host()) as address:
        yield address


@pytest.fixture(scope="module")
def guarded_address(new_host):
    with serving(new_host(), token_secret=SECRET) as address:
        yield address


@pytest.fixture
def course():
    return f"course-{uuid4().hex[:8]}"


@pytest.fixture
def api(open_address, course):
    """A caller of a gateway that has no tokens."""
    with Caller(open_address, course) as caller:
        yield caller


@pytest.fixture
def holder(guarded_address, course):
    """Makes callers that hold a token: `holder("player", "s1", ["7a"])`."""
    with ExitStack() as callers:

        def hold(role, student=None, groups=(), seconds=600):
            held = token(role, course, student, groups, seconds)
            return callers.enter_context(Caller(guarded_address, course, held))

        yield hold


@pytest.fixture(scope="session")
def demo_engine():
    return Engine([load_bundle(BUNDLE)])


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need Chromium on the PATH"
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        # Chromium's sandbox cannot start as root, which is how containers run tests.
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-sandbox"])


@pytest.fixture
def page(browser):
    """Fails its test on a script error, or on a request that leaves this machine."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(120_000)
    page.on("pageerror", faults.append)
    page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
    yield page
    page.close()
    assert faults == []
