"""`worker` and `replay` need no extra, and only the networks need torch."""

import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import learnstream
from learnstream.models.bundle_files import load_bundle
from learnstream.web.demo import BUNDLE
from tests.support.comparing import compare_outputs, json_lines
from tests.support.processes import run_cli
from tests.support.streaming import received

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


def required_by(name, extras=()):
    """The distribution and all that installing it would bring along."""
    distribution = metadata.distribution(name)
    yield distribution
    for needed in map(Requirement, distribution.requires or ()):
        if not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in ["", *extras]):
            yield from required_by(needed.name, needed.extras)


def installed(tmp_path, *more):
    """Options for a command whose Python sees only what `pip install .` brings, and `more`."""
    packages = tmp_path / "packages"
    packages.mkdir()
    needs = map(Requirement, [*PROJECT["dependencies"], *more])
    dependencies = [one for need in needs for one in required_by(need.name, need.extras)]
    sources = {
        one.locate_file(file.parts[0])
        for one in dependencies
        for file in one.files
        if file.parts[0] != ".."
    }
    for source in sources | {Path(learnstream.__file__).parent}:
        (packages / source.name).symlink_to(source)
    # An installed package can look up its own version.
    (packages / "learnstream-0.dist-info").mkdir()
    (packages / "learnstream-0.dist-info/METADATA").write_text("Name: learnstream\nVersion: 0\n")
    assert not (packages / "torch").exists()
    python = (sys.executable, "-S", "-P")
    return {"launcher": (*python, "-m", "learnstream"), "env": {"PYTHONPATH": str(packages)}}


@pytest.fixture
def bare(tmp_path):
    return installed(tmp_path)


def test_worker_and_replay_serve_a_neural_bundle_without_torch(stack, simulated_files, bare):
    worker = stack.start_worker("--model", BUNDLE, "--no-learn", **bare)
    stack.run("publish", simulated_files.events, **bare)
    replayed = json_lines(
        run_cli("replay", simulated_files.events, "--model", BUNDLE, "--no-learn", **bare).stdout
    )
    assert "posttest" in replayed[0]
    assert not compare_outputs(received(stack), replayed)
    assert worker.stop() == 0


def test_training_without_its_extra_says_what_to_install(simulated_files, tmp_path, bare):
    done = run_cli("train", simulated_files.events, "--out", tmp_path / "out", exits=None, **bare)
    assert done.returncode != 0
    assert "[fit]" in done.stderr


def test_all_but_the_networks_train_without_torch(simulated_files, tmp_path):
    fit = installed(tmp_path, *PROJECT["optional-dependencies"]["fit"])
    command = ("train", simulated_files.events, "--out", tmp_path / "out")
    done = run_cli(*command, "--posttest", simulated_files.posttest, **fit)
    assert "neural networks were left out" in done.stderr
    bundle = load_bundle(tmp_path / "out")
    assert set(bundle.skill_models) == {"bkt", "pfm", "logistic"}
    assert bundle.posttest.linear and not bundle.posttest.network
    assert "needs torch" in run_cli(*command, "--only", "lstm", exits=1, **fit).stderr
