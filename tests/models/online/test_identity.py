"""A model's id follows the online model, so a changed one never goes on from old states."""

from dataclasses import replace

import pytest

from learnstream.engine.engine import Engine
from learnstream.engine.learning import Learnt
from learnstream.models.bundle import Bundle, starter_bundle
from learnstream.models.bundle_files import bundle_id, load_bundle, save_bundle
from learnstream.models.online import model
from learnstream.schemas.errors import OperationError
from learnstream.web.demo import BUNDLE
from tests.engine.helpers import answers
from tests.models.online.classes import played


def another_prior(patch):
    first, *others = model.FEATURES
    prior = first.prior._replace(mean=0.2, deviation_on_trained=0.5)
    patch.setattr(model, "FEATURES", (replace(first, prior=prior), *others))


def another_rate(patch):
    patch.setitem(model.TUNING, "last_few", 0.1)


def numbers(engine):
    return [outcome.record.response for outcome in played(answers("1101"), engine).outcomes]


@pytest.mark.parametrize("change", [another_prior, another_rate])
@pytest.mark.parametrize("trained", [False, True], ids=["starter", "trained"])
def test_a_change_that_moves_predictions_asks_for_a_rebuild(monkeypatch, change, trained):
    def engine():
        return Engine([load_bundle(BUNDLE)] if trained else [])

    before = engine()
    described, predicted, host = before.describe(), numbers(before), played(answers("10"), before)
    change(monkeypatch)
    after = engine()
    assert numbers(after) != predicted
    assert after.differences(described)
    with pytest.raises(OperationError, match="rebuild"):
        after.step(host.states, answers("1", start=2))
    learnt = Learnt(after)
    for record in host.learnt.snapshot():
        learnt.apply(record)
    assert (host.learnt.answers("default"), learnt.answers("default")) == (2, 0)


def test_a_bundle_that_learns_nothing_keeps_its_id(monkeypatch):
    before = bundle_id(Bundle())
    another_rate(monkeypatch)
    assert bundle_id(Bundle()) == before


def test_a_bundle_saved_under_one_tuning_opens_under_another(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        another_rate(patch)
        save_bundle(load_bundle(BUNDLE), tmp_path)
    assert bundle_id(load_bundle(tmp_path)) == bundle_id(load_bundle(BUNDLE))


def test_the_ids_are_those_of_the_last_release():
    """If this fails, users must rebuild. Say so in the changelog, and put the new ids here."""
    ids = bundle_id(starter_bundle()), bundle_id(load_bundle(BUNDLE))
    assert ids == ("ceb885e1ba38", "4a023af1bb9f")
