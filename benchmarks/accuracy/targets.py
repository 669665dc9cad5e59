"""The targets that the default settings are held to."""

from collections.abc import Iterator
from contextlib import suppress

from benchmarks.accuracy import course_tests as cloze
from benchmarks.accuracy.data import ANSWER_SETS, WITH_TOTALS
from benchmarks.accuracy.results import NotMeasured, answer_findings, average, need, repeats, scores
from learnstream.evaluation.held_out import SERVED
from learnstream.training.tables import Table

AUC = {"statics": 0.840, "algebra05": 0.815, "cognitive-tutor": 0.810}
CALIBRATION_ERROR = {"statics": 0.02, "algebra05": 0.02}
NEXT_FIVE = {"statics": 0.85, "algebra05": 0.85, "cognitive-tutor": 0.84}
DECLARED = {"statics": 0.28, "algebra05": 0.30, "cognitive-tutor": 0.22}
STARTER_AUC = {"statics": 0.79, "algebra05": 0.775, "cognitive-tutor": 0.79}
STARTER_DECLARED = {"statics": 0.28, "algebra05": 0.30, "cognitive-tutor": 0.18}
STARTER_NEXT_FIVE = 0.84
AFTER_SPINNING = 0.55
R_SQUARED = {"jo-wilder": 0.39, "jo-wilder-181": 0.30}
ITEM_AUC = 0.68
COVERAGE = (0.75, 0.85)
TRAINING_SECONDS = {"statics": 180, "jo-wilder": 180, "epm": 300}
GROWTH_SETS = ("statics", "jo-wilder")
MOST_GROWTH = 12
FSRS = {
    "all": {"AUC": 0.7046, "Log loss": 0.4718},
    "the last quarter": {"AUC": 0.6276, "Log loss": 0.4627},
}
"""On `flashcards`: the `fsrs` package 6.3.4 with its defaults, told Good or Again."""

Row = tuple[str, str, str, str, bool]


def targets() -> Table:
    """Each target, as far as its parts have been run."""
    rows: list[Row] = []
    forecasts = _course_test, _posttest, _early
    for measured in _starter, _learning, _delays, _memory, _answers, *forecasts, _training:
        with suppress(NotMeasured):
            rows.extend(measured())
    header = ["Measure", "Data", "Target", "Measured", "Met"]
    return Table("Targets", header, [[*cells, "yes" if met else "NO"] for *cells, met in rows])


def _at_least(measure: str, data: str, target: float, value: float) -> Row:
    return measure, data, f"≥ {target:.3f}", f"{value:.4f}", value >= target


def _at_most(measure: str, data: str, target: float, value: float) -> Row:
    return measure, data, f"≤ {target:.3f}", f"{value:.4f}", value <= target


def _starter() -> Iterator[Row]:
    for name in ANSWER_SETS:
        found = answer_findings(name, "starter")
        stops = found.policies["calibrated"].reasons
        mastered, spinning = stops["mastered"], stops["wheel_spinning"].next_five
        yield _at_least("Starter: AUC", name, STARTER_AUC[name], found.predictors["best"].auc)
        yield _at_least("Starter: after mastered", name, STARTER_NEXT_FIVE, mastered.next_five)
        yield _at_least("Starter: pairs mastered", name, STARTER_DECLARED[name], mastered.share)
        yield _at_most("Starter: after wheel_spinning", name, AFTER_SPINNING, spinning)
    for name, loop in need("closed-loop").items():
        yield _at_most("Closed loop: false masteries", name, 0.1, loop["starter"]["false"])
        yield _at_most("Closed loop: attempts", name, 15, loop["starter"]["attempts"])
        yield _at_least("Closed loop: true masteries kept", name, 0.7, loop["kept"])


def _learning() -> Iterator[Row]:
    for name in ANSWER_SETS:
        aucs = need(f"learning.{name}")
        for kind, least in ("all items", -0.002), ("a third unseen", 0.002):
            gain = aucs[f"{kind}, learning"] - aucs[f"{kind}, frozen"]
            yield _at_least(f"AUC gained by learning, {kind}", name, least, gain)


def _delays() -> Iterator[Row]:
    found = need("delays")
    *errors, (_, auc) = found["trained"].items()
    for delay, error in errors:
        yield _at_most(f"Mean error, {delay}", "cloze", 0.05, abs(error))
    yield _at_least("AUC after a delay", "cloze", 0.8, auc)
    starter, fixed = (abs(found[model]["later"]) for model in ("starter", "fixed BKT"))
    yield _at_most("Starter: mean error, later", "cloze", fixed / 2, starter)


def _memory() -> Iterator[Row]:
    found, target = need("flashcards")["all"], FSRS["all"]
    yield _at_least("Starter: AUC of reviews", "flashcards", target["AUC"], found["AUC"])
    yield _at_most("Starter: log loss", "flashcards", target["Log loss"], found["Log loss"])


def _answers() -> Iterator[Row]:
    for name, target in AUC.items():
        yield _at_least(
            "Next-answer AUC", name, target, answer_findings(name).predictors["best"].auc
        )
    for name, target in CALIBRATION_ERROR.items():
        error = answer_findings(name).predictors["best"].calibration_error
        yield "Calibration error", name, f"< {target:.3f}", f"{error:.4f}", error < target
    for name in NEXT_FIVE:
        stops = answer_findings(name).policies["calibrated"].reasons
        mastered, spinning = stops["mastered"], stops["wheel_spinning"].next_five
        yield _at_most("Next five after wheel_spinning", name, AFTER_SPINNING, spinning)
        yield _at_least("Next five after mastered", name, NEXT_FIVE[name], mastered.next_five)
        yield _at_least("Share of pairs mastered", name, DECLARED[name], mastered.share)


def _course_test() -> Iterator[Row]:
    rows = need("course-test")
    for name, targets in {cloze.UNTRAINED: (0.74, 0.56), cloze.TRAINED: (0.76, 0.60)}.items():
        for measure, target in zip((cloze.AUC, cloze.R2), targets, strict=True):
            yield _at_least(f"{measure}, {name}", "cloze", target, rows[name][measure])
    yield _at_most(
        "Coverage off 80%, no training",
        "cloze",
        0.05,
        abs(rows[cloze.UNTRAINED][cloze.COVERAGE] - 0.8),
    )
    for measure in (cloze.AUC, cloze.R2):
        own, other = (
            rows[cloze.FOLDED.format(name)][measure] for name in (cloze.TRAINED, cloze.REGRESSION)
        )
        yield _at_least(f"{measure}, against the regression's", "cloze/train", other, own)


def _posttest() -> Iterator[Row]:
    def served(study: str, metric: str) -> float:
        return average(scores("served", study)[SERVED], metric)

    yield _at_least("Pooled item AUC", "cloze", 0.74, served("cloze", "pooled_item_auc"))
    yield _at_least("R² of the items sat", "cloze", 0.47, served("cloze", "r2_of_items_sat"))
    for study, target in R_SQUARED.items():
        yield _at_least("Post-test R²", study, target, served(study, "r2"))
    yield _at_least("Mean item AUC", "jo-wilder", ITEM_AUC, served("jo-wilder", "item_auc"))
    forest = average(scores("baselines", "epm")["forest"], "r2")
    yield _at_least("Post-test R², against the forest's", "epm", forest, served("epm", "r2"))


def _early() -> Iterator[Row]:
    by_share = {
        study: list(zip(*(one.early for one in repeats("served", study)), strict=True))
        for study in WITH_TOTALS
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
