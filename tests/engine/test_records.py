import pickle

import msgspec

from learnstream.engine import records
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
    results[0].record.posttest = records.PostTestRecord(1.5)
    results[1].record.posttest = records.PostTestRecord(1.5, (1.0, 2.0), {"q1": 0.25})
    for result in results:
        assert records.dump_record(result.record) == outputs.dump_output(result.prediction)
        converted = msgspec.convert(result.prediction, type(result.record), from_attributes=True)
        assert converted == result.record
        validated = outputs.Prediction.model_validate(result.record, from_attributes=True)
        assert result.prediction.model_fields_set == validated.model_fields_set
        assert pickle.loads(pickle.dumps(result.prediction)) == validated
