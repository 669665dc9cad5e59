"""A Python environment for each peer, made on first use, so that no peer is a dependency."""

import subprocess
import sys
from pathlib import Path


def pybkt_python(build: Path) -> Path:
    return _python(
        build / "pybkt",
        ["numpy", "pandas", "requests", "wheel", "scikit-learn==1.5.2"],
        # Only a build from source, beside numpy, has the compiled path.
        ["--no-deps", "--no-build-isolation", "--no-binary", "pyBKT", "pyBKT==1.4.3"],
    )


def quix_python(build: Path) -> Path:
    return _python(build / "quix", ["quixstreams==3.28.*"])


def _python(environment: Path, *installs: list[str]) -> Path:
    python, installed = environment / "bin" / "python", environment / "installed"
    if not installed.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        for arguments in installs:
            command = [python, "-m", "pip", "install", "--quiet", *arguments]
            subprocess.run(command, check=True, stdout=sys.stderr)
        installed.touch()
    return python
