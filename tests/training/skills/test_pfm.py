import numpy as np
import pytest

from learnstream.formats.read import read_events
from learnstream.schemas.event_structs import ResponseStruct
from learnstream.training.answer_log import AnswerLog
from learnstream.training.metrics import AreaUnderCurve
from learnstream.training.skills.pfm import fit_pfm
from learnstream.training.skills.task import Task
from tests.shared_data import SHARED, needs_shared
from tests.training.answers import predicted, trained


def test_known_weights_are_recovered_from_simulated_students():
    truth = {"area": (-0.5, 0.4, 0.1), "slope": (0.5, 0.15, -0.3)}
    random, events = np.random.default_rng(0), []
    for student in range(1500):
        for skill, weights in truth.items():
            counts = np.array([1, 0, 0])
            for turn in range(8):
                right = bool(random.logistic() < counts @ weights)
                names = {"event_id": f"{skill}{turn}", "student_id": f"s{student}"}
                events.append(ResponseStruct(**names, skills=(skill,), correct=right))
                counts[2 - right] += 1
    model = fit_pfm(Task(AnswerLog.read(events)))
    found = np.array([model.intercept + model.ease, model.gain, model.loss]).T[1:]
    assert found == pytest.approx(np.array([*truth.values()]), abs=0.08)


@needs_shared
def test_the_classic_models_predict_a_real_tutors_test_students():
    folder = SHARED / "data/cognitive-tutor"
    bundle = trained(read_events(folder / "train.csv.gz").structs(), only="bkt,pfm").bundle
    events = list(read_events(folder / "test.csv.gz").structs())
    correct = np.array([event.correct for event in events])
    for name, lowest in {"bkt": 0.705, "pfm": 0.695}.items():
        auc = AreaUnderCurve(predicted(bundle, events, name), correct)
        assert auc(np.ones(len(events))) >= lowest
