"""`learnstream backup`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from learnstream.cli.messages import say


def backup(
    to: Annotated[Path, typer.Argument(help="A folder to make. To restore, serve a copy of it.")],
    data: Annotated[
        Path,
        typer.Option(
            help="The folder of an embedded `serve`.", envvar="LEARNSTREAM_DATA", show_envvar=False
        ),
    ],
) -> None:
    """Copy a data folder as it is at one moment, while it serves."""
    from learnstream.hosts.sqlite.database import back_up

    # As after Ctrl-C, the unfinished copy is then removed.
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        back_up(data, to)
    finally:
        signal.signal(signal.SIGTERM, usual)
    say(f"Copied {data} to {to}. Later erasures do not reach the copy.")
