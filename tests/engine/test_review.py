"""When a mastered skill comes due."""

from learnstream.engine.learning import rows
from learnstream.engine.review import review_time


def due(chance):
    reading = {rows.P_CORRECT: chance, rows.FADING_RATE: 0.3, rows.LASTS: 86400.0}
    return review_time(1_800_000_000.0, reading, None)


def test_the_rounding_of_a_batch_does_not_move_a_review():
    assert due(0.888123) == due(0.888124) < due(0.9)
