"""The cache of compiled kernels."""

import os
import subprocess
import sys

import pytest

KERNEL = """
from learnstream.engine.compiled import compiled
from learnstream.trial.helper import offset

@compiled
def kernel(number):
    return number + offset()
"""
HELPER = "from learnstream.engine.compiled import formula\n@formula\ndef offset():\n    return {}\n"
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
from learnstream.trial.kernel import kernel
print(kernel(1), "loaded" if kernel.stats.cache_hits else "compiled")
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
