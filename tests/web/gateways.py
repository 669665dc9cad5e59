"""Gateways on real sockets, and the events that the tests post to them."""

import asyncio
import json
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import count
from urllib.parse import quote

import httpx

from learnstream.engine.engine import Engine
from learnstream.formats.live import Rules
from learnstream.hosts import tuning
from learnstream.hosts.sqlite.host import EmbeddedHost
from learnstream.schemas.reading import RecordSettings
from learnstream.web.classroom.roster import Roster
from learnstream.web.server import run_gateway
from learnstream.web.settings import GatewaySettings
from learnstream.web.tokens import Grant, sign

SECRET = "a secret that only these tests use"
SAFARI_15 = """
    delete AbortSignal.any; delete AbortSignal.timeout; delete AbortSignal.prototype.reason;
    delete AbortSignal.prototype.throwIfAborted; delete Array.prototype.at;
    delete Array.prototype.findLast; delete Array.prototype.toSorted; delete Object.groupBy;
    delete Map.groupBy; delete Promise.withResolvers; delete window.structuredClone;
    delete window.BroadcastChannel; delete ReadableStream.prototype[Symbol.asyncIterator];
    delete Object.hasOwn; delete String.prototype.at; delete Array.prototype.toReversed;
"""
"""A script that takes from Chromium what Safari 15.0 lacks."""
ODD_IDS = ["a/b", "100%", "%2F", "a b+c", "a?b#c", "x/predict", "..", "{é}:学生", "a\nb\0", "007"]

_numbers = count()


def answer(student="s1", correct=True, skills=("slope",), **fields):
    names = {"type": "response", "event_id": f"e{next(_numbers)}", "student_id": student}
    return names | {"skills": list(skills), "correct": correct} | fields


def answers(pattern, student="s1", **fields):
    """`"110"` is two right answers and a wrong one."""
    return [answer(student, mark == "1", **fields) for mark in pattern]


def mastering(student="s1", skill="slope", **fields):
    """Right answers on different items, enough for `mastered` under any default."""
    return [answer(student, skills=[skill], item=f"{skill}-{n}", **fields) for n in range(20)]


def spinning(student="s1", skill="slope", **fields):
    """Wrong answers, enough for `wheel_spinning`."""
    return [event | {"correct": False} for event in mastering(student, skill, **fields)]


def token(role, course, student=None, groups=(), seconds=600):
    expires = time.time() + seconds
    grant = Grant(role=role, course=course, holder=student, groups=groups, expires=expires)
    return sign(grant, SECRET)


def roster_of(folder, rows, columns="student_id,name", **reading):
    (path := folder / "roster.csv").write_text("\n".join([columns, *rows, ""]), "utf-8")
    return Roster(path, RecordSettings(**reading))


def escaped(name):
    return quote(name, safe="").replace(".", "%2E")


@contextmanager
def serving(host, /, flags=None, roster=None, **settings):
    """The address of a gateway that runs in a thread."""
    host.flags = flags or host.flags
    address, finished = Future(), threading.Event()

    async def until_finished(listening):
        address.set_result(listening)
        await asyncio.to_thread(finished.wait)

    def run():
        chosen = GatewaySettings(**{"port": 0} | settings)
        try:
            serve = run_gateway(
                host, chosen, Rules(), until_finished, stop_after=True, roster=roster
            )
            tuning.run(serve)
        except Exception as error:
            address.set_exception(error)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield address.result()
    finally:
        finished.set()
        thread.join()


@contextmanager
def embedded(folder, engine=None, **settings):
    """A caller of an embedded gateway."""
    host = EmbeddedHost(engine or Engine(), folder)
    with serving(host, **settings) as address, Caller(address) as caller:
        yield caller


class Caller(httpx.Client):
    """Calls one gateway about one course."""

    def __init__(self, address, course="default", token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(
            base_url=address, headers=headers, timeout=120, trust_env=False, verify=False
        )
        self.address, self.course = address, course

    def try_to_publish(self, body):
        return self.post("/v1/events", params={"course": self.course}, json=body)

    def publish(self, body):
        reply = self.try_to_publish(body)
        assert reply.status_code == 200, reply.text
        return reply.json()["results"]

    def statuses(self, body):
        return [result["status"] for result in self.publish(body)]

    def student(self, student_id, **query):
        return self.get(self._path(student_id), params=query)

    def predict(self, student_id, candidates, **query):
        return self.post(f"{self._path(student_id)}/predict", json=candidates, params=query)

    def next(self, student_id, body=None, **query):
        return self.post(f"{self._path(student_id)}/next", json=body, params=query)

    def explanation(self, student_id):
        return self.get(f"{self._path(student_id)}/explanation")

    def overview(self, **query):
        return self.get("/v1/class", params={"course": self.course, **query})

    def trajectory(self, student_id):
        return self.get(
            "/v1/class/student", params={"course": self.course, "student_id": student_id}
        )

    @contextmanager
    def decisions(self, after=None, **query):
        path = f"/v1/courses/{escaped(self.course)}/decisions"
        headers = {"Last-Event-ID": after} if after else {}
        with self.stream("GET", path, params=query, headers=headers) as reply:
            yield Stream(reply)

    def _path(self, student_id):
        return f"/v1/courses/{escaped(self.course)}/students/{escaped(student_id)}"


class Stream:
    """Server-sent events. Iterating gives the decisions, as `EventSource.onmessage` does."""

    def __init__(self, reply):
        self.status_code, self.last_id, self._lines = reply.status_code, None, reply.iter_lines()

    def __iter__(self):
        return (data for name, data in self.events() if name is None)

    def events(self):
        """The name and data of each event that has either."""
        deadline, fields = time.monotonic() + 120, {}
        for line in self._lines:
            assert time.monotonic() < deadline, "no decision came"
            if line:
                field, _, fields[field] = line.partition(": ")
                continue
            name, data = fields.get("event"), fields.get("data")
            self.last_id, fields = fields.get("id", self.last_id), {}
            if name or data:
                yield name, data and json.loads(data)

    def take(self, number):
        """The next decisions, as (student, skill, reason)."""
        taken = zip(range(number), self, strict=False)
        return [(one["student_id"], one["skill"], one["reason"]) for _, one in taken]
