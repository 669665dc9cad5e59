"""`learnstream status`."""

import json
import sys
from typing import Annotated, Any

import typer

from learnstream.cli.operating import DataFolder, chosen_host, operate
from learnstream.schemas.connection import KafkaSettings, RedisSettings


def status(
    context: typer.Context,
    kafka: KafkaSettings,
    redis: RedisSettings,
    data: DataFolder = None,
    as_json: Annotated[bool, typer.Option("--json", help="For programs.")] = False,
) -> None:
    """Show the active models, the students, the backlog, and anything that needs attention."""
    facts = operate(chosen_host(context, kafka, redis, data), lambda host: host.status())
    if as_json:
        print(json.dumps(facts))
    else:
        _print_table(facts)


def _print_table(facts: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from learnstream.engine.description import name_bundles, name_policies

    remarks = [(kind, one) for kind in ("problem", "note") for one in facts.pop(f"{kind}s")]
    if engine := facts.pop("engine"):
        models = f"{name_bundles(engine)}, predictor {engine['predictor']}"
        facts = {"models": models, "policy": name_policies(engine), **facts}
    table = Table.grid(padding=(0, 2))
    for name, value in [*facts.items(), *remarks]:
        # A course's name is a user's text, and no markup.
        table.add_row(name.replace("_", " ").capitalize(), Text(_shown(value)))
    # Wrapped lines would hide a problem from `grep`.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{count:,} in {name!r}" for name, count in value.items()) or "0"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else str(value)
