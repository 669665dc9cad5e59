"""The cache of compiled kernels."""

import os
import subprocess
import sys

import pytest

KERNEL = """
from learnstream.engine.compiled import compiled
from learnstream.trial.helper import offset
given = 1

@compiled
def kernel(number):
    return number + offset()
"""
HELPER = "from learnstream.engine.compiled import formula\n@formula\ndef offset():\n    return {}\n"
WITH_A_CLASS = """
from collections import namedtuple
from learnstream.engine.compiled import compiled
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


@pytest.fixture
def run(tmp_path):
    (tmp_path / "trial").mkdir()
    (tmp_path / "trial" / "kernel.py").write_text(KERNEL)

    def run(offset, prelude=""):
        (tmp_path / "trial" / "helper.py").write_text(HELPER.format(offset))
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", prelude + RUN, tmp_path]
        return subprocess.check_output(command, env=env, text=True).strip()

    return run


def test_a_kernel_is_loaded_from_a_read_only_cache_until_a_formula_in_another_file_changes(run):
    assert run(10) == "11 compiled"
    assert run(10, READ_ONLY) == "11 loaded"
    assert run(20, READ_ONLY) == "21 compiled"


def test_a_kernel_is_compiled_again_once_the_class_of_its_argument_is_renamed(run, tmp_path):
    for name in "Old", "New":
        (tmp_path / "trial" / "kernel.py").write_text(WITH_A_CLASS.format(name=name))
        assert run(0) == "1 compiled"
