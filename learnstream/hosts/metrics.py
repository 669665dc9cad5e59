"""Prometheus metrics. Labels are fixed words and bundle names, never anything about a student."""

from collections import Counter as Tally
from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from learnstream.engine.description import Description
from learnstream.engine.engine import Engine
from learnstream.engine.outcomes import Applied
from learnstream.journal.processor import Outcome
from learnstream.schemas.event_structs import EventStruct, ResponseStruct
from learnstream.schemas.outputs import Decision

_BINS = [f"0.{tenth}" for tenth in range(10)]
_REASONS = ("mastered", "wheel_spinning", "plateau", "limit", "none")
_DEAD_LETTERS = (
    "invalid",
    "voided",
    "conflict",
    "unknown_course",
    "too_many_skills",
    "merged",
    "outdated",
    "trimmed",
)
_RECOVERIES = ("conflict", "seek_back", "restore", "stale_decision", "retry")
_LATENCIES = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)


class ModelMetrics:
    """What the engine did, and how well its predictions matched the answers."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry
        kinds = (
            "response",
            "action",
            "profile",
            "resume",
            "void",
            "regrade",
            "rename",
            "enrol",
            "result",
        )
        self._events = self._counters("events", "Events applied.", "type", kinds)
        self._duplicates = self._counter("duplicates", "Repeats of events already applied.")
        self._decisions = self._counters("decisions", "Decisions made.", "reason", _REASONS)
        self._derivations = self._counter("derivations", "Students derived from their histories.")
        self._unknown = self._counters(
            "unknown",
            "Names that the bundle was not fitted on.",
            "kind",
            ("skill", "item", "token"),
        )
        self._answers, self._predicted, self._correct = (
            self._counters(f"calibration_{name}", f"{text}, by predicted chance.", "bin", _BINS)
            for name, text in [
                ("answers", "First attempts"),
                ("predicted", "Right first attempts expected"),
                ("correct", "Right first attempts"),
            ]
        )
        self._squared_error = self._counter(
            "calibration_squared_error", "Sum of squared errors on first attempts."
        )

    def observe(
        self,
        engine: Engine,
        events: Sequence[EventStruct],
        outcomes: Sequence[Outcome],
    ) -> None:
        """Count a committed step. An outcome of None is a repeat."""
        by_course: dict[str, list[EventStruct]] = {}
        answers: list[tuple[ResponseStruct, Applied]] = []
        repeats = 0
        for event, outcome in zip(events, outcomes, strict=True):
            if isinstance(outcome, Applied):
                by_course.setdefault(event.course, []).append(event)
                if event.type == "response" and outcome.counted:
                    answers.append((event, outcome))
                for decision in outcome.decisions:
                    self._decisions[decision.reason or "none"].inc()
            elif outcome is None:
                repeats += 1
        if repeats:
            self._duplicates.inc(repeats)
        if answers:
            self._observe_answers(engine, answers)
        for course, applied in by_course.items():
            for kind, count in Tally([event.type for event in applied]).items():
                self._events[kind].inc(count)
            if posttest := engine.course(course).bundle.posttest:
                actions = [event for event in applied if event.type == "action"]
                self._unknown["token"].inc(posttest.unknown_tokens(actions))

    def observe_derivation(self, decisions: Sequence[Decision]) -> None:
        """Count a committed derivation, and the decisions that it changed."""
        self._derivations.inc()
        for decision in decisions:
            self._decisions[decision.reason or "none"].inc()

    def _observe_answers(
        self, engine: Engine, answers: list[tuple[ResponseStruct, Applied]]
    ) -> None:
        bins: dict[str, list[tuple[float, bool]]] = {}
        skills = items = 0
        for event, outcome in answers:
            forecast = outcome.record.response
            assert forecast is not None
            tenth = _BINS[min(int(forecast.predicted * 10), 9)]
            bins.setdefault(tenth, []).append((forecast.predicted, event.correct))
            if not forecast.known:
                bundle = engine.course(event.course).bundle
                skills += sum(skill not in bundle.skills for skill in outcome.record.skills or ())
                items += event.item is not None and event.item not in bundle.items
        self._unknown["skill"].inc(skills)
        self._unknown["item"].inc(items)
        for tenth, pairs in bins.items():
            self._answers[tenth].inc(len(pairs))
            self._predicted[tenth].inc(sum(chance for chance, _ in pairs))
            self._correct[tenth].inc(sum(right for _, right in pairs))
            self._squared_error.inc(sum((chance - right) ** 2 for chance, right in pairs))

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"learnstream_{name}", text, labels, registry=self._registry)

    def _counters(
        self, name: str, text: str, label: str, values: Sequence[str]
    ) -> dict[str, Counter]:
        # A series that starts at zero lets `rate` see its first rise.
        counter = self._counter(name, text, label)
        return {value: counter.labels(value) for value in values}


class WorkerMetrics(ModelMetrics):
    """The model's metrics, and those of the pipeline around it."""

    def __init__(self, registry: CollectorRegistry) -> None:
        super().__init__(registry)
        self.intake_records = self._counter("intake_records", "Input records read.")
        self.dead_letters = self._counters(
            "dead_letters", "Records that could not be used.", "kind", _DEAD_LETTERS
        )
        self.erased_events = self._counter("erased_events", "Events that an erasure shut out.")
        self.parameter_records = self._counter("parameter_records", "Steps of the learner.")
        self.recoveries = self._counters("recoveries", "Faults mended.", "kind", _RECOVERIES)
        self.latency = Histogram(
            "learnstream_latency_seconds",
            "From the journal append to delivered outputs, for the oldest event of each chunk.",
            buckets=_LATENCIES,
            registry=registry,
        )
        self.lag = self._gauge("lag_records", "Records waiting for this worker.", "topic")
        self.partitions = self._gauge("partitions", "Journal partitions that this worker holds.")
        self.ready = self._gauge("ready", "1 while /readyz says yes.")
        self._model = self._gauge("model_info", "The bundles being served.", "course", "model")

    def serving(self, description: Description) -> None:
        self._model.clear()
        for course, model in (description["bundles"] or {"": description["starter"]}).items():
            self._model.labels(course, model).set(1)

    def _gauge(self, name: str, text: str, *labels: str) -> Gauge:
        return Gauge(f"learnstream_{name}", text, labels, registry=self._registry)
