"""`learnstream expops`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from learnstream.cli.messages import say
from learnstream.schemas.errors import InputError
from learnstream.schemas.settings import EngineSettings

if TYPE_CHECKING:
    from learnstream.models.bundle import Bundle


def expops(
    engine: EngineSettings,
    skill: Annotated[
        list[str] | None, typer.Option(help="Only this skill; repeat for more. Default: all.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    plots: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="Draw the stopping paper's pictures into a folder."),
    ] = None,
) -> None:
    """The expected number of questions that a policy gives a new student, for each skill."""
    from learnstream.evaluation.expops_report import report_expops
    from learnstream.models.bundle import starter_bundle
    from learnstream.training.extra import train_extra
    from learnstream.training.progress import progress_bars

    bundle = one_bundle(engine) or starter_bundle()
    engine = engine.for_course(bundle.course)
    with progress_bars() as progress:
        report = report_expops(bundle, skill, engine.predictor, engine, progress)
    print(report.model_dump_json(indent=1) if as_json else report.table().text(), flush=True)
    if plots:
        with train_extra():
            from learnstream.evaluation.drawing import write_plots
            from learnstream.evaluation.stopping_plots import StoppingStudy

        study = StoppingStudy.of(bundle, bundle.skills.names or [None], engine)
        write_plots(study.plots(skill[0] if skill else study.middle_skill()), plots)
        say(f"Wrote {plots}")


def one_bundle(settings: EngineSettings) -> "Bundle | None":
    """The bundle that `--model` names, if any, for a command that looks at one course."""
    from learnstream.models.bundle_files import load_bundle

    if len(settings.model) > 1:
        raise InputError("give --model once: this looks at one course at a time")
    return load_bundle(settings.model[0]) if settings.model else None
