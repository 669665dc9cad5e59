"""`worker` and `replay` need nothing from the `train` extra."""

import sys
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import learnstream
from learnstream.web.demo import BUNDLE
from tests.support.comparing import compare_outputs, json_lines
from tests.support.processes import run_cli
from tests.support.streaming import received


def required_by(name, extras=()):
    """The distribution and all that installing it would bring along."""
    distribution = metadata.distribution(name)
    yield distribution
    for needed in map(Requirement, distribution.requires or ()):
        if not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in ["", *extras]):
            yield from required_by(needed.name, needed.extras)


@pytest.fixture
def bare(tmp_path):
    """Options for a command whose Python sees only what `pip install .` would have installed."""
    packages = tmp_path / "packages"
    packages.mkdir()
    _, *dependencies = required_by("learnstream")
    sources = {
        one.locate_file(file.parts[0])
        for one in dependencies
        for file in one.files
        if file.parts[0] != ".."
    }
    for source in sources | {Path(learnstream.__file__).parent}:
        (packages / source.name).symlink_to(source)
    assert not (packages / "torch").exists()
    python = (sys.executable, "-S", "-P")
    return {"launcher": (*python, "-m", "learnstream"), "env": {"PYTHONPATH": str(packages)}}


def test_worker_and_replay_serve_a_neural_bundle_without_torch(stack, simulated_files, bare):
    worker = stack.start_worker("--model", BUNDLE, **bare)
    stack.run("publish", simulated_files.events, **bare)
    replayed = json_lines(
        run_cli("replay", simulated_files.events, "--model", BUNDLE, **bare).stdout
    )
    assert "posttest" in replayed[0]
    assert not compare_outputs(received(stack), replayed)
    assert worker.stop() == 0


def test_training_without_its_extra_says_what_to_install(simulated_files, tmp_path, bare):
    done = run_cli("train", simulated_files.events, "--out", tmp_path / "out", exits=None, **bare)
    assert done.returncode != 0
    assert "[train]" in done.stderr
