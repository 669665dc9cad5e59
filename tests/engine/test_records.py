import msgspec
import pytest

from learnstream.engine import records
from learnstream.schemas import outputs
from learnstream.schemas.events import Action
from tests.engine.helpers import after, answers, engine_for, outcomes


@pytest.mark.parametrize(
    ("record", "model"),
    [
        (records.ResponseRecord, outputs.ResponseForecast),
        (records.SkillRecord, outputs.SkillStatus),
        (records.PostTestRecord, outputs.PostTestForecast),
        (records.PredictionRecord, outputs.Prediction),
    ],
)
def test_a_record_has_the_fields_of_its_model(record, model):
    assert list(record.__struct_fields__) == [name for name in model.model_fields if name != "type"]


def test_a_record_and_its_prediction_are_the_same_json():
    late = Action(event_id="late", student_id="s1", action="read", timestamp=after(0))
    events = [*answers("1", skills=()), *answers("111", start=1, group="7é", timestamp=after(9))]
    results = outcomes(engine_for(), [*events, late])
    results[0].record.posttest = records.PostTestRecord(1.5)
    results[1].record.posttest = records.PostTestRecord(1.5, (1.0, 2.0), {"q1": 0.25})
    for result in results:
        assert records.dump_record(result.record) == outputs.dump_output(result.prediction)
        converted = msgspec.convert(result.prediction, type(result.record), from_attributes=True)
        assert converted == result.record
