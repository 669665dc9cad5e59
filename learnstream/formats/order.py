"""The order in which the rows of several sources apply."""

import math
import sys
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from learnstream.formats.event_rows import Rows, by_student
from learnstream.formats.spool import Spool

_FIRST = -math.inf
_UNDATED = -sys.float_info.max
# A record store lists statements by their arrival, which is not quite their time.
_STEPS_BACK_FOR_EACH_FORWARD = 4
_LEAST_DATED = 0.8
_DAY = 86_400 * 10**6


def runs_newest_first(rows: Rows) -> bool:
    """Whether a source's rows go backwards, so that their ties do too."""
    timed = (rows["time"] >= 0) & ~rows["native"]
    if timed.sum() < _LEAST_DATED * len(rows):
        return False
    return goes_backwards(*(rows[name][timed] for name in ("student", "time", "order")))


def goes_backwards(
    students: NDArray[np.integer], times: NDArray[np.integer], orders: NDArray[np.floating]
) -> bool:
    """Judged by each student's times; failing those by all times, and failing those by order."""
    indexes, starts = by_student(students)
    own = np.diff(times[indexes])[~starts[1:]]
    # Students' sittings may stand latest first by chance, so it takes several to show anything.
    for steps, least in ((own, 1), (np.diff(times), 3), (np.nan_to_num(np.diff(orders)), 1)):
        if steps.any():
            back, forward = (steps < 0).sum(), (steps > 0).sum()
            return bool(back >= least and back > _STEPS_BACK_FOR_EACH_FORWARD * forward)
    return False


def settle_repeated_hours(rows: Rows, second_times: Mapping[int, int]) -> int | None:
    """Move rows to the second of two hours that a clock showed alike, once it has gone back.

    `second_times` has the later time of each such row, by its index. Returns a row that the
    order of the rows does not settle, if there is one.
    """
    nights: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
    for index in sorted(second_times, key=lambda at: (np.nan_to_num(rows["order"][at]), at)):
        nights[int(rows["student"][index]), second_times[index] // _DAY // 30].append(index)
    for night in nights.values():
        times = rows["time"][night].tolist()
        back = [at for at, (above, time) in enumerate(pairwise(times), 1) if time < above]
        if len(back) > 1:
            return night[back[1]]
        for index in night[back[0] :] if back else ():
            rows["time"][index] = second_times[index]
    return None


class Places:
    """Gives each source's rows their `place` and `order`, by which all rows are then sorted.

    A row with no time or order of its own follows its student's previous one. Native lines keep
    their order, and a profile with no time comes before everything.
    """

    def __init__(self, spool: Spool, *, merging: bool) -> None:
        self._spool, self._merging = spool, merging
        # Where each student's undated rows go, after those of the earlier sources.
        self._latest = np.zeros(0)

    def add(self, rows: Rows, *, order_goes_on: bool = False) -> None:
        """`order_goes_on` says that the next source's orders count on from these."""
        new = len(self._spool.students) - len(self._latest)
        self._latest = np.append(self._latest, np.full(new, _UNDATED))
        timed = rows["time"] >= 0
        rows["place"] = np.where(timed & (self._merging | ~rows["native"]), rows["time"], np.nan)
        first = ~timed & ~rows["native"] & self._spool.of_type("profile", rows)
        rows["order"][first] = np.nan
        if np.isnan(rows["order"]).all():
            rows["order"] = 0
        if np.isnan(rows["place"]).any() or np.isnan(rows["order"]).any():
            indexes, starts = by_student(rows["student"])
            for name, unset in (("place", self._latest[rows["student"][indexes]]), ("order", 0.0)):
                rows[name][indexes] = _carried_down(rows[name][indexes], starts, unset)
        if self._merging and rows["native"].any():
            _keep_line_order(rows)
        places = rows["place"][~first]
        after = places if order_goes_on else np.nextafter(places, math.inf)
        np.maximum.at(self._latest, rows["student"][~first], after)
        rows["place"][first], rows["order"][first] = _FIRST, 0


def _carried_down(
    column: NDArray[np.float64], starts: NDArray[np.bool_], unset: NDArray[np.float64] | float
) -> NDArray[np.float64]:
    column = np.where(starts & np.isnan(column), unset, column)
    return column[np.maximum.accumulate(np.where(np.isnan(column), 0, np.arange(len(column))))]


def _keep_line_order(rows: Rows) -> None:
    highest: dict[int, float] = {}
    places = rows["place"].tolist()
    for index, (student, native) in enumerate(rows[["student", "native"]].tolist()):
        if native:
            places[index] = max(places[index], highest.get(student, _UNDATED))
        highest[student] = places[index]
    rows["place"] = places
