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
    """`name` is its file's name, without the ending."""

    name: str
    title: str
    svg: bytes


def draw(name: str, title: str, paint: Callable[[Axes], None]) -> Plot:
    picture = io.BytesIO()
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings(
            "ignore", "Glyph .* missing from font|Matplotlib currently does not"
        )
        figure = Figure()
        axes = figure.add_subplot(title=title)
        paint(axes)
        if axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside lower center", ncols=3)
        figure.savefig(picture, format="svg", metadata={"Date": None})
    return Plot(name, title, picture.getvalue())


def write_plots(plots: Iterable[Plot], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for plot in plots:
        (folder / f"{plot.name}.svg").write_bytes(plot.svg)
