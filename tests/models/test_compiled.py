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
import tempfile
def refuse(*_, **__):
    raise PermissionError
tempfile.TemporaryFile = refuse
"""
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
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", prelude + RUN, tmp_path]
        return subprocess.check_output(command, env=env, text=True).strip()

    return run


def test_a_kernel_is_loaded_from_a_read_only_cache_until_a_formula_in_another_file_changes(run):
    assert run(10) == "11 compiled"
    assert run(10, READ_ONLY) == "11 loaded"
    assert run(20, READ_ONLY) == "21 compiled"


def test_a_kernel_is_compiled_again_once_a_constant_from_another_file_changes(run, tmp_path):
    (tmp_path / "trial" / "kernel.py").write_text(WITH_A_CONSTANT)
    assert run(10, helper="offset = {}") == "11 compiled"
    assert run(20, helper="offset = {}") == "21 compiled"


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
