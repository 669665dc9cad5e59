"""`learnstream evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from learnstream.cli.expops import one_bundle
from learnstream.cli.messages import say
from learnstream.cli.reading import LogFiles, PostTestFile, ProfileFile, play_and_posttest
from learnstream.schemas.evaluation import EvaluationSettings
from learnstream.schemas.reading import ReadSettings, SheetSettings
from learnstream.schemas.settings import EngineSettings
from learnstream.schemas.training import TrainSettings


def evaluate(
    files: LogFiles,
    evaluation: EvaluationSettings,
    engine: EngineSettings,
    training: TrainSettings,
    reading: ReadSettings,
    sheet: SheetSettings,
    posttest: PostTestFile = None,
    profile: ProfileFile = None,
    attributes: Annotated[
        Path | None,
        typer.Option(help="A table of student_id and columns for --by; never features."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")] = False,
    report: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Write tables and plots to one HTML file.")
    ] = None,
    plots: Annotated[
        Path | None, typer.Option(file_okay=False, help="Write the plots into a folder, as SVG.")
    ] = None,
    audit: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="Write folds and held-out predictions into a folder."),
    ] = None,
) -> None:
    """Score predictions and stops on held-out students: of a --model, or of training on --folds."""
    from learnstream.evaluation.api import read_groups
    from learnstream.training.extra import train_extra
    from learnstream.training.frames import source_rows
    from learnstream.training.progress import progress_bars

    with train_extra():
        from learnstream.evaluation.run import Plan, run_evaluation

    bundle = one_bundle(engine)
    attribute = read_groups(attributes, evaluation.by, reading)
    read, results = play_and_posttest(files, reading, profile, posttest, sheet)
    with progress_bars() as progress:
        plan = Plan(evaluation, engine, training, reading.course, read.rules, attribute)
        found = run_evaluation(read.structs(), results, bundle, plan, progress)
    # First, so that a path that cannot be written does not lose the figures.
    print(found.report.model_dump_json(indent=1) if as_json else found.text(), flush=True)
    for note in found.report.notes if as_json else ():
        say(note)
    found = replace(found, rows=source_rows(read)) if audit else found
    writers = (report, found.write_report), (plots, found.write_plots), (audit, found.write_audit)
    for path, write in writers:
        if path:
            write(path)
            say(f"Wrote {path}")
