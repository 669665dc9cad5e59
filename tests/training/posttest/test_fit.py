from random import Random

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from learnstream.models.bundle import Bundle
from learnstream.models.bundle_files import bundle_id
from learnstream.schemas.errors import InputError
from learnstream.schemas.event_structs import ActionStruct
from learnstream.schemas.posttest_settings import VARIANTS, PostTestSettings
from learnstream.training.posttest import ensemble
from learnstream.training.posttest.fit import fit_posttest
from learnstream.training.posttest.network import Shape
from tests.training.posttest.classes import (
    ITEMS,
    fit,
    make_class,
    quality,
    result_of,
    serve,
    sheet_of,
)

SHARES = (0, 0.25, 0.5, 0.75, 1)


@pytest.fixture(scope="module")
def newcomers():
    return make_class(600, seed=1)


@pytest.fixture(scope="module")
def fitted():
    return fit(*make_class(400))


def test_forecasts_improve_with_play_and_the_interval_holds_its_share(fitted, newcomers):
    forecasts = serve(fitted[0], newcomers[0])
    explained, covered = np.array([quality(forecasts, newcomers[1], share) for share in SHARES]).T
    assert explained[0] > 0.3
    assert explained[-1] > 0.6
    assert (np.diff(explained) > 0).all()
    assert covered == pytest.approx(0.8, abs=0.05)


def test_the_interval_narrows_with_play_and_holds_without_a_profile(fitted, newcomers):
    events, sheet = newcomers
    forecasts = serve(fitted[0], [event for event in events if event.type != "profile"])
    widths = np.mean(
        [[np.ptp(own[at].interval) for at in (0, -1)] for own in forecasts.values()], 0
    )
    assert widths[1] < 0.75 * widths[0]
    for share in SHARES:
        explained, covered = quality(forecasts, sheet, share)
        assert explained > 0
        assert covered == pytest.approx(0.8, abs=0.05)


def test_the_report_foretells_the_error_on_new_students(fitted, newcomers):
    model, report = fitted
    explained, _ = quality(serve(model, newcomers[0]), newcomers[1])
    assert report.r2 == pytest.approx(explained, abs=0.07)
    assert report.rmse < report.baseline_rmse
    assert f"RMSE {report.rmse:.2f} marks" in report.lines()[1]


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_a_class_of_25_beats_the_mean_at_every_share(seed):
    model, _ = fit(*make_class(25, seed))
    events, sheet = make_class(150, seed=1)
    forecasts = serve(model, events)
    assert min(quality(forecasts, sheet, share)[0] for share in SHARES) > 0


def test_results_that_play_does_not_explain_are_forecast_near_their_mean():
    events, sheet = make_class(100)
    unrelated = make_class(100, seed=5)[1].results.values()
    model, report = fit(
        events, sheet_of(dict(zip(sheet.results, unrelated, strict=True))), epochs=20
    )
    scores = [own[-1].expected_score for own in serve(model, make_class(50, seed=1)[0]).values()]
    assert np.std(scores) < 0.1 * report.baseline_rmse
    assert report.r2 < 0.05


def class_where_order_matters(students, seed):
    """Everyone does the same things. Those who read before the experiment learn from it."""
    random, events, results = Random(seed), [], {}
    for student in map(str, range(students)):
        actions = random.sample(["read", "experiment", "walk", "talk"], 4)
        events += [ActionStruct(event_id=one, student_id=student, action=one) for one in actions]
        chance = 0.85 if actions.index("read") < actions.index("experiment") else 0.25
        results[student] = result_of([random.random() < chance for _ in ITEMS])
    return events, sheet_of(results)


@pytest.mark.parametrize(
    "name", ["default", "single-task", "multi-task-simple", "uncertainty-matrix"]
)
def test_the_network_learns_what_no_count_can_show(name):
    model, _ = fit(*class_where_order_matters(300, seed=0), name, epochs=15)
    events, sheet = class_where_order_matters(300, seed=1)
    assert quality(serve(model, events), sheet)[0] > 0.7


def test_the_uncertainty_loss_gives_the_noisy_item_the_least_weight():
    events, sheet = make_class(640, moves=(2, 3))
    coin = Random(0)
    results = {
        student: result_of([coin.random() < 0.5, *result.shares[1:]])
        for student, result in sheet.results.items()
    }
    weights = fit(events, sheet_of(results), "uncertainty", epochs=4)[1].loss_weights
    assert list(weights) == list(ITEMS)
    assert weights["q0"] < min(weights[item] for item in ITEMS[1:])
    assert fit(*make_class(10), "multi-task")[1].loss_weights == {}


def test_the_grid_search_keeps_the_shape_that_validates_best(monkeypatch):
    assert len(set(ensemble.PAPER_GRID)) == 18
    able, crippled = Shape(16, 16, 0.0), Shape(1, 1, 0.9)
    monkeypatch.setattr(ensemble, "PAPER_GRID", [crippled, able, crippled._replace(dense=2)])
    options = {"posttest_grid": True, "posttest_whole_play": True}
    model, report = fit(*make_class(100, moves=(4, 6)), "multi-task", epochs=10, **options)
    assert report.shape == able
    assert len(model.network.first_recurrent) == able.units


def test_the_seed_alone_decides_the_model_and_torch_is_left_as_it_was():
    events, sheet = make_class(20)
    before = torch.get_rng_state()
    ids = [bundle_id(Bundle(posttest=fit(events, sheet, seed=seed)[0])) for seed in (0, 0, 1)]
    assert ids[0] == ids[1] != ids[2]
    assert torch.equal(torch.get_rng_state(), before)


def test_progress_only_rises_and_ends_at_one():
    shares = []
    fit_posttest(*make_class(15), PostTestSettings(posttest_epochs=3), progress=shares.append)
    assert shares == sorted(shares)
    assert shares[0] < shares[-1] == 1


def test_play_that_no_five_students_share_is_refused():
    _, sheet = make_class(12)
    events = [ActionStruct(event_id="e", student_id=name, action=name) for name in sheet.results]
    with pytest.raises(InputError, match="occurs for 5 students"):
        fit(events, sheet)


def test_an_unknown_model_name_lists_the_ten():
    assert len(VARIANTS) == 9
    with pytest.raises(ValidationError, match=r"default, single-task, .*uncertainty-matrix"):
        PostTestSettings(posttest_model="lstm")
