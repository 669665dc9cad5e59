"""Each part's result is kept as JSON, so that parts can be run apart."""

import json
from typing import Any

from benchmarks.accuracy.data import BUILD

Result = dict[str, Any]


def save(part: str, result: Result) -> None:
    BUILD.mkdir(parents=True, exist_ok=True)
    (BUILD / f"{part}.json").write_text(json.dumps(result, indent=1), encoding="utf-8")


def load(part: str) -> Result | None:
    path = BUILD / f"{part}.json"
    return json.loads(path.read_bytes()) if path.exists() else None
