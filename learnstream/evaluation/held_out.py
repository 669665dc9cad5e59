"""Predictions for held-out students, gathered fold by fold."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import polars as pl

from learnstream.engine.engine import Engine
from learnstream.evaluation import paper
from learnstream.evaluation.baselines import forecast_with_baselines
from learnstream.evaluation.play_features import summarise
from learnstream.evaluation.plays import Plays
from learnstream.evaluation.posttest_scores import Forecasts
from learnstream.evaluation.serving import serve_posttest
from learnstream.models.bundle import BEST, Bundle
from learnstream.schemas.event_structs import PlayStruct, ResponseStruct
from learnstream.schemas.output_structs import PostTestRecord
from learnstream.schemas.posttest import PostTestSheet
from learnstream.schemas.settings import EngineSettings
from learnstream.training.frames import steps_frame
from learnstream.training.serving import Pair, Practised, practised, serve_log
from learnstream.tutoring.contents import CourseItem
from learnstream.tutoring.policies.registry import POLICIES

SERVED = "served"
"""The bundle's own post-test model, among the baselines and the paper's networks."""


@dataclass
class HeldOutAnswers:
    """Answers, as each predictor served them under the chosen policy, and each policy's stops."""

    settings: EngineSettings
    items: Mapping[str, CourseItem] | None = None
    answers: list[ResponseStruct] = field(default_factory=list)
    predicted: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    pairs: defaultdict[str, list[Pair]] = field(default_factory=lambda: defaultdict(list))
    steps: pl.DataFrame = field(default_factory=lambda: steps_frame([]))
    """Under the chosen predictor and policy."""

    def add(self, bundle: Bundle, events: Sequence[PlayStruct]) -> None:
        """Serve new students, in the order of their log."""
        if not any(event.type == "response" for event in events):
            return
        # The post-test model has no say in answers or stops, and would only add work.
        bundle, settings = replace(bundle, posttest=None), self.settings
        chosen = settings.predictor, settings.policy

        @cache
        def serve(predictor: str, policy: str) -> Practised:
            rule = settings.model_copy(update={"policy": policy})
            engine = Engine([bundle], predictor=predictor, policy=rule, learn=settings.learn)
            served = serve_log(engine, events, self.items)
            if (predictor, policy) == chosen:
                self.steps = self.steps.vstack(steps_frame(served))
            return practised(served)

        self.answers += serve(*chosen).answers
        for predictor in (BEST, *sorted(bundle.skill_models)):
            self.predicted[predictor] += serve(predictor, settings.policy).predicted
        for name, policy in POLICIES.items():
            if "bkt" in bundle.skill_models or not policy.needs_mastery:
                self.pairs[name] += serve(settings.predictor, name).pairs


@dataclass
class HeldOutPostTest:
    """Each model's forecasts. Plays given here are of students on the sheet, cut at the test."""

    sheet: PostTestSheet
    forecasts: defaultdict[str, dict[str, PostTestRecord]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    early: defaultdict[float, dict[str, PostTestRecord]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    loss_weights: defaultdict[str, list[dict[str, float]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    by_item_count: defaultdict[tuple[int, str], list[paper.SquaredErrors]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def add_served(self, bundle: Bundle, plays: Plays) -> None:
        for share, forecasts in serve_posttest(bundle, plays).items():
            self.early[share] |= forecasts
        self.forecasts[SERVED] = self.early[1.0]

    def add_baselines(self, training: Plays, held_out: Plays, seed: int) -> None:
        known, new = (
            {student: summarise(events) for student, events in plays.items()}
            for plays in (training, held_out)
        )
        for name, forecasts in forecast_with_baselines(known, new, self.sheet, seed).items():
            self.forecasts[name] |= forecasts

    def add_variant(self, split: paper.PaperSplit, name: str) -> None:
        forecasts, loss_weights = split.variant(name)
        self.forecasts[name] |= forecasts
        if loss_weights:
            self.loss_weights[name].append(loss_weights)

    def add_item_counts(self, split: paper.PaperSplit, fold: int) -> None:
        """Call after `add_variant`, whose networks are the ones for the whole test."""
        for count in paper.item_counts(self.sheet):
            whole = count == len(self.sheet.items)
            part = split if whole else split.with_items(count, fold)
            for name in paper.COMPARED_BY_ITEMS:
                forecasts: Forecasts = (
                    self.forecasts[name] if whole else part.variant(name).forecasts
                )
                self.by_item_count[count, name].append(part.squared_errors(forecasts))
