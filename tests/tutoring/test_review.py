"""When a mastered skill comes due."""

from learnstream.models.online import rows
from learnstream.tutoring.review import review_time

START, DAY = 1_800_000_000.0, 86400.0


def due(chance, span=30 * DAY):
    reading = {rows.P_CORRECT: chance, rows.FADING_RATE: 0.3, rows.SPAN: span}
    return review_time(START, reading, None) - START


def test_the_rounding_of_a_batch_does_not_move_a_review():
    assert due(0.858123) == due(0.858124) < due(0.86)


def test_however_sure_the_model_is_a_rest_is_at_most_half_the_span():
    assert [due(0.999, days * DAY) for days in (1, 4, 60)] == [DAY / 2, 2 * DAY, 30 * DAY]
