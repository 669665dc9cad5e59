"""A data folder, and `learnstream serve` on it."""

import re

import pytest

from tests.support.processes import LEARNSTREAM, Process
from tests.web.gateways import SECRET, Caller, token


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def serve(folder, tmp_path):
    """Starts `learnstream serve` with tokens, and returns it with a caller."""
    started = []

    def start():
        command = [*LEARNSTREAM, "serve", "--data", folder, "--port", "0"]
        env = {"LEARNSTREAM_TOKEN_SECRET": SECRET}
        started.append(server := Process(command, tmp_path / f"serve-{len(started)}", env))
        server.wait_for_log("/docs")
        address = re.search(r"http://127\.0\.0\.1:\d+", server.log)[0]
        return server, Caller(address, token=token("server", "default"))

    yield start
    for server in started:
        server.kill()
