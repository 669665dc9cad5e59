import json
import pickle

import msgspec
import numpy as np
import pytest

from learnstream.engine import records
from learnstream.engine.forecast_json import ForecastWriter, forecast_of
from learnstream.schemas import outputs
from learnstream.schemas.events import Action
from learnstream.schemas.generate import sources
from tests.engine.helpers import after, answers, engine_for, outcomes


def test_the_generated_structs_are_those_of_the_models():
    stale = [path.name for path, text in sources().items() if path.read_text("utf-8") != text]
    assert not stale, "run `python -m learnstream.schemas.generate`"


def test_a_record_and_its_prediction_are_the_same_json():
    late = Action(event_id="late", student_id="s1", action="read", timestamp=after(0))
    events = [*answers("1", skills=()), *answers("111", start=1, group="7é", timestamp=after(9))]
    results = outcomes(engine_for(), [*events, late])
    ((_, results[0].record.posttest),) = ForecastWriter([])(np.array([[1.5, 1, 2, 0.5]]))
    ((_, results[1].record.posttest),) = ForecastWriter(["q1"])(np.array([[1.5, 1, 2, 0.25]]))
    for result in results:
        assert records.dump_record(result.record) == outputs.dump_output(result.prediction)
        fields = msgspec.structs.asdict(result.record) | {"posttest": forecast_of(result.record)}
        validated = outputs.Prediction.model_validate(
            fields | {"type": "prediction"}, from_attributes=True
        )
        assert result.prediction.model_fields_set == validated.model_fields_set
        assert pickle.loads(pickle.dumps(result.prediction)) == validated


def test_a_forecasts_json_holds_each_number_to_six_decimals_whatever_its_items_are_called():
    items = ['a "b"', "new\nline", "\0", "é\\", "5%d"]
    random = np.random.default_rng(0)
    numbers = random.normal(size=(500, 8)) * 10.0 ** random.integers(-8, 16, size=(500, 8))
    numbers[0] = 0, 1, 10, 0.9999996, 9.9999996, -1e-7, 1e-6, 100.5
    written = [*ForecastWriter(items)(numbers)]
    for (score, text), row in zip(written, numbers.round(6).tolist(), strict=True):
        assert score == row[0]
        assert json.loads(bytes(text)) == {
            "expected_score": row[0],
            "interval": row[1:3],
            "items": dict(zip(items, row[3:], strict=True)),
        }


@pytest.mark.parametrize("number", [np.nan, np.inf])
def test_a_forecast_that_is_no_number_is_never_published(number):
    with pytest.raises(ValueError, match="not a finite number"):
        ForecastWriter([])(np.array([[number, 0, 0]]))
