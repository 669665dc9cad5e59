"""The comparison that the end-to-end tests and the fault suite rest on can fail in each way."""

import json

import pytest

from tests.support.comparing import compare_outputs


def output(seq, predicted=0.5):
    name = {"course": "c", "student_id": "s", "generation": 1, "seq": seq}
    return name | {"response": {"predicted": predicted}}


@pytest.mark.parametrize(
    ("received", "counts"),
    [
        ([output(1), output(2), output(1), output(2, 0.50001)], [0, 0, 0]),
        ([output(2)], [1, 0, 0]),
        ([output(2), output(1)], [1, 0, 0]),
        ([output(1), output(2), output(2, 0.501)], [0, 1, 0]),
        ([output(1), output(2, float("nan"))], [0, 1, 0]),
        ([output(1), output(2), output(3)], [0, 0, 1]),
    ],
    ids=["repeats", "lost", "overtaken", "wrong repeat", "not a number", "invented"],
)
def test_outputs_are_counted_as_missing_wrong_or_unexpected(received, counts):
    differences = compare_outputs(map(json.dumps, received), [output(1), output(2)])
    assert [len(found) for found in differences] == counts
    assert bool(differences) == any(counts)
