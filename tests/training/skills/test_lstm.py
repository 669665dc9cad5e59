import numpy as np
import pytest
import torch

from learnstream.models.skills.blend import Blend
from learnstream.models.skills.logistic import chances
from learnstream.schemas.event_structs import ResponseStruct
from learnstream.training.answer_log import AnswerLog
from learnstream.training.skills import lstm, lstm_windows
from learnstream.training.skills.logistic import fit_logistic, seen_by
from learnstream.training.skills.lstm_network import UNITS, Network
from learnstream.training.skills.task import Task
from tests.engine.helpers import after, answers
from tests.training.answers import default_training, predicted, simulated_answers, trained

LONGEST_PAUSE = 60.0


def random_network(log, base, item_rows):
    windows = lstm_windows.Windows(log, seen_by(base, log), item_rows, UNITS, LONGEST_PAUSE)
    network = Network(item_rows.max() + 1, log.skills.rows, windows.steps).eval()
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.15)
    return network, windows


@torch.no_grad()
def logits_in_turn(network, windows):
    return torch.cat([network(windows, window[None])[0] for window in torch.arange(len(windows))])


@pytest.mark.parametrize("window", [lstm_windows.WINDOW, 300], ids=["windows", "whole sequences"])
def test_stepping_served_networks_equals_torch(window, monkeypatch):
    monkeypatch.setattr(lstm_windows, "WINDOW", window)
    torch.manual_seed(0)
    log = AnswerLog.read(simulated_answers(10, 200))
    base, own_rows = fit_logistic(Task(log)), np.arange(log.items.rows)
    in_torch, folds = [], []
    for item_rows in (own_rows, own_rows // 2):
        network, windows = random_network(log, base, item_rows)
        in_torch.append(logits_in_turn(network, windows))
        folds.append({"lstm": lstm.served(base, network, item_rows, LONGEST_PAUSE)})

    model = lstm.fit_lstm(Task(log, folds=folds))
    before = log.traced(model).before
    stepped = model.predict(before, log.questions)
    expected = chances(torch.stack(in_torch).mean(0).numpy(), before, log.questions)
    assert stepped == pytest.approx(expected, abs=1e-5)
    assert abs(stepped - base.predict(log.traced(base).before, log.questions)).mean() > 0.01


def test_the_lstm_learns_an_order_that_counts_cannot_show():
    """Each answer repeats the one three before it."""
    random = np.random.default_rng(0)
    events = [
        event
        for student in range(120)
        for event in answers("".join(random.choice(["0", "1"], 3)) * 8, student_id=f"s{student}")
    ]
    scores = trained(events, only="logistic,lstm").report.skills.validation.scores
    assert scores["lstm"].log_loss < scores["logistic"].log_loss - 0.1
    assert scores["best"].log_loss < scores["logistic"].log_loss - 0.1


def test_the_networks_do_not_read_the_pause_before_a_sitting():
    """Everyone misses the first question of their second day, and has forgotten nothing."""
    random = np.random.default_rng(0)
    events = [
        ResponseStruct(
            event_id=f"e{turn}",
            student_id=f"s{student}",
            skills=(f"skill {random.integers(25)}",),
            correct=bool(turn != 40 and random.random() < 0.8),
            timestamp=after(random.uniform(0, 15) + 20 * turn + 24 * 3600 * (turn >= 40)),
        )
        for student in range(60)
        for turn in range(80)
    ]
    bundle = trained(events, only="logistic,lstm").bundle
    assert 30 < bundle.skill_models["lstm"].longest_pause < 40
    logistic, networks = (
        predicted(bundle, events[:800], name)[40::80].mean() for name in ("logistic", "lstm")
    )
    assert networks > logistic - 0.05


def test_a_blend_keeps_the_logistic_tracers_sums_once_but_only_if_they_are_the_same():
    models = default_training().bundle.skill_models
    other = fit_logistic(Task(AnswerLog.read(simulated_answers(5))))

    def width(**members):
        return Blend(members, {}).start(1, np.arange(1)).skills.size

    assert width(logistic=models["logistic"], lstm=models["lstm"]) == width(lstm=models["lstm"])
    assert width(logistic=other, lstm=models["lstm"]) == 2 * width(lstm=models["lstm"])


def test_training_leaves_the_callers_torch_as_it_was():
    before = torch.get_num_threads(), torch.random.get_rng_state().tolist()
    trained(answers("0111"), only="lstm")
    assert (torch.get_num_threads(), torch.random.get_rng_state().tolist()) == before


def test_only_items_that_many_students_answered_get_a_vector():
    events = answers("1" * 60, item="one student's") + [
        event
        for student in range(40)
        for event in answers("1", student_id=f"p{student}", item="all")
    ]
    log = AnswerLog.read(events)
    rows = lstm.frequent_item_rows(log)
    assert [rows[log.items.row(item)] for item in ("all", "one student's", None)] == [1, 0, 0]
