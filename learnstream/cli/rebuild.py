"""`learnstream rebuild`."""

import sys
from typing import Annotated

import typer

from learnstream.cli.messages import say
from learnstream.cli.operating import DataFolder, on_kafka, open_store
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.settings import EngineSettings


def rebuild(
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
    if data:
        from learnstream.runtime.sqlite import operations

        rebuilt = operations.rebuild(data, engine, drop_courses)
        students, changed = rebuilt.students, rebuilt.changed_decisions
        then = "Start `learnstream serve` with the same options."
    else:
        from learnstream.runtime.cluster import rebuild as cluster

        store = open_store(kafka, redis)
        students, changed, is_new = on_kafka(
            kafka, lambda log: cluster.rebuild(log, store, engine, drop_courses, say)
        )
        then = "Start workers with the same options; the old ones exit."
        then = then if is_new else "The workers carry on."
    bundles = name_bundles(engine.describe())
    say(f"Switched {students} students to {bundles}; {changed} decisions changed. {then}")
