"""What the other commands and calls cost, each on a small input and on a large one."""

import sys
import time

import polars as pl

import learnstream
from benchmarks import meter
from benchmarks.speed.load import Crowd
from benchmarks.speed.one_at_a_time import served
from benchmarks.speed.pipeline import running
from benchmarks.speed.setup import Setup
from deploy.stack.server import free_port

_STUDENTS = {"small": 100, "large": 5000}
_TURNS = 40
_POSTS = 500
_ITEMS = {"small": 50, "large": 5000}
_ITEMS_A_SKILL, _QUESTIONS = 25, 200


async def on_kafka(setup: Setup) -> dict[str, float]:
    """CPU seconds of `publish` and `rebuild`, start included, and a post through the gateway."""
    figures, log = {}, setup.scratch / "play.jsonl"
    for size, students in _STUDENTS.items():
        log.write_bytes(b"\n".join(event for _, event in Crowd(size, students).play(_TURNS)))
        async with running(setup, "worker") as worker:
            kafka = ["--kafka", setup.kafka, "--prefix", worker.prefix]
            host = [*kafka, "--redis", setup.redis, "--model", str(setup.bundle)]
            figures[f"publish_{size}_s"] = _seconds("publish", str(log), *kafka)
            await worker.await_predictions(students * _TURNS)
            if size == "small":
                figures |= _through_the_gateway(host)
            figures[f"rebuild_{size}_s"] = _seconds("rebuild", *host)
    return figures


def in_process(setup: Setup) -> dict[str, float]:
    """CPU for choosing a question from a course's items, and for `evaluate` on real logs."""
    figures = {f"next_{size}_us": _next_microseconds(items) for size, items in _ITEMS.items()}
    for size, name in ("small", "statics/test.csv.gz"), ("large", "algebra05/train.csv.gz"):
        log = str(setup.public(name))
        figures[f"evaluate_{size}_s"] = _seconds("evaluate", log, "--model", "starter")
    return figures


def _through_the_gateway(host: list[str]) -> dict[str, float]:
    port, crowd = free_port(), Crowd("posting", _POSTS)
    with served(["learnstream", "serve", *host, "--port", port], port) as post:
        post([event for _, event in crowd.profiles()[:50]])
        events, began = [event for _, event in crowd.play(1)], time.monotonic()
        microseconds = post(events)
        seconds = time.monotonic() - began
    return {"cluster_post_us": microseconds, "cluster_post_wait_ms": seconds / _POSTS * 1000}


def _next_microseconds(items: int) -> float:
    skills = {f"item-{number}": f"skill-{number // _ITEMS_A_SKILL}" for number in range(items)}
    live = learnstream.live(
        item_skills=pl.DataFrame({"item": [*skills], "skills": [*skills.values()]})
    )
    live.next("warm-up")
    seconds = 0.0
    for number in range(_QUESTIONS):
        student, began = f"student-{number % 20}", time.process_time()
        question = live.next(student)
        seconds += time.process_time() - began
        names = {"event_id": f"e{number}", "student_id": student, "item": question.item}
        live.apply(names | {"type": "response", "correct": number % 3 > 0})
    return seconds / _QUESTIONS * 1e6


def _seconds(*arguments: str) -> float:
    return meter.measure([sys.executable, "-m", "learnstream", *arguments])["cpu_seconds"]
