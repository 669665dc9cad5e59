"""How soon a change of a course is in force, and how long students wait meanwhile."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from statistics import median

import httpx

from benchmarks.speed.one_at_a_time import ROUNDS, served
from benchmarks.speed.pipeline import running
from benchmarks.speed.setup import Setup
from deploy.stack.server import HOST, free_port

_ITEMS = {"5k": 5000, "100k": 100_000}
_ITEMS_A_SKILL, _STUDENTS = 25, 32
_PAUSE_SECONDS, _AFTERMATH_SECONDS, _GIVE_UP_SECONDS = 0.02, 2, 60
_COURSE = "/v1/courses/default"

TARGETS = {
    f"{host}_{change}_{size}_s": ("<=", 2)
    for host in ("sqlite", "cluster")
    for change in ("load", "change")
    for size in _ITEMS
}

_ids = count()


async def measure(setup: Setup) -> dict[str, float]:
    figures = {}
    for size, items in _ITEMS.items():
        folder = ["--data", setup.scratch / f"course-{size}", "--model", setup.bundle]
        figures |= _on_gateways([folder], items, f"sqlite_{{}}_{size}_s")
        async with running(setup, "worker") as worker:
            cluster = ["--kafka", setup.kafka, "--redis", setup.redis, "--prefix", worker.prefix]
            key = f"cluster_{{}}_{size}_s"
            figures |= await asyncio.to_thread(_on_gateways, [cluster] * 2, items, key)
    return figures


def _on_gateways(hosts: list[list[object]], size: int, key: str) -> dict[str, float]:
    """The course is put at the first gateway, and students play at the last."""
    with ExitStack() as stack:
        gateways = []
        for options in hosts:
            port = free_port()
            stack.enter_context(served(["learnstream", "serve", *options, "--port", port], port))
            client = httpx.Client(base_url=f"http://{HOST}:{port}", timeout=60, trust_env=False)
            gateways.append(stack.enter_context(client))
        _answer(gateways[-1], range(_STUDENTS), "item-0")
        items = [
            {"item": f"item-{number}", "skills": [f"skill-{number // _ITEMS_A_SKILL}"]}
            for number in range(size)
        ]
        load, *changes = (_change(gateways, items, f"new-{turn}") for turn in range(1 + ROUNDS))
    return {
        key.format("load"): load[0],
        key.format("load_wait"): load[1],
        key.format("change"): median(seconds for seconds, _ in changes),
        key.format("change_wait"): max(wait for _, wait in changes),
    }


def _change(
    gateways: list[httpx.Client], items: list[dict[str, object]], skill: str
) -> tuple[float, float]:
    """Seconds from sending the `PUT` until it is in force, and a post's longest wait."""
    items[-1] = {"item": (item := str(items[-1]["item"])), "skills": [skill]}
    body, playing, waits = json.dumps({"items": items}), True, []

    def play() -> None:
        while playing:
            sent = time.monotonic()
            _answer(gateways[-1], range(number := len(waits) % _STUDENTS, number + 1), "item-0")
            waits.append(time.monotonic() - sent)
            time.sleep(_PAUSE_SECONDS)

    def is_offered(gateway: httpx.Client) -> bool:
        reply = gateway.post(f"{_COURSE}/students/newcomer/next", json={"skills": [skill]})
        return reply.is_success and reply.json()["item"] == item

    def counts() -> bool:
        first = (1 + next(_ids)) * _STUDENTS  # New students, on every partition or nearly.
        predictions = _answer(gateways[-1], range(first, first + _STUDENTS), item)
        return all(one["skills"].keys() == {skill} for one in predictions)

    with ThreadPoolExecutor(1) as threads:
        player, began = threads.submit(play), time.monotonic()
        try:
            gateways[0].put(_COURSE, content=body).raise_for_status()
            while not (all(map(is_offered, gateways)) and counts()):
                if time.monotonic() - began > _GIVE_UP_SECONDS:
                    raise RuntimeError("the change never came into force")
                time.sleep(_PAUSE_SECONDS)
            seconds = time.monotonic() - began
            time.sleep(_AFTERMATH_SECONDS)
        finally:
            playing = False
        player.result()
    return seconds, max(waits)


def _answer(gateway: httpx.Client, students: range, item: str) -> list[dict]:
    answer = {"type": "response", "item": item, "correct": True}
    events = [answer | {"event_id": f"e{next(_ids)}", "student_id": f"s{n}"} for n in students]
    results = gateway.post("/v1/events", json=events).raise_for_status().json()["results"]
    return [result["outputs"][0] for result in results]
