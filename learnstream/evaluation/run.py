"""Running an evaluation: of a given bundle, or of training itself, on folds of students."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from learnstream.evaluation import findings, paper
from learnstream.evaluation.evaluation import Evaluation
from learnstream.evaluation.held_out import SERVED, HeldOutAnswers, HeldOutPostTest
from learnstream.evaluation.plays import Plays, assign_folds, by_student, events_of, split
from learnstream.evaluation.report import Report
from learnstream.formats.rules import Rules
from learnstream.models.bundle import BEST, Bundle
from learnstream.models.bundle_files import bundle_id
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.evaluation import USUAL_FOLDS, EvaluationSettings
from learnstream.schemas.event_structs import EventStruct
from learnstream.schemas.posttest import PostTestSheet
from learnstream.schemas.settings import EngineSettings
from learnstream.schemas.training import TrainSettings
from learnstream.training import pipeline
from learnstream.training.metrics import Bootstrap
from learnstream.training.posttest.plays import match_plays
from learnstream.training.progress import Progress
from learnstream.tutoring.policies.registry import make_policy


class Plan(NamedTuple):
    """How to evaluate. `engine` gives the predictor, the policy and learning, but not the model."""

    evaluation: EvaluationSettings
    engine: EngineSettings
    training: TrainSettings
    course: str | None = None
    rules: Rules = Rules()
    attribute: Mapping[str, str] | None = None
    """Each student's value of `evaluation.by`. No model ever sees it."""


def run_evaluation(
    events: Iterable[EventStruct],
    sheet: PostTestSheet | None,
    bundle: Bundle | None,
    plan: Plan,
    progress: Progress | None = None,
) -> Evaluation:
    """Score `bundle` on the events; without one, train on all folds but each in turn."""
    if bundle and plan.evaluation.folds:
        raise InputError(
            f"give {option('model')} to score a bundle, or {option('folds')} to train and score; "
            "not both"
        )
    if plan.evaluation.variants and sheet is None:
        raise InputError(
            f"{option('variants')} compares post-test models, so it needs {option('posttest')}"
        )
    own = pipeline.events_for(bundle, list(events), plan.course)
    bundle = bundle and replace(bundle, course=own[0].course)
    plan = plan._replace(engine=plan.engine.for_course(own[0].course))
    make_policy(plan.engine)
    run = _Run(own, sheet, plan, progress)
    # One thread sums in one order, so the figures do not depend on the number of cores.
    with threadpool_limits(1):
        if bundle:
            run.score_bundle(bundle)
        else:
            run.cross_validate(plan.evaluation.folds or USUAL_FOLDS)
        return run.finish(bundle)


