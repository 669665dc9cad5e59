import pytest

from learnstream.engine.state import dump_state, load_state
from learnstream.schemas.errors import OperationError
from tests.engine.helpers import after, answers, engine_for


def state_after(count):
    states, *_ = engine_for().step({}, answers("1" * count, group="7a", timestamp=after(0)))
    return states["default", "s1"]


def test_a_state_survives_a_round_trip():
    assert load_state(dump_state(state_after(5))) == state_after(5)


def test_a_state_does_not_grow_with_its_events():
    assert len(dump_state(state_after(3000))) == len(dump_state(state_after(300)))


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda stored: stored[:-3], "damaged"), (lambda stored: b"\x63" + stored[1:], "format")],
)
def test_a_state_that_cannot_be_read_is_refused(damage, message):
    with pytest.raises(OperationError, match=message):
        load_state(damage(dump_state(state_after(5))))
