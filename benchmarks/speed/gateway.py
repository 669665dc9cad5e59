"""What other callers cost at the embedded gateway: many open streams, and one heavy sender."""

import json
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from secrets import token_hex
from statistics import median
from unittest.mock import patch

import httpx
import psutil

from benchmarks.speed.one_at_a_time import ROUNDS, served
from benchmarks.speed.setup import Setup
from deploy.stack.server import HOST, free_port
from learnstream.web.tokens import Grant, sign

TARGETS = {"streams_ratio": ("<=", 1.2)}
_FEW, _MANY, _DECISIONS = 50, 500, 200

_ids = count()


def as_streams_grow(setup: Setup) -> dict[str, float]:
    """CPU for a post that makes one decision, while other groups' teachers are listening."""
    port, costs = free_port(), {_FEW: [], _MANY: []}
    serve = ["learnstream", "serve", "--policy", "streak", "--data", setup.scratch / "streams"]
    with served([*serve, "--port", port], port) as post:
        post([_mastering(f"g{number}") for number in range(_MANY)])
        for streams in (_FEW, _MANY) * ROUNDS:
            with ExitStack() as connections:
                group = f"own-{next(_ids)}"
                own = connections.enter_context(_stream(port, group))
                for number in range(streams):
                    _await(connections.enter_context(_stream(port, f"g{number}")), 1)
                costs[streams].append(post([_mastering(group) for _ in range(_DECISIONS)]))
                _await(own, _DECISIONS)
    return {
        "streams_ratio": median(many / few for few, many in zip(*costs.values(), strict=True)),
        "decision_us_50_streams": median(costs[_FEW]),
        "decision_us_500_streams": median(costs[_MANY]),
    }


def beside_a_heavy_sender(setup: Setup) -> dict[str, float]:
    """The most that a player can send within the limits, and a classmate's wait meanwhile."""
    port, secret = free_port(), token_hex()
    serve = ["learnstream", "serve", "--data", setup.scratch / "heavy", "--port", port]

    def post(student: str, events: list[dict[str, object]], role: str = "player") -> httpx.Response:
        grant = Grant(role=role, course="default", holder=student, expires=time.time() + 3600)
        headers = {"Authorization": f"Bearer {sign(grant, secret)}"}
        body = json.dumps(events, separators=(",", ":"))
        return client.post("/v1/events", content=body, headers=headers)

    with (
        patch.dict(os.environ, LEARNSTREAM_TOKEN_SECRET=secret),
        served(serve, port),
        httpx.Client(base_url=f"http://{HOST}:{port}", timeout=600, trust_env=False) as client,
        ThreadPoolExecutor(8) as threads,
    ):
        (server,) = (one for one in psutil.Process().children() if str(port) in one.cmdline())
        skills = [f"k{number}" for number in range(64)]
        posts = [
            threads.submit(post, "heavy", [_answer("heavy", skills) for _ in range(2000)])
            for _ in range(8)
        ]
        waits, memory = [], []
        while not all(one.done() for one in posts):
            began = time.monotonic()
            post("light", [_answer("light", ["slope"])]).raise_for_status()
            waits.append(time.monotonic() - began)
            memory.append(server.memory_info().rss)
            time.sleep(0.1)

        names = [f"{number:01000}" for number in range(5000)]
        for start in range(0, len(names), 50):
            post("long", [_answer("long", names[start : start + 50])], "server").raise_for_status()
        retried = [_answer("long", names[:1]) for _ in range(100)]
        post("long", retried, "server")
        return {
            "heavy_posts_served": sum(one.result().is_success for one in posts),
            "heavy_sender_wait_s": max(waits),
            "heavy_sender_mb": max(memory) / 1e6,
            "retry_reply_mb": len(post("long", retried).raise_for_status().content) / 1e6,
        }


def _answer(student: str, skills: list[str]) -> dict[str, object]:
    names = {"type": "response", "event_id": f"e{next(_ids)}", "student_id": student}
    return names | {"skills": skills, "correct": True}


def _mastering(group: str) -> bytes:
    student = f"s{next(_ids)}"
    return json.dumps([_answer(student, ["slope"]) | {"group": group} for _ in range(3)]).encode()


def _stream(port: int, group: str) -> socket.socket:
    connection = socket.create_connection((HOST, port), timeout=60)
    path = f"/v1/courses/default/decisions?group={group}"
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
    return connection


def _await(stream: socket.socket, decisions: int) -> None:
    received = b""
    while received.count(b"data: ") < decisions:
        if not (more := stream.recv(1 << 20)):
            raise RuntimeError("a stream ended before its decisions came")
        received += more
