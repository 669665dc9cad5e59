import json
import pickle

import numpy as np
import pytest

from learnstream.models.bundle_files import load_bundle
from learnstream.schemas import output_structs as records
from learnstream.schemas import outputs
from learnstream.schemas.event_structs import ActionStruct
from learnstream.schemas.generate import sources
from learnstream.web.demo import BUNDLE
from tests.engine.helpers import after, answers, engine_for, outcomes


def test_the_generated_structs_are_those_of_the_models():
    stale = [path.name for path, text in sources().items() if path.read_text("utf-8") != text]
    assert not stale, "run `python -m learnstream.schemas.generate`"


def test_a_record_and_its_prediction_are_the_same_json():
    late = ActionStruct(event_id="late", student_id="s1", action="read", timestamp=after(0))
    events = [*answers("1", skills=()), *answers("111", start=1, group="7é", timestamp=after(9))]
    results = outcomes(engine_for(), [*events, late])
    results[0].record.posttest = records.PostTestRecord(1.5, (1.0, 2.0))
    results[1].record.posttest = records.PostTestRecord(1.5, (1.0, 2.0), {"q1": 0.25})
    for result in results:
        assert records.dump_record(result.record) == outputs.dump_output(result.prediction)
        assert pickle.loads(pickle.dumps(result.prediction)) == result.prediction


def test_a_forecast_is_published_to_six_decimals():
    model = load_bundle(BUNDLE).posttest
    numbers = np.random.default_rng(0).normal(size=(20, 3 + len(model.items)))
    for record, row in zip(model.records(numbers), numbers.round(6).tolist(), strict=True):
        assert json.loads(records.dump_record(record)) == {
            "expected_score": row[0],
            "interval": row[1:3],
            "items": dict(zip(model.items, row[3:], strict=True)),
        }


@pytest.mark.parametrize("number", [np.nan, np.inf])
def test_a_forecast_that_is_no_number_is_never_published(number):
    with pytest.raises(ValueError, match="not a finite number"):
        load_bundle(BUNDLE).posttest.records(np.array([[number, 0, 0]]))
