"""The calibration metrics score the answers that the models counted."""

from prometheus_client import CollectorRegistry

from learnstream.engine.engine import Engine
from learnstream.hosts.metrics import ModelMetrics
from tests.engine.helpers import after, answers, outcomes


def test_calibration_leaves_out_unnumbered_retries_and_late_answers():
    events = answers("001", item="q1", attempt=None, timestamp=after(3600))
    events += answers("1", start=3, item="q2", timestamp=after(0))
    engine, registry = Engine(), CollectorRegistry()
    ModelMetrics(registry).observe(engine, events, outcomes(engine, events))

    def total(name):
        name = f"learnstream_calibration_{name}_total"
        return sum(registry.get_sample_value(name, {"bin": f"0.{n}"}) for n in range(10))

    assert (total("answers"), total("correct")) == (1, 0)
