"""The routes of courses, tests and enrolments in a data folder, on a small and a large school."""

import random
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import count
from statistics import median

import httpx

from benchmarks.speed.setup import Setup
from benchmarks.speed.turn import gateway
from deploy.stack.server import HOST

_SIZES = {"small": (240, 10, 30), "large": (20_000, 100, 1000)}
"""The course's items, the test's items, and the students."""
_ITEMS_A_SKILL, _SKILLS_PRACTISED, _ANSWERS_EACH = 10, 24, 50
_MEASURED_SECONDS = 0.5
_PATH = "/v1/courses/default"

_ids = count()


def measure(setup: Setup) -> dict[str, float]:
    """The gateway's CPU milliseconds for each call."""
    figures = {}
    for size, numbers in _SIZES.items():
        with (
            gateway(["--data", setup.scratch / f"routes-{size}"]) as (port, (meter,)),
            httpx.Client(base_url=f"http://{HOST}:{port}", timeout=600, trust_env=False) as client,
        ):
            for name, seconds in _costs(client, meter, *numbers).items():
                figures[f"{name}_{size}_ms"] = seconds * 1e3
    return figures


def _costs(
    client: httpx.Client, meter: Callable[[], float], items: int, questions: int, students: int
) -> dict[str, float]:
    chance, began = random.Random(0), datetime.now(UTC) - timedelta(days=1)

    def call(method: str, path: str, body: object = None) -> None:
        reply = client.request(method, path, json=body).raise_for_status()
        if b'"rejected"' in reply.content:
            raise RuntimeError(f"an event was rejected: {reply.text[:500]}")

    def post(kind: str, fields: Callable[[], dict[str, object]]) -> None:
        at = (began + timedelta(seconds=next(_ids) / 10)).isoformat()
        names = ({"event_id": f"e{next(_ids)}", "student_id": f"s{n}"} for n in range(students))
        call(
            "POST",
            "/v1/events",
            [{"type": kind, "timestamp": at} | one | fields() for one in names],
        )

    def answer() -> dict[str, object]:
        item = chance.randrange(_SKILLS_PRACTISED * _ITEMS_A_SKILL)
        return {"item": f"item-{item}", "correct": chance.random() < 0.7}

    def cost(act: Callable[[], None]) -> float:
        before, calls = meter(), 0
        while (spent := meter() - before) < _MEASURED_SECONDS:
            act()
            calls += 1
        return spent / calls

    def first_check() -> float:
        """Each new result has the course played again."""
        late = {"type": "result", "event_id": f"e{next(_ids)}", "student_id": f"late-{next(_ids)}"}
        call("POST", "/v1/events", late | result())
        before = meter()
        call("GET", "/v1/class/tests")
        return meter() - before

    def result() -> dict[str, object]:
        return {"test": "unit", "marks": {f"q{n}": chance.randrange(2) for n in range(questions)}}

    bank = [{"item": f"item-{n}", "skills": [f"skill-{n // _ITEMS_A_SKILL}"]} for n in range(items)]
    paper = [
        {"item": f"q{n}", "skills": [f"skill-{n % _SKILLS_PRACTISED}"]} for n in range(questions)
    ]
    call("PUT", _PATH, {"items": bank})
    costs = {
        "enrol": cost(lambda: post("enrol", lambda: {"group": f"g{chance.randrange(9)}"}))
        / students
    }
    before = meter()
    for _ in range(_ANSWERS_EACH):
        post("response", answer)
    costs["answer"] = (meter() - before) / _ANSWERS_EACH / students
    call("PUT", _PATH, {"tests": [{"test": "unit", "items": paper}]})
    costs |= {
        "answer_with_test": cost(lambda: post("response", answer)) / students,
        "course": cost(lambda: call("GET", _PATH)),
        "test": cost(lambda: call("GET", f"{_PATH}/students/s0/tests/unit")),
    }
    before = meter()
    post("result", result)
    return costs | {
        "result": (meter() - before) / students,
        "first_check": median(first_check() for _ in range(3)),
        "check": cost(lambda: call("GET", "/v1/class/tests")),
    }
