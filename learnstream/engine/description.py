"""Comparing a stored description of an engine with that of the running one."""

import json
from hashlib import blake2b
from typing import Any, NamedTuple

from learnstream.schemas.settings import PolicySettings
from learnstream.tutoring.policies.registry import POLICIES

Description = dict[str, Any]


class Changed(NamedTuple):
    """The courses that get other models or settings: only those `named`, or all but those."""

    all_but: bool = False
    named: tuple[str, ...] = ()

    def includes(self, course: str) -> bool:
        return self.all_but != (course in self.named)


def differences(stored: Description, own: Description) -> list[str]:
    """A phrase for each option that would give other outputs; none if the two serve alike."""
    phrases = []
    for course in (None, *sorted({*stored.get("policies", ()), *own.get("policies", ())})):
        theirs, ours = (
            _policy_options(one, course) if course else _models(one) | _policy_options(one, None)
            for one in (stored, own)
        )
        phrases += [
            f"{name}{f' for {course!r}' if course else ''} is {theirs[name]}, not {value}"
            for name, value in ours.items()
            if theirs.get(name, value) != value
        ]
    return phrases


def changed_courses(stored: Description, own: Description) -> Changed:
    """The courses that the two descriptions serve differently."""

    def differs(course: str | None) -> bool:
        return options_digest(stored, course) != options_digest(own, course)

    names = {name for one in (stored, own) for name in (*one["bundles"], *one.get("policies", ()))}
    others = differs(None)
    return Changed(others, tuple(name for name in sorted(names) if differs(name) != others))


def options_digest(description: Description, course: str | None) -> str:
    """Equal for two descriptions that serve the course alike; with None, any that neither names."""
    bundle = description["bundles"].get(course, description["starter"])
    return _digest([bundle, description["predictor"], _policy_options(description, course)])


def models_digest(description: Description) -> str:
    """Equal for two descriptions that learn alike, in which policies have no say."""
    return _digest(_models(description))


def policy_settings(stored: Description) -> PolicySettings:
    """The settings of a described policy."""
    known = stored.keys() & PolicySettings.model_fields.keys()
    return PolicySettings(**{name: stored[name] for name in known})


def name_policies(description: Description) -> str:
    """The policies of a description, for a person. A course's has the settings that are its own."""
    usual, named = _policy_options(description, None), [description["policy"]["policy"]]
    for course in description.get("policies", ()):
        own = _policy_options(description, course)
        words = [own.pop("--policy")]
        words += [f"{name} {value}" for name, value in own.items() if value != usual.get(name)]
        named.append(f"for {course!r}, {' '.join(words)}")
    return "; ".join(named)


def name_bundles(description: Description) -> str:
    """The bundles of a description, for a person."""
    bundles = sorted(description["bundles"].items())
    named = [f"bundle {layout} for {course!r}" for course, layout in bundles]
    if description["starter"]:
        named.append(f"the starter bundle {description['starter']}")
    return " and ".join(named)


def _models(description: Description) -> dict[str, Any]:
    return {"--model": name_bundles(description), "--predictor": description["predictor"]}


def _policy_options(description: Description, course: str | None) -> dict[str, Any]:
    """Only the active policy's settings count, and one that was not stored has its default."""
    stored = description.get("policies", {}).get(course, description["policy"])
    policy = POLICIES.get(stored["policy"])
    fields = policy.own_settings.model_fields if policy else {}
    settings = {name: stored.get(name, field.default) for name, field in fields.items()}
    return {
        "--policy": stored["policy"],
        **{f"--{name.replace('_', '-')}": value for name, value in settings.items()},
    }


def _digest(options: object) -> str:
    return blake2b(json.dumps(options, sort_keys=True).encode(), digest_size=6).hexdigest()
