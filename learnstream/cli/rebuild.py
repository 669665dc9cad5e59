"""`learnstream rebuild`."""

import sys
from typing import Annotated

import typer

from learnstream.cli.messages import say
from learnstream.cli.operating import DataFolder, chosen_host, operate
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.settings import EngineSettings


def rebuild(
    context: typer.Context,
    settings: EngineSettings,
    kafka: KafkaSettings,
    redis: RedisSettings,
    data: DataFolder = None,
    drop_courses: Annotated[
        bool, typer.Option("--drop-courses", help="Stop serving courses that get no --model.")
    ] = False,
) -> None:
    """Switch every student to these models and this policy, by applying the journal again."""
    from learnstream.engine.engine import Engine
    from learnstream.runtime.switches import name_bundles

    engine = Engine.from_settings(settings)
    if not settings.model and sys.stdin.isatty():
        question = "With no --model, every student is switched to the starter bundle. Go on?"
        typer.confirm(question, abort=True, err=True)
    students, changed, next_step = operate(
        chosen_host(context, kafka, redis, data),
        lambda host: host.rebuild(engine, drop_courses, say),
    )
    bundles = name_bundles(engine.describe())
    say(f"Switched {students} students to {bundles}; {changed} decisions changed. {next_step}")
