"""`learnstream status`."""

import json
from typing import Annotated, Any

import typer

from learnstream.cli.operating import DataFolder, on_kafka, open_store
from learnstream.schemas.connection import KafkaSettings, RedisSettings


def status(
    kafka: KafkaSettings,
    redis: RedisSettings,
    data: DataFolder = None,
    as_json: Annotated[bool, typer.Option("--json", help="For programs.")] = False,
) -> None:
    """Show the active models, the students, the backlog, and anything that needs attention."""
    if data:
        from learnstream.runtime.sqlite.operations import summary

        facts = summary(data)
    else:
        from learnstream.runtime.cluster.status import gather_status

        store = open_store(kafka, redis)
        facts = on_kafka(kafka, lambda log: gather_status(log, store))
    print(json.dumps(facts) if as_json else "\n".join(_lines(dict(facts))))


def _lines(facts: dict[str, Any]) -> list[str]:
    from learnstream.runtime.switches import name_bundles

    problems = facts.pop("problems", [])
    if engine := facts.pop("engine"):
        models = f"{name_bundles(engine)}, predictor {engine['predictor']}"
        facts = {"models": models, "policy": engine["policy"]["policy"], **facts}
    rows = [(name.replace("_", " ").capitalize(), _shown(value)) for name, value in facts.items()]
    return [f"{name:<17}{text}" for name, text in rows + [("Problem", one) for one in problems]]


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{count:,} in {name!r}" for name, count in value.items()) or "0"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else str(value)
