"""What the figures must reach, and the table that shows whether they did."""

import operator
from collections.abc import Mapping

from rich.table import Table

_COMPARISONS = {">=": operator.ge, "<=": operator.le}

TARGETS = {
    "stream_speedup": (">=", 20),
    "latency_ratio": ("<=", 3),
    "history_ratio": ("<=", 1.5),
    "population_ratio": ("<=", 1.3),
    "roster_speedup": (">=", 5),
    "fit_speedup": (">=", 3),
    "log_likelihood_over_pybkt": (">=", 0),
    "worker_mb_10k_students": ("<=", 400),
    "worker_mb_100k_students": ("<=", 400),
    "backlog_peak_mb": ("<=", 400),
    "backlog_lost_membership": ("<=", 0),
    "redis_bytes_per_student": ("<=", 16_000),
    "redis_bytes_per_event": ("<=", 32),
    "convert_10m_rows_mb": ("<=", 4000),
}


def missed(figures: Mapping[str, float]) -> list[str]:
    return [
        name
        for name, (sign, bound) in TARGETS.items()
        if name in figures and not _COMPARISONS[sign](figures[name], bound)
    ]


def table(figures: Mapping[str, float]) -> Table:
    shown = Table("figure", "measured", "target", "")
    for name, value in figures.items():
        target = " ".join(map(str, TARGETS.get(name, ())))
        verdict = "MISSED" if name in missed(figures) else "met" if target else ""
        shown.add_row(name, f"{value:,.2f}", target, verdict)
    return shown
