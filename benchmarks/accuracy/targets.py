"""The targets that the default settings are held to."""

from collections.abc import Iterator

from benchmarks.accuracy.data import STUDIES
from benchmarks.accuracy.results import answer_findings, average, need, repeats, scores
from learnstream.evaluation.held_out import SERVED
from learnstream.training.tables import Table

AUC = {"statics": 0.840, "algebra05": 0.815, "cognitive-tutor": 0.810}
CALIBRATION_ERROR = {"statics": 0.02, "algebra05": 0.02}
NEXT_FIVE = {"statics": 0.85, "algebra05": 0.85, "cognitive-tutor": 0.84}
DECLARED = {"statics": 0.28, "algebra05": 0.30, "cognitive-tutor": 0.22}
R_SQUARED = {"jo-wilder": 0.39, "jo-wilder-181": 0.30}
ITEM_AUC = 0.68
COVERAGE = (0.75, 0.85)
TRAINING_SECONDS = {"statics": 180, "jo-wilder": 180, "epm": 300}
GROWTH_SETS = ("statics", "jo-wilder")
MOST_GROWTH = 12

Row = tuple[str, str, str, str, bool]


def targets() -> Table:
    rows = [*_answers(), *_posttest(), *_early(), *_training()]
    header = ["Measure", "Data", "Target", "Measured", "Met"]
    return Table("", header, [[*cells, "yes" if met else "**no**"] for *cells, met in rows])


def _at_least(measure: str, data: str, target: float, value: float) -> Row:
    return measure, data, f"≥ {target:.3f}", f"{value:.4f}", value >= target


def _answers() -> Iterator[Row]:
    for name, target in AUC.items():
        yield _at_least(
            "Next-answer AUC", name, target, answer_findings(name).predictors["best"].auc
        )
    for name, target in CALIBRATION_ERROR.items():
        error = answer_findings(name).predictors["best"].calibration_error
        yield "Calibration error", name, f"< {target:.3f}", f"{error:.4f}", error < target
    for name in NEXT_FIVE:
        mastered = answer_findings(name).policies["calibrated"].reasons["mastered"]
        yield _at_least("Next five after `mastered`", name, NEXT_FIVE[name], mastered.next_five)
        yield _at_least("Share of pairs `mastered`", name, DECLARED[name], mastered.share)


def _posttest() -> Iterator[Row]:
    def served(study: str, metric: str) -> float:
        return average(scores("served", study)[SERVED], metric)

    for study, target in R_SQUARED.items():
        yield _at_least("Post-test R²", study, target, served(study, "r2"))
    yield _at_least("Mean item AUC", "jo-wilder", ITEM_AUC, served("jo-wilder", "item_auc"))
    forest = average(scores("baselines", "epm")["forest"], "r2")
    yield _at_least("Post-test R², against the forest's", "epm", forest, served("epm", "r2"))


def _early() -> Iterator[Row]:
    by_share = {
        study: list(zip(*(one.early for one in repeats("served", study)), strict=True))
        for study in STUDIES
    }
    for study, shares in by_share.items():
        mean = average(scores("baselines", study)["mean"], "r2")
        lowest = min(average(share, "r2") for share in shares)
        yield _at_least("Lowest R² during play, against the mean's", study, mean, lowest)
    for study, shares in by_share.items():
        covered = sorted(average(share, "coverage") for share in shares)
        met = COVERAGE[0] <= covered[0] and covered[-1] <= COVERAGE[1]
        target, found = (
            f"{COVERAGE[0]:.0%} to {COVERAGE[1]:.0%}",
            f"{covered[0]:.1%} to {covered[-1]:.1%}",
        )
        yield "80% interval's coverage during play", study, target, found, met


def _training() -> Iterator[Row]:
    for name, target in TRAINING_SECONDS.items():
        seconds = need(f"train.{name}")["wall_seconds"]
        yield "Training, seconds", name, f"≤ {target}", f"{seconds:.0f}", seconds <= target
    for name in GROWTH_SETS:
        whole, tenth = need(f"train.{name}"), need(f"tenth.{name}")
        growth = [whole[cost] / tenth[cost] for cost in ("cpu_seconds", "megabytes")]
        found = ", ".join(f"{times:.1f} times" for times in growth)
        met = max(growth) <= MOST_GROWTH
        yield "Time, memory at ten times the students", name, f"≤ {MOST_GROWTH} times", found, met
