from dataclasses import replace

import pytest

from learnstream.engine.engine import Engine
from learnstream.training.api import Model
from learnstream.training.serving import Pair, practised, serve_log
from learnstream.training.stops import StopComparison, Stops, compare_stops
from tests.training.answers import default_training, simulated_answers

USUAL = Stops(1000, mastered=600, attempts=9, answers_after=2000, right_after=0.88, other_stops=40)


def test_stops_are_counted_for_the_held_out_students_alone():
    marks = [False, True, True, True, True, False]
    ours = [Pair("a", marks, {"mastered": 4}), Pair("a", marks, {"plateau": 2, "mastered": 6})]
    starters = [Pair("a", marks), Pair("a", marks), Pair("b", marks, {"mastered": 3})]
    assert compare_stops(ours, starters) == ((2, 2, 5, 2, 0.5, 1), (2, 0, None, 0, None, 0))


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"mastered": 290}, "under half as many masteries"),
        ({"right_after": 0.82}, "less often right after a mastery"),
        ({"other_stops": 90}, "over twice as often without mastery"),
    ],
)
def test_the_report_says_plainly_when_the_bundle_is_the_worse_tutor(change, fault):
    comparison = StopComparison(USUAL._replace(**change), USUAL)
    assert comparison.lines()[-1].startswith("This bundle is a worse tutor than the starter")
    assert fault in comparison.lines()[-1]
    assert comparison.rows()[0]["worse"]


def test_a_difference_that_few_answers_show_is_no_verdict():
    ours = USUAL._replace(mastered=5, answers_after=20, right_after=0.7, other_stops=9)
    assert StopComparison(ours, USUAL._replace(mastered=15, other_stops=1)).faults() == []


def test_a_bundle_that_cannot_reach_the_threshold_is_found_out():
    bundle, events = default_training().bundle, simulated_answers(60, seed=1)
    best = bundle.forecasts["best"]
    timid = replace(bundle, forecasts={"best": replace(best, offsets=best.offsets - 2)})
    starters, fair, spoilt = (
        practised(serve_log(Engine(one), events)).pairs for one in ([], [bundle], [timid])
    )
    assert compare_stops(fair, starters).faults() == []
    assert "declares under half as many masteries" in compare_stops(spoilt, starters).faults()


def test_the_model_gives_the_reports_stops_as_a_frame():
    bundle, report = default_training()
    stops, frame = report.skills.validation.stops, Model(bundle).stops
    assert frame["model"].to_list() == ["bundle", "starter"]
    assert frame["mastered"].to_list() == [stops.bundle.mastered, stops.starter.mastered]
    assert stops.bundle.pairs == stops.starter.pairs > 400
    assert all(line in Model(bundle).report for line in stops.lines())
