"""Each part's result is kept as JSON, so that parts can be run apart."""

import json
from collections.abc import Iterable
from statistics import fmean
from typing import Any

from benchmarks.accuracy.data import BUILD
from learnstream.evaluation.report import (
    AnswerFindings,
    Estimated,
    PostTestFindings,
    PostTestScores,
)

Result = dict[str, Any]


class NotMeasured(Exception):
    """The part that is named has not been run."""


def save(part: str, result: Result) -> None:
    BUILD.mkdir(parents=True, exist_ok=True)
    (BUILD / f"{part}.json").write_text(json.dumps(result, indent=1), encoding="utf-8")


def load(part: str) -> Result | None:
    path = BUILD / f"{part}.json"
    return json.loads(path.read_bytes()) if path.exists() else None


def need(part: str) -> Result:
    result = load(part)
    if result is None:
        raise NotMeasured(part)
    return result


def answer_findings(name: str, group: str = "answers") -> AnswerFindings:
    return AnswerFindings(**need(f"{group}.{name}"))


def repeats(group: str, study: str) -> list[PostTestFindings]:
    return [PostTestFindings(**one) for one in need(f"{group}.{study}")["repeats"]]


def scores(group: str, study: str) -> dict[str, list[PostTestScores]]:
    """Each model's scores, one for each repeat."""
    found = repeats(group, study)
    return {name: [one.posttest[name] for one in found] for name in found[0].posttest}


def average(repeated: Iterable[Estimated], metric: str) -> float | None:
    values = [getattr(one, metric) for one in repeated]
    return None if None in values else fmean(values)
