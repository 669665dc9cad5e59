"""xAPI voids and Caliper regrades that come over Kafka, each in a record of its own."""

import json

import pytest

from tests.agents.helpers import serve, view
from tests.agents.test_intake import letters, send
from tests.formats.samples import grade, statement, void
from tests.support.waiting import wait_until

pytestmark = pytest.mark.integration


def test_voids_and_regrades_reach_their_students_and_a_stray_void_is_reported(stack):
    serve(stack)
    teacher = {"actor": {"mbox": "mailto:teacher@school.test"}}
    answers = [statement(n, object={"id": f"urn:q{n}"}) for n in (1, 2, 3)]
    stray = void(6, 9) | teacher
    documents = [*answers, void(4, 1), void(5, 2) | teacher, stray, grade(0, 1), grade(1, 1, 2)]
    send(stack, [json.dumps(one).encode() for one in documents])

    (letter,) = letters(stack)
    assert (letter["kind"], json.loads(letter["value"])) == ("voided", stray)

    def settled():
        return sorted(state.seq for state in view(stack).everyone().values()) == [0, 1, 1]

    wait_until(settled)
