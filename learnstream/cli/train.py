"""`learnstream train`."""

import hashlib
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated

import typer

from learnstream.cli.messages import say
from learnstream.cli.reading import PostTestFile, ProfileFile, play_and_posttest
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.schemas.reading import ReadSettings, SheetSettings
from learnstream.schemas.training import TrainSettings
from learnstream.web.settings import TESTS_HELP


def train(
    out: Annotated[Path, typer.Option(help="The folder to write the bundle into.")],
    settings: TrainSettings,
    reading: ReadSettings,
    sheet: SheetSettings,
    files: Annotated[
        list[Path] | None, typer.Argument(help="Logs in any supported format.")
    ] = None,
    posttest: PostTestFile = None,
    profile: ProfileFile = None,
    test: Annotated[
        list[str] | None,
        typer.Option(
            help="Fit this test of the course to the logs' results, or to those of --posttest. "
            "Repeat for several."
        ),
    ] = None,
    tests: Annotated[list[Path] | None, typer.Option(help=TESTS_HELP)] = None,
    bkt_params: Annotated[
        Path | None,
        typer.Option(help="In place of logs: a table of skill,prior,learn,guess,slip and forget."),
    ] = None,
) -> None:
    """Fit every model that the logs allow, and write them as a bundle for one course."""
    from learnstream.models.bundle_files import bundle_id, save_bundle
    from learnstream.training import pipeline
    from learnstream.training.course_tests import named_tests, sheet_as_results
    from learnstream.training.parameter_table import bundle_from_bkt_table
    from learnstream.training.progress import progress_bars

    _check_writable(out)
    if bkt_params:
        if files or posttest or profile or test or settings != TrainSettings():
            raise InputError("--bkt-params fits nothing: give it without logs and training options")
        bundle = bundle_from_bkt_table(
            bkt_params, reading.course or DEFAULT_COURSE, reading.encoding
        )
        say(f"Read BKT parameters. Skills: {len(bundle.skills.names):,}.")
    elif files:
        read, results = play_and_posttest(
            files, reading, profile, None if test else posttest, sheet
        )
        chosen, events = named_tests(test or [], tests, read, reading), read.structs()
        if posttest and chosen:
            marks, line = sheet_as_results(posttest, sheet, reading, chosen)
            say(line)
            events = chain(events, marks)
        with progress_bars() as progress:
            bundle, report = pipeline.train(
                events,
                posttest=results,
                settings=settings,
                course=reading.course,
                items=read.rules.items,
                tests=chosen,
                progress=progress,
            )
        say(str(report))
    else:
        raise InputError("give logs to train on, or known parameters with --bkt-params")

    # A pipe cannot be read again; its events are in the bundle's own digest.
    sources = [*(files or []), posttest, profile, bkt_params, *reading.item_skills]
    sources += tests or []
    digests = [_sha256(source) for source in sources if source and source.is_file()]
    save_bundle(replace(bundle, provenance={**bundle.provenance, "files_sha256": digests}), out)
    say(f"Wrote bundle {bundle_id(bundle)} for course {bundle.course!r} to {out}.")


def _check_writable(folder: Path) -> None:
    """Fail before the training rather than after it."""
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    try:
        TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"--out: cannot write into {existing}: {error.strerror}") from None


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
