"""What all plots share. Lines differ by marker as well as colour."""

import io
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from learnstream.whole_files import write_whole

_STYLE: dict[Any, Any] = {
    # A name with dollar signs is text, not a formula.
    "text.parse_math": False,
    # The viewer's fonts draw the text, so names in any script appear.
    "svg.fonttype": "none",
    "svg.hashsalt": "learnstream",
    "figure.figsize": (6.4, 4.6),
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "axes.prop_cycle": cycler(
        color=["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"], marker=list("os^Dv")
    ),
    "lines.markersize": 4,
    "legend.frameon": False,
}
GUIDE: dict[str, Any] = {"color": "#777777", "linestyle": "--", "linewidth": 1, "marker": ""}


class Plot(NamedTuple):
    """A finished picture. `name` is its file's name, without the ending."""

    name: str
    title: str
    svg: bytes


def draw(name: str, title: str, paint: Callable[[Axes], None]) -> Plot:
    """A picture with one pair of axes."""
    return draw_figure(name, title, lambda figure: paint(figure.add_subplot(title=title)))


def draw_figure(name: str, title: str, paint: Callable[[Figure], None]) -> Plot:
    """A picture with any number of axes. The first one's labels make the legend."""
    picture = io.BytesIO()
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings(
            "ignore", "Glyph .* missing from font|Matplotlib currently does not"
        )
        figure = Figure()
        paint(figure)
        lines, labels = figure.axes[0].get_legend_handles_labels()
        if lines:
            figure.legend(lines, labels, loc="outside lower center", ncols=3)
        figure.savefig(picture, format="svg", metadata={"Date": None})
    return Plot(name, title, picture.getvalue())


def write_plots(plots: Iterable[Plot], folder: Path) -> None:
    for plot in plots:
        write_whole(folder / f"{plot.name}.svg", plot.svg)
