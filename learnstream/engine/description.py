"""Comparing a stored description of an engine with that of the running one."""

import json
from hashlib import blake2b
from typing import Any

from learnstream.tutoring.policies.registry import POLICIES

Description = dict[str, Any]


def differences(stored: Description, own: Description) -> list[str]:
    """A phrase for each option that would give other outputs; none if the two serve alike."""
    theirs, ours = _options(stored), _options(own)
    return [
        f"{name} is {theirs[name]}, not {value}"
        for name, value in ours.items()
        if theirs.get(name, value) != value
    ]


def options_digest(description: Description) -> str:
    """Equal for two descriptions that serve alike."""
    options = json.dumps(_options(description), sort_keys=True)
    return blake2b(options.encode(), digest_size=6).hexdigest()


def name_bundles(description: Description) -> str:
    """The bundles of a description, for a person."""
    bundles = sorted(description["bundles"].items())
    named = [f"bundle {layout} for {course!r}" for course, layout in bundles]
    if description["starter"]:
        named.append(f"the starter bundle {description['starter']}")
    return " and ".join(named)


def _options(description: Description) -> dict[str, Any]:
    """Only the active policy's settings count, and one that was not stored has its default."""
    stored = description["policy"]
    policy = POLICIES.get(stored["policy"])
    fields = policy.own_settings.model_fields if policy else {}
    settings = {name: stored.get(name, field.default) for name, field in fields.items()}
    return {
        "--model": name_bundles(description),
        "--predictor": description["predictor"],
        "--policy": stored["policy"],
        **{f"--{name.replace('_', '-')}": value for name, value in settings.items()},
    }