class _Run:
    """An evaluation while its predictions are gathered."""

    def __init__(
        self,
        events: Sequence[EventStruct],
        sheet: PostTestSheet | None,
        plan: Plan,
        progress: Progress | None,
    ) -> None:
        self._plan, self._progress = plan, progress or (lambda _stage, _done: None)
        self._events, repeats, conflicts = pipeline.as_counted(events)
        self._plays = by_student(self._events)
        self._tested: Plays = match_plays(self._events, sheet).plays if sheet else {}
        self._answers = HeldOutAnswers(plan.engine, plan.rules.items)
        self._groups = {}
        if plan.attribute is not None:
            self._groups = findings.in_groups(self._plays, plan.attribute)
        self._posttest = HeldOutPostTest(sheet or PostTestSheet((), (), {}))
        self._folds: dict[str, int] = {}
        self._notes: list[str] = []
        if left_out := repeats + conflicts:
            self._notes.append(f"{left_out:,} events repeated an id, and were left out.")

    def cross_validate(self, folds: int) -> None:
        settings = self._plan.training
        self._folds = assign_folds(self._plays, folds, settings.seed, self._tested)
        for fold in range(1, folds + 1):
            self._progress("Folds", (fold - 1) / folds)
            training, held_out = split(self._plays, self._folds, fold)
            sheet = paper.only_students(self._posttest.sheet, training) if self._tested else None
            try:
                bundle, _ = pipeline.train(
                    events_of(training),
                    posttest=sheet,
                    settings=settings,
                    items=self._plan.rules.items,
                )
            except InputError as error:
                raise InputError(f"training without fold {fold} of {folds}: {error}") from None
            self._serve(bundle, held_out, split(self._tested, self._folds, fold)[1])
            self._compare(fold)
        self._progress("Folds", 1.0)

    def score_bundle(self, bundle: Bundle) -> None:
        if bundle.provenance.get("sha256", {}).get("events") == pipeline.events_digest(
            self._events
        ):
            self._notes.append(
                "WARNING: the bundle was trained on these very logs, so its figures are too good. "
                f"Score it on other students, or use {option('folds')}."
            )
        _check_same_test(bundle, self._posttest.sheet)
        self._progress("Serving", 0.0)
        self._serve(bundle, self._plays, self._tested)
        self._progress("Serving", 1.0)
        if self._tested and not bundle.posttest:
            self._notes.append("The bundle has no post-test model.")
        if (folds := min(USUAL_FOLDS, len(self._tested))) > 1:
            self._folds = assign_folds(self._tested, folds, self._plan.training.seed)
            for fold in range(1, folds + 1):
                self._progress("Baselines", (fold - 1) / folds)
                self._compare(fold)
            self._progress("Baselines", 1.0)
        if self._posttest.forecasts.keys() - {SERVED}:
            self._notes.append(
                f"Post-test models other than the served one were fitted on {folds} folds of these "
                "students, who may be fewer than the bundle was trained on."
            )

    def finish(self, bundle: Bundle | None) -> Evaluation:
        if not self._answers.answers and not self._tested:
            raise InputError("there is nothing to score: no first attempts, and no post-test")
        self._note_missing_totals()
        plan = self._plan
        bootstrap = Bootstrap(plan.training.seed, plan.evaluation.resamples)
        report = Report(
            course=self._events[0].course,
            model=bundle_id(bundle) if bundle else None,
            folds=None if bundle else max(self._folds.values()),
            seed=plan.training.seed,
            students=len(self._plays),
            events=len(self._events),
            predictor=plan.engine.predictor,
            policy=plan.engine.policy,
            learning=plan.engine.learn
            and plan.engine.predictor == BEST
            and (bundle is None or bundle.learning_layer() is not None),
            notes=self._notes,
            by=plan.evaluation.by,
            groups={
                name: findings.group_findings(students, self._answers, self._posttest, bootstrap)
                for name, students in self._groups.items()
            },
            **dict(findings.answer_findings(self._answers, bootstrap)),
            **dict(findings.posttest_findings(self._posttest, bootstrap)),
        )
        folds = {student: self._folds.get(student) for student in self._plays}
        return Evaluation(report, folds, self._answers, self._posttest)

    def _note_missing_totals(self) -> None:
        results = self._posttest.sheet.results
        if lacking := sum(results[student].total is None for student in self._tested):
            self._notes.append(
                f"{lacking:,} of {len(self._tested):,} tested students have a missing mark and no "
                "total, so they count only in the figures about items."
            )
        if len(self._posttest.forecasts.get("mean", ())) < len(self._tested):
            self._notes.append("Too few students have a post-test total to fit the baselines.")

    def _serve(self, bundle: Bundle, plays: Plays, tested: Plays) -> None:
        self._answers.add(bundle, [one for one in self._events if one.student_id in plays])
        if bundle.posttest and tested:
            self._posttest.add_served(bundle, tested)

    def _compare(self, fold: int) -> None:
        """Fit and score the post-test models that the served one is compared with."""
        training, held_out = split(self._tested, self._folds, fold)
        if not held_out:
            return
        posttest, settings = self._posttest, self._plan.training
        posttest.add_baselines(training, held_out, settings.seed)
        if self._plan.evaluation.variants:
            students = paper.PaperSplit(training, held_out, posttest.sheet, settings)
            names = paper.variants_for(posttest.sheet)
            for done, name in enumerate(names):
                self._progress("The paper's networks, this fold", done / (len(names) + 1))
                posttest.add_variant(students, name)
            posttest.add_item_counts(students, fold)
            self._progress("The paper's networks, this fold", 1.0)


def _check_same_test(bundle: Bundle, sheet: PostTestSheet) -> None:
    if not (bundle.posttest and bundle.posttest.items and sheet.items):
        return
    marking = bundle.posttest.marking
    trained = dict(zip(marking.items, marking.marks.tolist(), strict=True))
    given = dict(zip(sheet.items, sheet.maximum_marks, strict=True))
    for item in trained | given:
        if not math.isclose(trained.get(item, 0), given.get(item, 0), rel_tol=1e-6):
            raise InputError(
                f"the bundle forecasts another test: item {item!r} has {trained.get(item, 0):g} "
                f"marks there and {given.get(item, 0):g} on this sheet; "
                f"see {option('posttest_items')} and {option('max_marks')}"
            )
