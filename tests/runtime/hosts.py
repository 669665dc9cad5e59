"""Hosts that a test can call without an event loop of its own."""

import inspect
import json
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal

from learnstream.runtime.opening import open_host
from learnstream.schemas.events import make_event


class Blocking:
    """A host whose methods return their results, and lists in place of iterators."""

    def __init__(self, host, portal):
        self._host, self._portal = host, portal

    def __getattr__(self, name):
        method = getattr(self._host, name)
        if not callable(method):
            return method

        async def call(arguments):
            result = method(*arguments)
            return [one async for one in result] if inspect.isasyncgen(result) else await result

        return lambda *arguments: self._portal.call(call, arguments)

    def post(self, events, course="default"):
        return self.apply([make_event({"course": course} | fields) for fields in events])

    def exported(self, keys=None):
        return [json.loads(line) for lines in self.export(keys) for line in lines]

    def switch_to(self, engine, drop_courses=False):
        return self.rebuild(engine, drop_courses, lambda _: None)


@contextmanager
def opened(settings, engine=None):
    """A serving host if it is given an engine, and otherwise an operator's."""
    host = open_host(settings, engine)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(host.running() if engine else host.connected()),
    ):
        yield Blocking(host, portal)


def exported_events(settings):
    with opened(settings) as host:
        return [line for line in host.exported() if line["type"] != "mark"]
