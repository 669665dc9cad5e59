"""A bundle and a state of format 1, from simulated students. Never regenerate these fixtures."""

import json
from pathlib import Path

import pytest

from learnstream.engine.engine import Engine
from learnstream.engine.state import load_state
from learnstream.models.bundle import Bundle
from learnstream.models.bundle_files import bundle_id, load_bundle
from learnstream.schemas.events import parse_event
from tests.support.comparing import alike

FIXTURES = Path(__file__).parent / "fixtures"
EXPECTED = json.loads((FIXTURES / "next-predictions.json").read_text())


@pytest.mark.parametrize("predictor", EXPECTED)
def test_a_stored_bundle_and_state_go_on_to_the_same_predictions(predictor):
    engine = Engine([load_bundle(FIXTURES / "bundle-1")], predictor=predictor)
    state = load_state((FIXTURES / "state-1.bin").read_bytes())
    # The id now covers a later online model, of which this state holds no rows.
    assert state.online == b""
    state.model = engine.course("default").id
    states = {("default", "sim-001"): state}
    events = list(map(parse_event, (FIXTURES / "next-events.jsonl").read_bytes().splitlines()))
    outcomes = engine.step(states, events).outcomes
    added = {
        "skills": {
            "__all__": {"forecast", "review_at", "retry_at", "mastered_at", "failed_reviews"}
        }
    }
    outputs = [one.prediction.model_dump(mode="json", exclude=added) for one in outcomes]
    assert alike(outputs, [one | {"model": state.model} for one in EXPECTED[predictor]])


def test_the_first_starter_keeps_the_id_that_stored_states_name():
    assert bundle_id(Bundle()) == "f197e7f06eac"
