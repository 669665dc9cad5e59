"""The evaluation data that may lie beside the checkout. It is never part of the project."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"

needs_shared = pytest.mark.skipif(
    not (SHARED / "data").is_dir(), reason="the evaluation data in ../shared is absent"
)
