"""Hosts that a test can call without an event loop of its own."""

import inspect
import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from anyio.from_thread import start_blocking_portal

from learnstream.hosts.announcing import Audience
from learnstream.hosts.host import Published
from learnstream.hosts.opening import open_host
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.events import make_event
from learnstream.schemas.outputs import OUTPUT_ADAPTER
from learnstream.web.demo import BUNDLE
from tests.support.waiting import wait_until
from tests.web.gateways import answers

OPTIONS = ("--model", BUNDLE, "--model", "starter", "--no-learn")
MASTERY, STUCK = "1" * 10, "0" * 10

_START = datetime(2026, 1, 5, tzinfo=UTC)


class Site(NamedTuple):
    """Where a host is: as `open_host` takes it, and as a command's flags."""

    settings: object
    flags: list


def hour(number):
    return (_START + timedelta(hours=number)).isoformat()


def from_now(**later):
    return (datetime.now(UTC) + timedelta(**later)).isoformat()


def dated(pattern, student="s1", first_hour=0, **fields):
    """As `answers`, an hour apart."""
    events = enumerate(answers(pattern, student, **fields), first_hour)
    return [event | {"timestamp": hour(number)} for number, event in events]


def correction(kind, event, **fields):
    names = {"event_id": f"{kind}-{event['event_id']}", "student_id": event["student_id"]}
    return {"type": kind, "target": event["event_id"], **names, **fields}


class Listener:
    """Follows a stream as a tutor should. `heard` has each event of it."""

    def __init__(self, host, audience):
        self._host, self._audience, self._cursor = host, audience, None
        self.heard = []
        self.read()

    def read(self):
        """The events since the last call."""
        announcements, self._cursor = self._host.decisions(self._audience, self._cursor)
        news = [json.loads(one.record) for one in announcements]
        self.heard += news
        return news + (self.read() if news else [])

    def take(self, number):
        """Wait for so many more events, and give all that came."""
        news = []
        wait_until(lambda: news.extend(self.read()) or len(news) >= number, "events", seconds=30)
        return news

    def stops(self):
        self.read()
        latest = sorted(self.heard, key=lambda one: (one["generation"], one["seq"]))
        reasons = {(one["student_id"], one["skill"]): one["reason"] for one in latest}
        return {name: reason for name, reason in reasons.items() if reason}


class Blocking:
    """A host whose methods return their results, and lists in place of iterators."""

    def __init__(self, host, portal):
        self.plain, self.portal = host, portal

    def __getattr__(self, name):
        method = getattr(self.plain, name)
        if not callable(method):
            return method

        async def call(arguments):
            result = method(*arguments)
            return [one async for one in result] if inspect.isasyncgen(result) else await result

        return lambda *arguments: self.portal.call(call, arguments)

    def post(self, events, course="default"):
        """The outcomes, with a list of outputs for each event that was applied."""
        structs = [as_struct(make_event({"course": course} | fields)) for fields in events]
        return [
            [*map(OUTPUT_ADAPTER.validate_json, one.outputs)] if isinstance(one, Published) else one
            for one in self.apply(structs)
        ]

    def settle(self):
        wait_until(lambda: self.status()["caught_up"], "the host to catch up", seconds=60)

    def state(self, course, student_id):
        return self.read(Audience(course, student_id))[0].state

    def listen(self, course, student_id=None, groups=None):
        return Listener(self, Audience(course, student_id, groups))

    def exported(self, keys=None):
        return [json.loads(line) for lines in self.export(keys) for line in lines]

    def switch_to(self, engine, drop_courses=False):
        return self.rebuild(engine, drop_courses, lambda _: None)


@contextmanager
def opened(settings, engine=None, flags=None):
    """A serving host if it is given an engine, and otherwise an operator's."""
    host = open_host(settings, engine, flags)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(host.running() if engine else host.connected()),
    ):
        yield Blocking(host, portal)


def exported_events(settings):
    with opened(settings) as host:
        return [line for line in host.exported() if line["type"] != "mark"]
