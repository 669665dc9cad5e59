import subprocess
import sys

from learnstream.cli.app import COMMANDS

HEAVY = {
    *("aiokafka", "fastapi", "faust", "kafka", "matplotlib", "numba", "numpy"),
    *("pandas", "polars", "redis", "scipy", "sklearn", "torch", "uvicorn"),
}


def test_help_lists_every_command_and_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "learnstream", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert imported & HEAVY == set()
    assert [name for name in COMMANDS if name not in done.stdout] == []
