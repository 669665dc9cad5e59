import json

import jsonschema
import pytest

from docs.api.generate import FOLDER, TYPESCRIPT, documents, typescript
from learnstream.engine.engine import Engine
from learnstream.schemas import limits
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import dump_event, parse_event
from learnstream.schemas.outputs import dump_output
from learnstream.simulation import simulate_class

ANSWER = {"type": "response", "event_id": "e1", "student_id": "s1", "correct": True}


def validator(name):
    schema = json.loads((FOLDER / f"{name}.schema.json").read_text())
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_documents_are_current():
    stored = {file.name: json.loads(file.read_text()) for file in FOLDER.glob("*.json")}
    assert stored == documents(), "run `python docs/api/generate.py`"
    assert TYPESCRIPT.read_text("utf-8") == typescript(), "run `python docs/api/generate.py`"


def test_events_and_the_engines_outputs_fit_their_schemas():
    events = simulate_class(students=4, steps=220).events
    outcomes = Engine().step({}, list(map(as_struct, events))).outcomes
    decisions = [decision for outcome in outcomes for decision in outcome.decisions]
    assert decisions
    event_schema, output_schema = validator("event"), validator("output")
    for event in events:
        event_schema.validate(json.loads(dump_event(event)))
    for output in [*decisions, *(outcome.prediction for outcome in outcomes)]:
        output_schema.validate(json.loads(dump_output(output)))


@pytest.mark.parametrize(
    "fields",
    [
        {name: value for name, value in ANSWER.items() if name != "type"},
        ANSWER | {"skill": "slope"},
        ANSWER | {"student_id": 7},
        ANSWER | {"item": "x" * (limits.MAX_TEXT_LENGTH + 1)},
        ANSWER | {"values": {"nested": {}}},
        ANSWER | {"attempt": 0},
        {"type": "resume", "event_id": "e1", "student_id": "s1", "skills": []},
    ],
)
def test_the_event_schema_refuses_what_intake_refuses(fields):
    with pytest.raises(InputError):
        parse_event(json.dumps(fields))
    assert not validator("event").is_valid(fields)
