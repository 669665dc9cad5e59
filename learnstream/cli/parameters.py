"""`learnstream parameters`."""

import io
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from learnstream.cli.messages import say
from learnstream.cli.operating import DataFolder, chosen_host, given_by, operate
from learnstream.hosts.opening import HostSettings
from learnstream.schemas.connection import KafkaSettings, RedisSettings
from learnstream.schemas.errors import InputError

if TYPE_CHECKING:
    from learnstream.hosts.host import Host
    from learnstream.models.bundle import Bundle


def parameters(
    context: typer.Context,
    kafka: KafkaSettings,
    redis: RedisSettings,
    model: Annotated[Path | None, typer.Option(help="The bundle. --learnt needs none.")] = None,
    table: Annotated[
        str | None,
        typer.Option(
            help="Fitted: bkt (the default), bkt-items, pfm, skills, items or blend. "
            "Learnt: learnt-items (the default), learnt-skills or learnt-weights."
        ),
    ] = None,
    learnt: Annotated[
        bool,
        typer.Option("--learnt", help="What an installation has learnt. Implied by --data DIR."),
    ] = False,
    course: Annotated[
        str | None, typer.Option(help="With --learnt. Default: the one that has students.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="With --learnt: write a bundle that starts from there.")
    ] = None,
    data: DataFolder = None,
) -> None:
    """Print fitted or learnt parameters as CSV. `train --bkt-params` reads the bkt table."""
    from learnstream.models.bundle_files import load_bundle, save_bundle
    from learnstream.training.parameter_table import parameter_table, write_csv

    bundle: Bundle | None
    if learnt := learnt or "COMMANDLINE" in (given_by(context, "data"), given_by(context, "kafka")):
        bundle = _as_learnt(chosen_host(context, kafka, redis, data), course)
    else:
        bundle = load_bundle(model) if model else None
    if not bundle or (not learnt and (out or course)):
        raise InputError("give --model alone for a bundle, or --learnt for an installation")
    if out:
        save_bundle(replace(bundle, provenance={**bundle.provenance, "until": time.time()}), out)
        say(f"Wrote a bundle for course {bundle.course!r} to {out}.")
    else:
        text = io.StringIO()
        write_csv(parameter_table(bundle, table or ("learnt-items" if learnt else "bkt")), text)
        sys.stdout.buffer.write(text.getvalue().encode())


def _as_learnt(settings: HostSettings, course: str | None) -> "Bundle":
    """The course's bundle, with what the installation has learnt inside it."""
    from learnstream.hosts.finding import choose_courses

    async def read(host: "Host") -> "Bundle":
        found = {name for name, _ in await host.groups()}
        (chosen,) = choose_courses(host, "students", found, [course] if course else [])
        host.engine = await host.active_engine(learn=True)
        return (await host.learnt()).bundle(chosen)

    return operate(settings, read)
