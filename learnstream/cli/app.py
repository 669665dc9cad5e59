"""The `learnstream` command."""

import atexit
import gc
import sys
from collections.abc import Callable
from importlib import metadata
from typing import Annotated

import typer

from learnstream.cli import (
    amend,
    backup,
    check,
    convert,
    course,
    dead_letters,
    demo,
    erase,
    evaluate,
    expops,
    export,
    parameters,
    publish,
    rebuild,
    replay,
    serve,
    status,
    tail,
    token,
    train,
    worker,
)
from learnstream.cli.messages import say
from learnstream.cli.options import with_settings
from learnstream.schemas.errors import InputError, OperationError

COMMANDS: dict[str, Callable[..., None]] = {
    "train": train.train,
    "parameters": parameters.parameters,
    "replay": replay.replay,
    "convert": convert.convert,
    "evaluate": evaluate.evaluate,
    "check": check.check,
    "expops": expops.expops,
    "worker": worker.worker,
    "publish": publish.publish,
    "tail": tail.tail,
    "dead-letters": dead_letters.dead_letters,
    "export": export.export,
    "rebuild": rebuild.rebuild,
    "erase": erase.erase,
    "backup": backup.backup,
    "status": status.status,
    "serve": serve.serve,
    "token": token.token,
    "demo": demo.demo,
}

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        print(metadata.version("learnstream"))
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Live student models: predictions and stop decisions for games and tutors.

    Options in a titled group can also be set in the environment: --kafka is LEARNSTREAM_KAFKA.
    """


for _name, _command in COMMANDS.items():
    app.command(_name)(with_settings(_command))
app.add_typer(amend.app, name="amend")
app.add_typer(course.app, name="course")


def main() -> None:
    """Bad input exits 2 and a failed operation 1, each with a message and no traceback."""
    # Searching the libraries' objects for cycles would be a quarter of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="learnstream")
    except InputError as error:
        say(f"error: {error}")
        sys.exit(2)
    except OperationError as error:
        say(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        say(f"error: {error}")
        sys.exit(2 if error.filename else 1)
