"""`learnstream rebuild`."""

import sys
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from learnstream.cli.messages import say
from learnstream.cli.operating import DataFolder, chosen_host, given_by, operate
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.reading import RecordSettings
from learnstream.schemas.settings import EngineSettings, PolicySettings

if TYPE_CHECKING:
    from learnstream.evaluation.switching import Comparison


def rebuild(
    context: typer.Context,
    settings: EngineSettings,
    reading: RecordSettings,
    kafka: KafkaSettings,
    redis: RedisSettings,
    data: DataFolder = None,
    drop_courses: Annotated[
        bool, typer.Option("--drop-courses", help="Stop serving courses that get no --model.")
    ] = False,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Only compare with the live models, and list the changes."),
    ] = False,
) -> None:
    """Switch every student to these models and these policies, by applying the journal again.

    Options that are left out take their defaults, unless all that are given are COURSE=VALUE.
    """
    from learnstream.engine.description import name_bundles, name_policies
    from learnstream.engine.engine import Engine
    from learnstream.evaluation.switching import compare
    from learnstream.formats.sheets.course import read_flags
    from learnstream.hosts.tuning import tune_memory_for_batches

    flags, where = read_flags(reading), chosen_host(context, kafka, redis, data)
    # What the environment gives is for starts, and asks for no switch here.
    typed = {
        name for name in EngineSettings.model_fields if given_by(context, name) == "COMMANDLINE"
    }
    for_all = settings.model_fields_set & PolicySettings.model_fields.keys() | {
        "model",
        "predictor",
    }
    keeps_the_rest = typed & PolicySettings.model_fields.keys() and typed.isdisjoint(for_all)
    if keeps_the_rest:
        active = operate(where, lambda host: host.active_engine(settings.learn))
        engine = active.with_policies(settings.by_course)
    else:
        engine = Engine.from_settings(settings)
    tune_memory_for_batches()
    if dry_run:
        _print(operate(where, lambda host: compare(host, engine, drop_courses), flags))
        say("Nothing was changed. To switch, run this again without --dry-run.")
        return
    if not (settings.model or keeps_the_rest) and sys.stdin.isatty():
        question = "With no --model, every student is switched to the starter bundle. Go on?"
        typer.confirm(question, abort=True, err=True)
    students, changed = operate(where, lambda host: host.rebuild(engine, drop_courses, say), flags)
    bundles, policies = name_bundles(engine.describe()), name_policies(engine.describe())
    say(f"Switched {students} students to {bundles}; {changed} decisions changed.")
    say(f"Policy: {policies}")


def _print(comparison: "Comparison") -> None:
    from rich import print as show
    from rich.table import Table

    if comparison.scores:
        table = Table("Models", "AUC", "Log loss", "Brier", box=None, pad_edge=False)
        for side, scores in comparison.scores.items():
            table.add_row(side, *(f"{score:.3f}".replace("nan", "-") for score in scores))
        print(f"On {comparison.answers:,} first attempts (a bundle trained on them is flattered):")
        show(table)
    if "live" not in comparison.scores:
        print("The host has no predictions of the live models to compare with.")
    changes = comparison.changes
    print(f"\n{len(changes):,} stops of {comparison.students:,} students would change.")
    if comparison.playing:
        print(f"{comparison.playing:,} students who are playing now were not compared.")
    arrows = [f"{one.live or 'no stop'} -> {one.new or 'no stop'}" for one in changes]
    for arrow, count in Counter(arrows).most_common():
        print(f"  {arrow}: {count:,}")
    for one, arrow in zip(changes, arrows, strict=True):
        print(f"course {one.course!r}, student {one.student_id!r}, skill {one.skill!r}: {arrow}")
