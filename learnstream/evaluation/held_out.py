"""Predictions for held-out students, gathered fold by fold."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache

from learnstream.engine.bundle import BEST, Bundle
from learnstream.engine.engine import Engine
from learnstream.engine.policies.registry import POLICIES
from learnstream.engine.records import PostTestRecord
from learnstream.evaluation import paper
from learnstream.evaluation.baselines import forecast_with_baselines
from learnstream.evaluation.play_features import summarise
from learnstream.evaluation.posttest_scores import Forecasts
from learnstream.evaluation.serving import (
    Pair,
    Plays,
    Practised,
    serve_answers,
    serve_posttest,
)
from learnstream.schemas.events import Response
from learnstream.schemas.posttest import PostTestSheet
from learnstream.schemas.settings import PolicySettings

SERVED = "served"
"""The bundle's own post-test model, among the baselines and the paper's networks."""


@dataclass
class HeldOutAnswers:
    """Each predictor runs under the chosen policy, and each policy with the chosen predictor."""

    predictor: str
    policy: PolicySettings
    answers: list[Response] = field(default_factory=list)
    predicted: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    pairs: defaultdict[str, list[Pair]] = field(default_factory=lambda: defaultdict(list))

    def add(self, bundle: Bundle, plays: Plays) -> None:
        if not any(event.type == "response" for events in plays.values() for event in events):
            return
        # The post-test model has no say in answers or stops, and would be most of the work.
        bundle = replace(bundle, posttest=None)

        @cache
        def serve(predictor: str, policy: str) -> Practised:
            settings = self.policy.model_copy(update={"policy": policy})
            return serve_answers(Engine([bundle], predictor=predictor, policy=settings), plays)

        self.answers += serve(self.predictor, self.policy.policy).answers
        for predictor in (BEST, *sorted(bundle.skill_models)):
            self.predicted[predictor] += serve(predictor, self.policy.policy).predicted
        for name, policy in POLICIES.items():
            if "bkt" in bundle.skill_models or not policy.needs_mastery:
                self.pairs[name] += serve(self.predictor, name).pairs


@dataclass
class HeldOutPostTest:
    """Plays given here are cut at the test, and every student in them is on the sheet."""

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
