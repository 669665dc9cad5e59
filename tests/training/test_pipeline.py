import json

import pytest
from msgspec.structs import replace

from learnstream.models.bundle_files import bundle_id, save_bundle
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.errors import InputError
from learnstream.schemas.event_structs import ActionStruct, ResumeStruct
from learnstream.schemas.training import TrainSettings
from learnstream.simulation import simulate_class
from learnstream.training.pipeline import train
from tests.engine.helpers import answers
from tests.training.answers import changed, default_training, served, simulated_answers, trained

EVENTS = simulated_answers(8)
QUICK = {"only": "bkt,logistic"}


def id_of(events, **settings):
    return bundle_id(trained(events, **settings).bundle)


def test_the_same_seed_gives_the_same_bundle_and_another_seed_another():
    few = simulated_answers(2)
    assert id_of(few) == id_of(few) != id_of(few, seed=1)


def test_a_bundle_records_how_it_was_made_and_names_no_student(tmp_path):
    save_bundle(default_training().bundle, tmp_path)
    provenance = json.loads((tmp_path / "bundle.json").read_text())["provenance"]
    assert provenance["seed"] == 0
    assert TrainSettings(**provenance["settings"]) == TrainSettings()
    assert provenance["sha256"] != trained(EVENTS, only="pfm").bundle.provenance["sha256"]
    assert not any(b"pupil" in file.read_bytes() for file in tmp_path.iterdir())


def test_the_report_compares_every_predictor_with_a_baseline():
    validation = default_training().report.skills.validation
    assert validation.students == 120
    *models, baseline = validation.scores.values()
    assert [*validation.scores] == ["best", "bkt", "pfm", "logistic", "lstm", "baseline"]
    assert all(score.log_loss < baseline.log_loss for score in models)
    assert "No skill had too little data" in str(default_training().report)


def test_the_report_names_skills_with_too_little_data():
    _, report = trained(EVENTS + answers("101", skills=("x^2",)), only="bkt")
    assert report.skills.sparse_skills == ["x^2"]
    assert "too little data" in str(report) and "'x^2'" in str(report)


def test_repeated_ids_count_once_and_reused_ids_are_reported():
    reused = replace(EVENTS[0], correct=not EVENTS[0].correct)
    bundle, report = trained([*EVENTS, *changed(EVENTS[:5]), reused], **QUICK)
    assert bundle_id(bundle) == id_of(EVENTS, **QUICK)
    assert (report.repeats, report.conflicts) == (5, 1)


def test_second_attempts_and_actions_are_not_fitted():
    last = EVENTS[-1]
    retry = replace(last, event_id="retry", attempt=2, skills=("other",))
    action = ActionStruct(event_id="walk", student_id="watcher", action="walk")
    resume = ResumeStruct(event_id="resume", student_id=last.student_id, skills=("slope",))
    assert id_of([action, *EVENTS, retry, resume], **QUICK) == id_of(EVENTS, **QUICK)


def test_one_of_several_courses_must_be_chosen():
    events = changed(EVENTS, course="maths") + answers("01", course="art")
    for course in (None, "music"):
        with pytest.raises(InputError, match="'maths', 'art'; choose with --course"):
            train(events, course=course)
    bundle, _ = train(events, course="maths", settings=TrainSettings(**QUICK))
    assert (bundle.course, bundle_id(bundle)) == ("maths", id_of(EVENTS, **QUICK))


def test_one_student_gives_a_bundle_that_says_it_is_unchecked():
    bundle, report = trained(simulated_answers(1))
    assert "unchecked" in str(report)
    assert all(0 < record.response.predicted < 1 for record in served(bundle, EVENTS))


def test_answers_without_skills_are_predicted_from_their_items():
    bundle, report = trained(changed(simulated_answers(30), skills=()))
    assert report.skills.models == ["logistic", "lstm"]
    assert report.skills.validation.scores["best"].auc > 0.7
    status = served(bundle, answers("111"))[-1].skills["slope"]
    assert not status.known and status.p_mastery > 0.9


@pytest.mark.parametrize(
    ("events", "only", "cause"),
    [
        ([], None, "no events"),
        ([ActionStruct(event_id="e", student_id="s", action="walk")], None, "nothing to fit"),
        (changed(EVENTS, attempt=2), "pfm", "cannot fit pfm: the logs have no first attempt"),
        (changed(EVENTS, skills=()), "bkt,logistic", "cannot fit bkt: no answer names a skill"),
        (EVENTS, "bkt,dkt", "no model 'dkt'; choose from bkt, pfm"),
        (EVENTS, "posttest", "--posttest"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_its_cause(events, only, cause):
    with pytest.raises(InputError, match=cause):
        trained(events, only=only)


def test_a_post_test_is_fitted_beside_the_skill_models_with_progress_for_each():
    simulated, shown = simulate_class(20, steps=20), {}
    bundle, report = train(
        list(map(as_struct, simulated.events)),
        posttest=simulated.sheet,
        settings=TrainSettings(only="bkt", posttest_epochs=1),
        progress=shown.__setitem__,
    )
    assert served(bundle, [as_struct(simulated.events[0])])[0].posttest.expected_score > 0
    assert report.posttest.lines()[-1] in str(report)
    assert shown == {"Post-test model": 1, "Skill models": 1}
    assert "sim-0" not in json.dumps(bundle.provenance)


ODD_LOGS = {
    "only some times and items": changed(EVENTS[::2], timestamp=None, item=None) + EVENTS[1::2],
    "nothing but outcomes": changed(EVENTS, item=None, skills=(), timestamp=None),
    "one answer each": [replace(e, student_id=str(n)) for n, e in enumerate(EVENTS)],
    "one answer with a skill": changed(EVENTS[:-1], skills=())
    + changed(EVENTS[-1:], skills=("a",)),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("log", ODD_LOGS)
def test_logs_of_odd_shapes_give_a_bundle_that_serves(log):
    bundle, _ = trained(ODD_LOGS[log], bkt_per_item=True)
    assert all(0.01 < record.response.predicted < 1 for record in served(bundle, EVENTS))
