"""Comparing what a subscriber received with what a replay gives."""

import json
from functools import partial
from typing import NamedTuple

TOLERANCE = 1e-4


class Differences(NamedTuple):
    """Each list holds the identities of outputs."""

    missing: list
    wrong: list
    unexpected: list

    def __bool__(self):
        return any(self)

    def __repr__(self):
        return ", ".join(
            f"{len(found)} {name} {found[:3]}" for name, found in self._asdict().items()
        )


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def identity(output):
    """What a subscriber recognises a repeat by."""
    key = output["course"], output["student_id"], output.get("skill")
    return key, (output["generation"], output["seq"])


def alike(left, right, tolerance=TOLERANCE):
    """Equal, but for the rounding that the size of a batch causes."""
    if isinstance(left, float) and isinstance(right, float):
        return abs(left - right) <= tolerance
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(
            alike(left[key], right[key], tolerance) for key in left
        )
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(
            map(partial(alike, tolerance=tolerance), left, right)
        )
    return left == right


def compare_outputs(received, expected):
    """`received` holds records' values, in order. A repeat is allowed, and must be right as well.

    An output that first comes after a later one is missing, since a subscriber would drop it.
    """
    copies, highest, dropped = {}, {}, set()
    for value in received:
        key, version = name = identity(json.loads(value))
        if name not in copies and version < highest.get(key, version):
            dropped.add(name)
        highest[key] = max(version, highest.get(key, version))
        copies.setdefault(name, []).append(value)
    missing, wrong = [], []
    for output in expected:
        found = copies.pop(identity(output), None)
        if found is None or identity(output) in dropped:
            missing.append(identity(output))
        elif not all(alike(json.loads(value), output) for value in set(found)):
            wrong.append(identity(output))
    return Differences(missing, wrong, list(copies))
