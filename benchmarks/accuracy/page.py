"""Rewrites the marked tables of docs/accuracy.md and of the README here, and the pictures."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import fmean

from benchmarks.accuracy.data import BUILD, ROOT
from benchmarks.accuracy.results import NotMeasured, answer_findings, need, repeats
from benchmarks.accuracy.sections import DETAILS, HEADLINES
from learnstream.cli.messages import say
from learnstream.evaluation.drawing import Plot, write_plots
from learnstream.evaluation.report import ItemCountScores, PostTestFindings
from learnstream.evaluation.report_plots import answer_plots, posttest_plots
from learnstream.training.tables import Table

PAGES = {ROOT / "docs/accuracy.md": HEADLINES, ROOT / "benchmarks/accuracy/README.md": DETAILS}
PICTURES = ROOT / "benchmarks/accuracy/plots"


def write_pages() -> None:
    """A table or picture whose parts have not been run stays as it is."""
    for page, tables in PAGES.items():
        text = page.read_text("utf-8")
        for name, table in tables.items():
            marked = re.search(f"<!-- {name} -->\n(.*?)<!-- end -->", text, re.DOTALL)
            assert marked, f"{page} has no place for {name}"
            with _if_measured(f"the table {name}"):
                text = text[: marked.start(1)] + _markdown(table()) + text[marked.end(1) :]
        page.write_text(text, "utf-8")
    for name, plots in _PICTURES.items():
        with _if_measured(f"the pictures of {name}"):
            write_plots(plots(), PICTURES)


@contextmanager
def _if_measured(what: str) -> Iterator[None]:
    try:
        yield
    except NotMeasured as part:
        say(f"Kept {what}: {part} has not been run")


def _markdown(table: Table) -> str:
    lines = [table.header, ["---"] * len(table.header), *table.rows]
    return "\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines) + "\n"


def _stopping() -> list[Plot]:
    need("stopping")
    return [Plot(file.stem, "", file.read_bytes()) for file in (BUILD / "stopping").glob("*.svg")]


def _jo_wilder() -> list[Plot]:
    [served], [variants] = repeats("served", "jo-wilder"), repeats("variants", "jo-wilder")
    both = {"posttest": served.posttest | variants.posttest, "early": served.early}
    return posttest_plots(variants.model_copy(update=both))


def _item_counts() -> list[Plot]:
    draws = [one.item_counts for one in repeats("variants", "jo-wilder-181")]
    means = [
        ItemCountScores(
            items=tests[0].items,
            relative_error={
                name: fmean(test.relative_error[name] for test in tests)
                for name in tests[0].relative_error
            },
        )
        for tests in zip(*draws, strict=True)
    ]
    return posttest_plots(PostTestFindings(item_counts=means))


_PICTURES: dict[str, Callable[[], list[Plot]]] = {
    "algebra05": lambda: answer_plots(answer_findings("algebra05")),
    "stopping": _stopping,
    "jo-wilder": _jo_wilder,
    "jo-wilder-181": _item_counts,
}
