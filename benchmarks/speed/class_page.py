"""Opening the class page on the largest class that it shows."""

import csv
import json
import random
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import psutil

from benchmarks.speed.setup import Setup
from deploy.stack.server import HOST, free_port, listening
from learnstream.schemas.identity import student_digest

TARGETS = {"class_open_seconds": ("<=", 1), "class_open_megabytes": ("<=", 300)}
STUDENTS, SKILLS = 5000, 100
_PLAYED, _ITEMS_A_SKILL, _ANSWERS_A_SKILL = 20, 20, 12
_REFRESHES = 6
_OPENING = ["/", "/v1/class/groups", "/v1/class?course=default&columns=4&statuses=false"]

Call = Callable[..., bytes]


def measure(setup: Setup) -> dict[str, float]:
    """The CPU of the page's first requests to a new `serve`, and of later ones; its peak memory."""
    folder = setup.scratch / "class-page"
    folder.mkdir()
    items = [(f"q{s}-{n}", f"skill {s}") for s in range(SKILLS) for n in range(_ITEMS_A_SKILL)]
    _write(folder / "items.csv", [("item", "skills"), *items])
    _write(
        folder / "roster.csv",
        [("student_id", "name"), *((f"s{n}", f"Émile {n}") for n in range(STUDENTS))],
    )
    with _served(folder, setup.bundle) as (_, call):
        for student in range(_PLAYED):
            call("/v1/events", json.dumps(_term_of_work(student)))
        call(_OPENING[-1])  # Leaves the compiled code on disk, as an installation's first use does.
    _copy_students(folder / "data")

    with _served(folder, setup.bundle) as (server, call):

        def cost(*paths: str) -> tuple[float, bytes]:
            before = sum(server.cpu_times()[:2])
            replies = [call(path) for path in paths]
            return sum(server.cpu_times()[:2]) - before, replies[-1]

        call(
            "/v1/events",
            json.dumps(
                {
                    "type": "response",
                    "event_id": "now",
                    "student_id": "s0",
                    "correct": True,
                    "skills": ["skill 0"],
                }
            ),
        )
        opening, reply = cost(*_OPENING)
        view = json.loads(reply)
        if (view["students"], view["skill_count"]) != (STUDENTS, SKILLS) or not view["questions"]:
            raise RuntimeError("the class page does not show the whole class")
        return {
            "class_open_seconds": opening,
            "class_open_megabytes": _peak_megabytes(server),
            "class_refresh_seconds": cost(*_OPENING[1:] * _REFRESHES)[0] / _REFRESHES,
            "class_refresh_megabytes": _peak_megabytes(server),
            "gradebook_seconds": cost("/v1/class.csv")[0],
        }


def _term_of_work(student: int) -> list[dict[str, Any]]:
    draw, start = random.Random(student), datetime.now(UTC) - timedelta(days=SKILLS)
    return [
        {
            "type": "response",
            "event_id": f"{skill}-{turn}",
            "student_id": f"s{student}",
            "item": f"q{skill}-{draw.randrange(_ITEMS_A_SKILL)}",
            "correct": draw.random() < chance,
            "timestamp": (start + timedelta(days=skill + 1, minutes=turn - 20)).isoformat(),
        }
        for skill in range(SKILLS)
        for chance in [draw.betavariate(4, 1.2)]
        for turn in range(_ANSWERS_A_SKILL)
    ]


def _copy_students(data: Path) -> None:
    """Six million answers would take minutes to post, so the others get copies of states."""
    (file,) = data.glob("*.sqlite")
    with closing(sqlite3.connect(file)) as db, db:
        db.executemany(
            "INSERT INTO students SELECT ?, course, group_name, ?, state "
            "FROM students WHERE student = ?",
            (
                (
                    student_digest("default", f"s{n}"),
                    f"s{n}",
                    student_digest("default", f"s{n % _PLAYED}"),
                )
                for n in range(_PLAYED, STUDENTS)
            ),
        )


@contextmanager
def _served(folder: Path, bundle: Path) -> Iterator[tuple[psutil.Process, Call]]:
    port = free_port()
    options = [
        "--data",
        folder / "data",
        "--item-skills",
        folder / "items.csv",
        "--roster",
        folder / "roster.csv",
        "--port",
        port,
        "--model",
        bundle,
    ]
    command = [sys.executable, "-m", "learnstream", "serve", *map(str, options)]

    def call(path: str, body: str | None = None) -> bytes:
        with closing(HTTPConnection(HOST, port)) as line:
            line.request("POST" if body else "GET", path, body)
            reply = line.getresponse()
            if reply.status != 200:
                raise RuntimeError(f"{path} failed: {reply.read()!r}")
            return reply.read()

    with psutil.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            while not listening(port) and server.poll() is None:
                time.sleep(0.1)
            yield server, call
        finally:
            server.terminate()


def _peak_megabytes(server: psutil.Process) -> float:
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def _write(path: Path, rows: list[tuple[str, str]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
