"""Sums that still move after more events than a float can count."""

import numpy as np
import pytest

from learnstream.models.posttest.kernels import attend
from learnstream.schemas.event_structs import ActionStruct
from tests.training.posttest.classes import fit, make_class


def test_attention_equals_the_softmax_over_a_long_play_with_extreme_scores():
    random = np.random.default_rng(0)
    weights, bias, vector = (random.normal(size=size).astype(np.float32) for size in ((4, 4), 4, 4))
    vector *= 300
    outputs = random.normal(size=(5000, 4)).astype(np.float32)
    sums = np.array([-abs(vector).sum(), 0, 0, 0, 0, 0], float)
    for output in outputs:
        attend(output @ weights + bias, vector, sums, output)
    scores = np.tanh(outputs.astype(float) @ weights + bias) @ vector
    softmax = np.exp(scores - np.logaddexp.reduce(scores))
    assert sums[2:] / sums[1] == pytest.approx(softmax @ outputs, abs=1e-4)


def test_tallies_stay_exact_after_a_billion_events():
    model, _ = fit(*make_class(40))
    events = [
        ActionStruct(event_id="e", student_id="s", action="read", values={"seconds": 1.7})
    ] * 100

    def advanced(play):
        after = play.copy()
        model.advance(after, np.zeros(100, np.intp), events, np.full(100, 0.3), np.zeros(0))
        return after

    def totals(play):
        return play[:, model.tables.tallies_at : model.tables.profile_at].view(np.float64)

    play = advanced(model.start()[None])
    hundred = totals(play).copy()
    totals(play)[:] *= 10**7
    assert totals(advanced(play)) - totals(play) == pytest.approx(hundred, rel=1e-4)
