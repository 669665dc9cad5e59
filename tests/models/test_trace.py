"""A model that is written in numpy is traced as the compiled ones are."""

from dataclasses import astuple, dataclass

import numpy as np
import pytest

from learnstream.models.bundle_files import load_bundle
from learnstream.models.skills.blend import Blend
from learnstream.models.skills.model import Questions, SkillModel
from learnstream.models.skills.pfm import PFM
from learnstream.models.skills.trace import trace
from learnstream.training.answer_log import AnswerLog
from learnstream.web.demo import BUNDLE
from tests.training.answers import simulated_answers

MODELS = load_bundle(BUNDLE).skill_models
LOG = AnswerLog.read(simulated_answers(5))


@dataclass(frozen=True, eq=False)
class InNumpy(SkillModel):
    """Shows only the three documented methods of a model."""

    model: SkillModel

    def start(self, students, skills):
        return self.model.start(students, skills)

    def predict(self, knowledge, questions):
        return self.model.predict(knowledge, questions)

    def update(self, knowledge, questions, correct):
        return self.model.update(knowledge, questions, correct)


def blends(name):
    members = {key: MODELS[key] for key in ("bkt", "lstm", "pfm")}
    return Blend(members, {}), Blend(members | {name: InNumpy(members[name])}, {})


def same(first, second):
    return all(map(np.array_equal, first, second))


@pytest.mark.parametrize("name", ["bkt", "lstm", "pfm"])
@pytest.mark.parametrize("share_counted", [0, 0.7, 1])
def test_waves_give_exactly_what_a_kernel_gives(name, share_counted):
    counted = np.random.default_rng(0).random(len(LOG)) < share_counted
    results = []
    for model in blends(name):
        running = model.start(LOG.students, LOG.slot_skills)
        trace(model, running, LOG.answers)
        results.append([*trace(model, running, LOG.answers._replace(counted=counted)), running])
    assert all(map(same, *results))
    before, after, _ = results[0]
    assert (before.students != after.students).any(axis=1).tolist() == counted.tolist()


@pytest.mark.parametrize("particular", [False, True])
def test_a_blend_updates_such_a_member_and_leaves_its_argument(particular):
    compiled, mixed = blends("lstm")
    questions = Questions.typical(np.arange(3))._replace(particular=particular)
    knowledge, correct = mixed.start(3, questions.skills), np.array([True, False, True])
    after = mixed.update(knowledge, questions, correct)
    assert same(after, compiled.update(knowledge, questions, correct))
    assert same(knowledge, mixed.start(3, questions.skills))
    assert not same(after, knowledge)


def test_a_subclass_of_a_compiled_model_is_traced_by_its_own_update():
    class Halving(PFM):
        def update(self, knowledge, questions, correct):
            after = super().update(knowledge, questions, correct)
            return after._replace(skills=after.skills / 2)

    model = Halving(*astuple(MODELS["pfm"]))
    assert 0.9 < LOG.traced(model).after.skills.sum(axis=1).max() <= 1
