import csv
import json
import sys
from dataclasses import replace
from functools import cache
from xml.etree import ElementTree

import numpy as np
import pytest

from learnstream.evaluation.expops import Prescription
from learnstream.evaluation.expops_report import report_expops
from learnstream.evaluation.stopping_plots import StoppingStudy
from learnstream.models.bundle import Bundle
from learnstream.models.bundle_files import save_bundle
from learnstream.models.skills.pfm import PFM
from learnstream.schemas.errors import InputError
from learnstream.schemas.settings import PolicySettings
from tests.engine.helpers import answers, bkt_bundle, engine_for, reasons
from tests.shared_data import SHARED, needs_shared
from tests.support.processes import run_cli

WITHOUT_TRAIN_EXTRA = (
    sys.executable,
    "-c",
    "import sys\n"
    "sys.modules.update(dict.fromkeys('torch scipy sklearn matplotlib jinja2'.split()))\n"
    "from learnstream.cli.app import main; main()",
)


def expected(bundle, predictor="best", seed=0, **policy):
    return Prescription(bundle, predictor, PolicySettings(**policy)).expected("slope", seed)


def with_pfm(bundle, gain, loss):
    pfm = PFM(0.0, np.zeros(2), np.full(2, gain), np.full(2, loss))
    return replace(bundle, skill_models={**bundle.skill_models, "pfm": pfm})


@needs_shared
@pytest.mark.parametrize("policy", ["mastery", "similarity"])
def test_expops_matches_the_reference(policy):
    rows = list(csv.DictReader((SHARED / "reference/bkt-expops.csv").read_text().splitlines()))
    found = [
        expected(bkt_bundle(row["prior"], row["learn"], row["guess"], row["slip"]), policy=policy)
        for row in rows
    ]
    wanted = [float(row[f"expops_{policy}"]) for row in rows]
    assert len(wanted) == 4
    assert [one.expops for one in found] == pytest.approx(wanted, abs=0.1)


@pytest.mark.parametrize("policy", ["mastery", "similarity"])
@pytest.mark.parametrize("parameters", [(0.2, 0.35, 0.2, 0.05), (0.5, 0.3, 0.1, 0.1)])
def test_bkt_expops_equals_the_walk_over_every_run_of_answers(policy, parameters):
    prior, learn, guess, slip = parameters

    def chance(known):
        return known * (1 - slip) + (1 - known) * guess

    @cache
    def walk(known, given):
        now = chance(known)
        seen = known * (1 - slip) / now, known * slip / (1 - now)
        after = [round(one + (1 - one) * learn, 3) for one in seen]
        steady = [abs(chance(one) - now) < 0.01 for one in after]
        similar = now * steady[0] + (1 - now) * steady[1] > 0.95
        if given == 100 or (known > 0.95 if policy == "mastery" else similar):
            return 0
        return 1 + now * walk(after[0], given + 1) + (1 - now) * walk(after[1], given + 1)

    assert walk(prior, 0) > 2
    found = expected(bkt_bundle(*parameters), policy=policy)
    assert found.expops == pytest.approx(walk(prior, 0), abs=0.06)


def test_the_stated_error_is_the_real_one():
    # Three heads in a row take 14 tosses of a fair coin; stopping at 100 takes off 0.003.
    coin = bkt_bundle(prior=0, learn=0, guess=0.5, slip=0.1)
    runs = [expected(coin, seed=seed, policy="streak") for seed in range(8)]
    deviations = [(run.expops - 13.997) / run.standard_error for run in runs]
    assert 0.4 < np.sqrt(np.mean(np.square(deviations))) < 2
    assert max(abs(run.expops - 13.997) for run in runs) < 0.1


def test_pfm_equals_the_exact_recursion_over_counts():
    def chance(rights, wrongs):
        return 1 / (1 + np.exp(-0.2 * rights + 0.15 * wrongs))

    @cache
    def exact(rights, wrongs):
        now, branches = chance(rights, wrongs), ((rights + 1, wrongs), (rights, wrongs + 1))
        steady = [abs(chance(*branch) - now) < 0.01 for branch in branches]
        if now * steady[0] + (1 - now) * steady[1] > 0.95 or rights + wrongs == 100:
            return 0
        return 1 + now * exact(*branches[0]) + (1 - now) * exact(*branches[1])

    found = expected(with_pfm(Bundle(), gain=0.2, loss=-0.15), "pfm", policy="similarity")
    assert exact(0, 0) > 20
    assert found.expops == pytest.approx(exact(0, 0), abs=0.1)


def test_a_policy_that_never_stops_is_cut_off_at_100():
    found = expected(bkt_bundle(prior=0, learn=0, guess=0.3, slip=0.1), policy="mastery")
    assert (found.expops, found.never_stopped, found.reasons) == (100, 1, {})


def test_the_default_policy_stops_everyone():
    found = expected(bkt_bundle(prior=0.1, learn=0.02, guess=0.3, slip=0.2))
    assert found.never_stopped == 0
    assert sum(found.reasons.values()) == pytest.approx(1)
    assert found.reasons["wheel_spinning"] > found.reasons["mastered"] > 0


def test_looking_ahead_sees_a_drift_that_stops_pfm_at_once():
    slow = with_pfm(Bundle(), gain=0.03, loss=0.02)
    assert expected(slow, "pfm", policy="similarity").expops == 0
    assert expected(slow, "pfm", policy="similarity", lookahead=3).expops > 10


@pytest.mark.parametrize("policy", ["calibrated", "mastery", "similarity", "streak"])
@pytest.mark.parametrize("mark", "01")
def test_a_constant_student_is_stopped_where_the_engine_stops_them(policy, mark):
    bundle = bkt_bundle(prior=0.2, learn=0.15, guess=0.2, slip=0.1)
    served = reasons(engine_for(bundle, policy=policy), answers(mark * 100))
    first = next(((n, reason) for n, reason in enumerate(served, 1) if reason), (None, None))
    run = Prescription(bundle, policy=PolicySettings(policy=policy)).run(
        "slope", correct=mark == "1"
    )
    assert (run.stopped_after, run.reason) == first


def test_a_misspelt_skill_is_refused():
    with pytest.raises(InputError, match="no skill 'slop'"):
        report_expops(bkt_bundle(0.2, 0.1, 0.2, 0.1), ["slop"], "best", PolicySettings(), print)


def test_a_skills_name_stays_text_in_the_pictures():
    name = "$5 <b> & $\\frac 分数"
    bundle = with_pfm(bkt_bundle(0.2, 0.2, 0.2, 0.1, skill=name), gain=0.4, loss=0.1)
    plots = StoppingStudy.of(bundle, [name], PolicySettings()).plots(name)
    assert len(plots) == 3
    assert name in "".join(ElementTree.fromstring(plots[-1].svg).itertext())


def test_the_command_needs_the_train_extra_only_to_draw(tmp_path):
    bundle = bkt_bundle(0.2, 0.2, 0.2, 0.1)
    save_bundle(bundle, tmp_path)
    command = ("expops", "--model", tmp_path, "--policy", "mastery")
    printed = json.loads(run_cli(*command, "--json", launcher=WITHOUT_TRAIN_EXTRA).stdout)
    assert printed["skills"]["slope"]["expops"] == expected(bundle, policy="mastery").expops
    assert printed["skills"]["slope"]["always_wrong"] == {"stopped_after": None, "reason": None}
    drawing = run_cli(*command, "--plots", tmp_path, launcher=WITHOUT_TRAIN_EXTRA, exits=1)
    assert "learnstream[train]" in drawing.stderr
