"""The cache of compiled kernels."""

import os
import subprocess
import sys

import pytest

KERNEL = """
from learnstream.models.compiled import compiled
from learnstream.trial.helper import offset
given = 1

@compiled
def kernel(number):
    return number + offset()
"""
HELPER = "from learnstream.models.compiled import formula\n@formula\ndef offset():\n    return {}\n"
WITH_A_CONSTANT = KERNEL.replace("offset()", "offset")
# The kernel's module does not import the one that registers its formula.
WITH_A_REGISTRY = """
from importlib import import_module
from learnstream.models.compiled import compiled
given = 1

def make(name):
    offset = import_module(f"learnstream.trial.{name}").offset
    return compiled(lambda number: number + offset())

kernel = make("helper")
"""
FROM_THE_MODELS = """
import sys
from learnstream import models, schemas
models.__path__.append(f"{sys.argv[1]}/models")
schemas.__path__.append(f"{sys.argv[1]}/schemas")
from learnstream.models.added import *
"""
MADE_TWICE = """
from learnstream.models.compiled import compiled
given = 1

def make(offset):
    return compiled(lambda number: number + offset)

make(10)(given)
kernel = make(20)
"""
WITH_A_CLASS = """
from collections import namedtuple
from learnstream.models.compiled import compiled
{name} = namedtuple("{name}", "number")
given = {name}(1)

@compiled
def kernel(row):
    return row.number
"""
# Even root, whom permissions do not stop, then finds every folder unwritable.
READ_ONLY = """
import os, sys
def refuse(event, arguments):
    if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        raise PermissionError
sys.addaudithook(refuse)
"""
# There is room for a small file, and none for a kernel.
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
RUN = """
import sys, learnstream
learnstream.__path__.append(sys.argv[1])
from learnstream.trial.kernel import *
print(kernel(given), "loaded" if kernel.stats.cache_hits else "compiled")
"""
SERVE = """
import gc
from dataclasses import replace
import numpy as np
from learnstream.models.bundle_files import load_bundle
from learnstream.engine.engine import Engine
from learnstream.engine.explanation import explain
from learnstream.schemas.settings import PolicySettings
from learnstream.simulation import simulate_class
from learnstream.web.demo import BUNDLE
from tests.engine.helpers import answers, bkt_bundle

def signatures():
    kernels = [one for one in gc.get_objects() if type(one).__name__ == "CPUDispatcher"]
    return {(one.py_func, kinds) for one in kernels for kinds in one.signatures}

demo = load_bundle(BUNDLE)
for predictor in "best", "bkt":
    Engine([demo], predictor=predictor).warm_up()
warm = signatures()
by_item = replace(demo.skill_models["bkt"], by_item=np.full((demo.items.rows, 2), 0.2))
blend = replace(
    demo,
    skill_models={**demo.skill_models, "bkt": by_item},
    blend_weights=dict.fromkeys(demo.skill_models, 0.25),
)
events = [*answers("1", skills=()), *answers("101", start=1, skills=("a", "b"))]
events += simulate_class(2).events
for bundle in demo, blend, bkt_bundle(0.2, 0.1, 0.2, 0.1):
    engine = Engine([bundle], policy=PolicySettings(policy="similarity"))
    for batch in events[:1], events[1:2], events:
        for key, state in engine.step({}, batch).states.items():
            engine.status(key, state), explain(engine, key, state)
print(len(warm), *(signatures() - warm))
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "trial").mkdir()
    (tmp_path / "trial" / "kernel.py").write_text(KERNEL)

    def run(offset, prelude="", helper=HELPER):
        (tmp_path / "trial" / "helper.py").write_text(helper.format(offset))
        cache = str(tmp_path / "cache")
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": cache}
        command = [sys.executable, "-c", prelude + RUN, tmp_path]
        return subprocess.check_output(command, env=env, text=True).strip()

    return run


def cached_files(folder):
    return [path for path in (folder / "cache").rglob("*") if path.is_file()]


def test_a_write_that_fails_does_not_bring_back_the_old_formula(run):
    assert run(10) == "11 compiled"
    assert run(20, FULL_DISK) == "21 compiled"
    assert run(20) == "21 compiled"


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda kept: kept[:-9], lambda kept: kept.replace(b"kernel", b"KERNEL")],
    ids=["empty", "cut short", "altered"],
)
def test_a_damaged_file_is_compiled_again_and_replaced(run, tmp_path, damage):
    run(10)
    for path in cached_files(tmp_path):
        path.write_bytes(damage(path.read_bytes()))
    assert [run(10), run(10)] == ["11 compiled", "11 loaded"]


def test_the_files_of_older_sources_do_not_pile_up(run, tmp_path):
    run(10), run(20)
    assert len(cached_files(tmp_path)) == 1


def test_a_change_is_noticed_in_a_module_that_is_reached_by_name(run, tmp_path):
    (tmp_path / "trial" / "kernel.py").write_text(WITH_A_REGISTRY)
    assert [run(10), run(20), run(20)] == ["11 compiled", "21 compiled", "21 loaded"]


def test_two_kernels_that_one_function_makes_are_kept_apart(run, tmp_path):
    (tmp_path / "trial" / "kernel.py").write_text(MADE_TWICE)
    assert [run(0), run(0)] == ["21 compiled", "21 loaded"]


def test_a_kernel_is_loaded_from_a_read_only_cache_until_a_formula_in_another_file_changes(run):
    assert run(10) == "11 compiled"
    assert run(10, READ_ONLY) == "11 loaded"
    assert run(20, READ_ONLY) == "21 compiled"


def test_a_kernel_is_compiled_again_once_a_constant_from_another_file_changes(run, tmp_path):
    (tmp_path / "trial" / "kernel.py").write_text(WITH_A_CONSTANT)
    assert run(10, helper="offset = {}") == "11 compiled"
    assert run(20, helper="offset = {}") == "21 compiled"


@pytest.mark.parametrize("package", ["models", "schemas"])
def test_a_kernel_among_the_models_notices_a_constant_in_any_package_below(run, tmp_path, package):
    for name in "models", "schemas":
        (tmp_path / name).mkdir()
    kernel = WITH_A_CONSTANT.replace("trial.helper", f"{package}.constant")
    (tmp_path / "models" / "added.py").write_text(kernel)
    (tmp_path / "trial" / "kernel.py").write_text(FROM_THE_MODELS)
    for offset in 10, 20:
        (tmp_path / package / "constant.py").write_text(f"offset = {offset}")
        assert run(0) == f"{offset + 1} compiled"


def test_a_kernel_is_still_loaded_when_its_file_has_only_another_time(run, tmp_path):
    assert run(10) == "11 compiled"
    os.utime(tmp_path / "trial" / "kernel.py", (0, 0))
    assert run(10) == "11 loaded"


def test_a_kernel_is_compiled_again_once_the_class_of_its_argument_is_renamed(run, tmp_path):
    for name in "Old", "New":
        (tmp_path / "trial" / "kernel.py").write_text(WITH_A_CLASS.format(name=name))
        assert run(0) == "1 compiled"


def test_warming_up_the_demo_leaves_no_kernel_to_compile_for_any_bundle_or_batch():
    warm, *later = subprocess.check_output([sys.executable, "-c", SERVE], text=True).split()
    assert int(warm) > 0
    assert not later
