"""Progress bars on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

Progress = Callable[[str, float], None]
"""Told a stage's name and the share of it that is done."""


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """One bar for each stage."""
    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TaskProgressColumn()
    stages: dict[str, bars.TaskID] = {}
    with bars.Progress(*columns, bars.TimeElapsedColumn(), console=Console(stderr=True)) as shown:

        def show(stage: str, done: float) -> None:
            if stage not in stages:
                stages[stage] = shown.add_task(stage, total=1.0)
            shown.update(stages[stage], completed=done)

        yield show
