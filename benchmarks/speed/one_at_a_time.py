"""CPU for a single event: in the caller's process, and posted to `serve`."""

import csv
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from statistics import median

import psutil

import learnstream
from benchmarks.speed.load import Crowd
from benchmarks.speed.peers import PEERS
from benchmarks.speed.peers.environments import pybkt_python
from benchmarks.speed.setup import Setup
from deploy.stack.server import HOST, free_port, listening
from learnstream.formats.read import read_events
from learnstream.schemas.events import Response, parse_event

TARGETS = {"live_speedup": (">=", 2), "post_ratio": ("<=", 2)}
ROUNDS = 3
_ANSWERS = 50_000
_STUDENTS, _TURNS = 200, 10

Poster = Callable[[Sequence[bytes]], float]
"""Posts each body, and gives the server's CPU microseconds for one."""


def against_the_roster(setup: Setup) -> dict[str, float]:
    # pyBKT takes only answers with one skill.
    events = map(parse_event, read_events([setup.public("statics/train.csv.gz")]).records())
    answers = _taking_turns([e for e in events if e.type == "response" and len(e.skills) == 1])
    table = setup.scratch / "roster.csv"
    with table.open("w", newline="") as file:
        rows = ((answer.student_id, *answer.skills, int(answer.correct)) for answer in answers)
        csv.writer(file).writerows([("user_id", "skill_name", "correct"), *rows])
    peer = [pybkt_python(setup.build), "-P", PEERS / "roster.py", table]

    learnstream.live().apply(answers[0])  # Loads the compiled code, as importing pyBKT does.
    ours, theirs = [], []
    for _ in range(ROUNDS):
        theirs.append(float(subprocess.check_output(peer)) / len(answers) * 1e6)
        live, began = learnstream.live(), time.process_time()
        for answer in answers:
            live.apply(answer)
        ours.append((time.process_time() - began) / len(answers) * 1e6)
    return {
        "live_speedup": median(peer / own for peer, own in zip(theirs, ours, strict=True)),
        "live_us": median(ours),
        "pybkt_roster_us": median(theirs),
    }


def against_a_bare_route(setup: Setup) -> dict[str, float]:
    serve = ["learnstream", "serve", "--model", setup.bundle, "--data", setup.scratch / "served"]
    bare_port, our_port = free_port(), free_port()
    bare = ["benchmarks.speed.peers.bare_route", bare_port, setup.scratch / "bare.sqlite"]
    crowd, ours, theirs = Crowd("posting", _STUDENTS), [], []
    with served([*serve, "--port", our_port], our_port) as own, served(bare, bare_port) as peer:
        for post in own, peer:
            post([body for _, body in crowd.profiles()])
        for _ in range(ROUNDS):
            bodies = [body for _, body in crowd.play(_TURNS)]
            ours.append(own(bodies))
            theirs.append(peer(bodies))
    return {
        "post_ratio": median(own / peer for own, peer in zip(ours, theirs, strict=True)),
        "post_us": median(ours),
        "bare_post_us": median(theirs),
    }


@contextmanager
def served(module_and_arguments: Sequence[object], port: int) -> Iterator[Poster]:
    command = [sys.executable, "-m", *map(str, module_and_arguments)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as server:

        def post(bodies: Sequence[bytes]) -> float:
            before = sum(server.cpu_times()[:2])
            with closing(HTTPConnection(HOST, port)) as line:
                for body in bodies:
                    line.request("POST", "/v1/events", body, {"Content-Type": "application/json"})
                    if b'"applied"' not in (reply := line.getresponse().read()):
                        raise RuntimeError(f"an event was not applied: {reply!r}")
            return (sum(server.cpu_times()[:2]) - before) / len(bodies) * 1e6

        try:
            while not listening(port) and server.poll() is None:
                time.sleep(0.1)
            yield post
        finally:
            server.kill()


def _taking_turns(answers: list[Response]) -> list[Response]:
    """The first of them, as a live class would send them."""
    given: Counter[str] = Counter()
    turns = []
    for answer in answers:
        given[answer.student_id] += 1
        turns.append((given[answer.student_id], answer))
    return [answer for _, answer in sorted(turns, key=lambda turn: turn[0])[:_ANSWERS]]
