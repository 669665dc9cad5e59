"""What every post-test model promises in the stream."""

from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from learnstream.engine.engine import Engine
from learnstream.models.bundle import Bundle
from learnstream.models.bundle_files import bundle_id, load_bundle, save_bundle
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.event_structs import ActionStruct, ProfileStruct, ResponseStruct
from learnstream.schemas.limits import MAX_MAGNITUDE
from learnstream.simulation import simulate_class
from tests.training.posttest.classes import ITEMS, START, fit, make_class, numbers, serve

PLAY, _ = make_class(1, seed=1)
STUDENT = PLAY[0].student_id


@pytest.fixture(scope="module", params=["default", "single-task-simple", "uncertainty-matrix"])
def model(request):
    return fit(*make_class(80), request.param, epochs=4)[0]


def served(model, events):
    return numbers(serve(model, events)[STUDENT])


def profile(event_id="p", **values):
    return ProfileStruct(event_id=event_id, student_id=STUDENT, values=values)


@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_batching_and_classmates_change_nothing(model, batch):
    events, sheet = make_class(6, seed=2)
    plays = {name: [one for one in events if one.student_id == name] for name in sheet.results}
    turns = Random(0).sample([event.student_id for event in events], len(events))
    queues = {name: iter(play) for name, play in plays.items()}
    together = serve(model, [next(queues[name]) for name in turns], batch)
    for name, play in plays.items():
        alone = numbers(serve(model, play)[name])
        np.testing.assert_allclose(numbers(together[name]), alone, atol=1e-5, rtol=0)


def test_later_events_never_change_earlier_forecasts(model):
    longer = served(model, [*PLAY, profile(pretest=0)])
    np.testing.assert_allclose(served(model, PLAY[:5]), longer[:5], atol=1e-5, rtol=0)


def test_a_stored_state_reads_as_its_last_forecast(model):
    engine = Engine([Bundle(posttest=model)])
    states, outcomes, _ = engine.step({}, PLAY)
    ((key, state),) = states.items()
    forecasts = [engine.status(key, state).posttest, outcomes[-1].prediction.posttest]
    np.testing.assert_allclose(*numbers(forecasts), atol=1e-5, rtol=0)
    assert len(state.play) == model.start().nbytes


def test_a_saved_bundle_serves_the_same_numbers(model, tmp_path):
    save_bundle(Bundle(posttest=model), tmp_path)
    loaded = load_bundle(tmp_path)
    assert bundle_id(loaded) == bundle_id(Bundle(posttest=model))
    np.testing.assert_array_equal(served(loaded.posttest, PLAY), served(model, PLAY))


def test_the_score_is_the_sum_of_the_items_unless_single_task(model):
    forecast = serve(model, PLAY)[STUDENT][-1]
    if model.marking.linear:
        assert forecast.items is None
    else:
        assert tuple(forecast.items) == ITEMS
        assert forecast.expected_score == pytest.approx(sum(forecast.items.values()), abs=1e-4)


def test_a_later_profile_replaces_only_the_values_that_it_names(model):
    first, moves = profile(pretest=0, cohort="lab"), PLAY[1:]
    corrected = served(model, [first, *moves, profile("later", pretest=4)])
    from_the_start = served(model, [profile(pretest=4, cohort="lab"), *moves])
    np.testing.assert_allclose(corrected[-1], from_the_start[-1], atol=1e-5, rtol=0)
    assert corrected[-1, 0] > corrected[-2, 0]


def test_text_is_read_whatever_its_case(model):
    def forecast(name, text):
        said = ActionStruct(event_id="a", student_id=STUDENT, action="read", values={name: text})
        return served(model, [*PLAY[:3], said])[-1].tolist()

    assert forecast("Mood", "CALM") == forecast("mood", "calm") != forecast("mood", "lost")
    typed = served(model, [profile(Cohort="Lab", PRETEST=3)])
    np.testing.assert_array_equal(typed, served(model, [profile(cohort="lab", pretest=3)]))


def test_text_in_place_of_a_number_is_missing(model):
    absent = served(model, [profile(cohort="lab", pretest="absent")])
    np.testing.assert_array_equal(absent, served(model, [profile(cohort="lab")]))


_VALUES = st.dictionaries(
    st.sampled_from(["seconds", "mood", "pretest", "cohort", "other"]),
    st.floats(-MAX_MAGNITUDE, MAX_MAGNITUDE) | st.sampled_from(["calm", "", "{}"]),
)
_NAMES = {
    "event_id": st.just("e"),
    "student_id": st.just(STUDENT),
    "timestamp": st.none() | st.integers(1971, 2199).map(lambda year: START.replace(year=year)),
    "values": _VALUES,
}
_EVENTS = (
    st.builds(ActionStruct, action=st.sampled_from(["read", "new"]), **_NAMES)
    | st.builds(
        ResponseStruct,
        correct=st.booleans(),
        skills=st.just(("slope", "new")),
        attempt=st.integers(1, 2),
        **_NAMES,
    )
    | st.builds(ProfileStruct, **_NAMES)
)


@settings(max_examples=40)
@given(st.lists(_EVENTS, min_size=1, max_size=12))
def test_any_valid_events_give_a_forecast_on_the_scale(model, events):
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        score, low, high = served(model, events)[:, :3].T
    assert ((low >= 0) & (low <= score) & (score <= high) & (high <= len(ITEMS))).all()


def test_unknown_tokens_are_counted(model):
    new = ActionStruct(
        event_id="a", student_id=STUDENT, action="read", target="new", location="new"
    )
    assert model.unknown_tokens(PLAY) == 0
    assert model.unknown_tokens([new, *PLAY, new]) == 4


def test_play_that_is_all_unknown_leaves_the_default_near_the_mean():
    model, _ = fit(*make_class(80))
    foreign = [ActionStruct(event_id=str(n), student_id=STUDENT, action="new") for n in range(100)]
    (start,) = model.read(model.start()[None])
    assert served(model, foreign)[-1, 0] == pytest.approx(start.expected_score, abs=0.3)


def test_a_model_trained_without_timestamps_ignores_time():
    model, _ = fit(*make_class(20, timed=False))
    untimed = [replace(event, timestamp=None) for event in PLAY]
    np.testing.assert_array_equal(served(model, PLAY), served(model, untimed))


def test_a_timed_model_assumes_the_usual_pace_where_time_is_missing(model):
    untimed = [replace(event, timestamp=None) for event in PLAY]
    np.testing.assert_allclose(served(model, untimed)[:, 0], served(model, PLAY)[:, 0], atol=0.5)


def test_the_state_for_a_game_of_the_papers_size_is_under_3_kb():
    events, sheet, _ = simulate_class(30, steps=150)
    model, _ = fit(list(map(as_struct, events)), sheet, epochs=1)
    assert len(model.tallies.columns) == 256
    assert model.start().nbytes < 3 * 1024


def test_an_actions_number_is_read_whatever_its_case_and_whatever_stands_beside_it(model):
    def after(**values):
        return served(
            model, [ActionStruct(event_id="e", student_id=STUDENT, action="read", values=values)]
        )

    plain = after(seconds=40.0)
    assert (plain != after(seconds=2.0)).any()
    assert (plain == after(Seconds=40.0)).all()
    assert (plain == after(seconds=40.0, unheard_of="text")).all()
