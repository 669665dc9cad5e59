import json

import numpy as np
import pytest
from msgspec.structs import replace

from learnstream.schemas.event_structs import ActionStruct, ProfileStruct, ResponseStruct
from learnstream.training.posttest import batches
from tests.training.posttest.classes import fit, make_class, numbers, quality, serve


def test_what_only_a_few_students_did_or_wrote_stays_out_of_the_model():
    events, sheet = make_class(30)
    for student in list(sheet.results)[:4]:
        names = {"student_id": student, "values": {"secret number": 7, "mood": "secret text"}}
        places = {"target": "secret target", "location": "secret place"}
        events += [
            ActionStruct(event_id=f"a{n}", action="secret", **places, **names) for n in range(50)
        ]
        answer = {"item": "secret item", "skills": ("secret skill",), "correct": True}
        events += [
            ResponseStruct(event_id="r", **answer, **names),
            ProfileStruct(event_id="p", **names),
        ]
    for student in sheet.results:
        names = {"student_id": student, "values": {"note": f"secret of {student}"}}
        events += [
            ActionStruct(event_id="n", action="write", **names),
            ProfileStruct(event_id="q", **names),
        ]
    stored = json.dumps(fit(events, sheet)[0].stored().settings)
    assert "calm" in stored
    assert "write" in stored
    assert "secret" not in stored
    assert not any(student in stored for student in sheet.results)


def with_seconds(events, change):
    return [
        replace(event, values={"seconds": change(place, event.values["seconds"])})
        if event.type == "action"
        else event
        for place, event in enumerate(events)
    ]


@pytest.mark.parametrize("factor", [1e-12, 1e12])
def test_the_unit_of_a_number_makes_no_difference(factor):
    def forecasts(factor):
        events, sheet = make_class(30)
        events = with_seconds(events, lambda _, seconds: seconds * factor)
        return numbers(own[-1] for own in serve(fit(events, sheet)[0], events).values())

    np.testing.assert_allclose(forecasts(factor), forecasts(1), atol=1e-3)


def test_absurd_values_in_the_training_log_do_not_spoil_the_model():
    events, sheet = make_class(100)
    absurd = {0: 1e15, 1: -1e15, 2: 1e-300}
    model, _ = fit(with_seconds(events, lambda at, seconds: absurd.get(at % 300, seconds)), sheet)
    events, sheet = make_class(200, seed=1)
    assert quality(serve(model, events), sheet)[0] > 0.55


@pytest.mark.parametrize("kind", ["action", "response"])
def test_a_log_of_one_kind_of_event_with_no_times_or_profiles_is_enough(kind):
    def bare(students, seed):
        events, sheet = make_class(students, seed, moves=(20, 30), timed=False)
        return [event for event in events if event.type == kind], sheet

    events, sheet = bare(200, seed=1)
    assert quality(serve(fit(*bare(100, seed=0))[0], events), sheet)[0] > 0.35


def test_the_amount_of_play_counts_once_it_is_past_the_usual():
    _, sheet = make_class(100)
    events = [
        ActionStruct(event_id=str(step), student_id=student, action="practise")
        for student, result in sheet.results.items()
        for step in range(5 + round(result.total))
    ]
    assert quality(serve(fit(events, sheet)[0], events), sheet)[0] > 0.4


def test_the_network_reads_only_the_start_of_a_very_long_play(monkeypatch):
    monkeypatch.setattr(batches, "LONGEST_PLAY", 5)
    model, _ = fit(*make_class(100))
    events, sheet = make_class(200, seed=1)
    assert quality(serve(model, events), sheet)[0] > 0.55
