"""`learnstream parameters`."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer


def parameters(
    model: Annotated[Path, typer.Option(help="The bundle.")],
    table: Annotated[
        str, typer.Option(help="bkt, bkt-items, pfm, skills (ease), items (ease) or blend.")
    ] = "bkt",
) -> None:
    """Print a bundle's fitted parameters as CSV. `train --bkt-params` reads the bkt table."""
    from learnstream.engine.bundle_files import load_bundle
    from learnstream.training.parameter_table import parameter_table, write_csv

    text = io.StringIO()
    write_csv(parameter_table(load_bundle(model), table), text)
    sys.stdout.buffer.write(text.getvalue().encode())
