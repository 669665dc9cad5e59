"""`python -m benchmarks.school_year`: simulated classes under `next`, and under a plain tutor.

Each course is played by a class of each model of learning. Choose settings with the default seed,
and keep --report for the figures that are published.
"""

import argparse
import math
import warnings
from collections import defaultdict
from itertools import product
from pathlib import Path

import learnstream
from benchmarks.school_year import play
from benchmarks.school_year.play import Classroom, Tally
from benchmarks.school_year.school import KINDS, LEARNERS, SHAPES, Course, school_days

_REPORTED_SEED = 1000


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    add("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    add("--children", type=int, default=24, help="in each class")
    add("--sittings", type=int, default=70)
    add("--seed", type=int, default=0)
    add("--report", dest="seed", action="store_const", const=_REPORTED_SEED)
    add("--quick", action="store_true", help="one class of six: the last shape, the first learner")
    add("--train", action="store_true", help="train on each class's log, and play a new class")
    add("--placement", action="store_true", help="also play newcomers, with placement on")
    add("--log", type=Path, help="a folder for each class's answers")
    add("--trace", metavar="CHILD", help="print each question of a child, such as weak-2")
    given = parser.parse_args()
    if given.quick:
        given.shapes, given.learners, given.children = given.shapes[-1:], given.learners[:1], 6
    return given


def _play(shape: str, learner: str, given: argparse.Namespace) -> dict[str, Tally]:
    """One class with the starter, and with --train another, on the bundle of the first's log."""
    seed = given.seed + 10 * list(LEARNERS).index(learner)
    course, days = Course(shape, seed), school_days(given.sittings)
    tallies, model, size = {}, None, given.children
    for name in ("starter", "trained")[: 1 + given.train]:
        room = Classroom(course, model)
        tally = play.year(room, play.make_class(course, learner, size, seed), days)
        tally |= play.plain_year(play.make_class(course, learner, size, seed), days)
        if given.placement:
            children = play.make_class(course, learner, size + size // 2, seed + 1)
            placing = Classroom(course, model, placement=True)
            tally |= play.placement(placing, children[:size], children[size:])
        tallies[name] = tally
        for turn in room.turns:
            if turn.child.name == given.trace:
                print(turn.day, turn.kind, turn.item.name, turn.correct, end=" ")
                print(f"{turn.chance:.2f}", turn.decisions or "")
        if given.log:
            given.log.mkdir(parents=True, exist_ok=True)
            room.log_table().write_csv(given.log / f"{shape}-{learner}-{name}.csv")
        if given.train and model is None:
            with warnings.catch_warnings(action="ignore"):
                model = learnstream.train(room.log_table())
    return tallies


def _figures(tally: Tally) -> dict[tuple[str, str], str]:
    """Each measure and its target, with the figure."""

    def share(part: str, whole: str) -> float:
        return tally.get(part, 0) / tally[whole] if tally.get(whole) else math.nan

    known = {kind: (share(f"known {kind}", kind), share(f"plain {kind}", kind)) for kind in KINDS}
    ours, plain = (sum(one) / len(KINDS) for one in zip(*known.values(), strict=True))
    figures = {("Known (plain tutor): class", "ahead"): f"{ours:.3f} ({plain:.3f})"}
    for kind, (ours, plain) in known.items():
        figures[f"Known: {kind}", "at most .02 behind"] = f"{ours:.3f} ({plain:.3f})"
    figures |= {
        ("Sittings empty or cut short", "under 1%"): f"{share('short', 'sittings'):.1%}",
        ("Needless stops in 500 pairs", "under 1"): f"{500 * share('needless', 'pairs'):.2f}",
        ("Of those, learnt with the last answer", ""): f"{share('just learnt', 'needless'):.0%}",
        ("False masteries", "at most 8%"): f"{share('false', 'mastered'):.1%}",
        ("Skills practised", "at most 4"): f"{share('practised', 'practice sittings'):.1f}",
        ("Reviews that repeat an item", "under 15%"): f"{share('repeats', 'reviews'):.1%}",
        ("Questions that are reviews", ""): f"{share('reviews', 'questions'):.0%}",
    }
    if "newcomers" in tally:
        figures |= {
            ("Questions on what was known", "at most 30"): f"{share('on known', 'newcomers'):.1f}",
            ("Prerequisites passed over", "under 1"): f"{share('passed over', 'newcomers'):.2f}",
            ("Questions that a beginner loses", "at most 10"): f"{share('lost', 'beginners'):.1f}",
        }
    return figures


def main() -> None:
    given = _arguments()
    pooled: dict[str, Tally] = defaultdict(lambda: defaultdict(float))
    for shape, learner in product(given.shapes, given.learners):
        for name, tally in _play(shape, learner, given).items():
            print(f"{shape}, {learner}, {name}:", " | ".join(_figures(tally).values()), flush=True)
            for key, value in tally.items():
                pooled[name][key] += value
    columns = [_figures(tally) for tally in pooled.values()]
    print("\n| Simulated | Must reach |", " | ".join(pooled), "|")
    print("| --- " * (2 + len(pooled)) + "|")
    for row in columns[0]:
        print("|", " | ".join([*row, *(column[row] for column in columns)]), "|")


if __name__ == "__main__":
    main()
