"""The caller's side of the HTTP API: `learnstream.connect()`, the demo and `publish --gateway`."""

import json
import re
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from selectors import EVENT_READ, DefaultSelector
from time import monotonic, sleep, time
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from pydantic import ValidationError
from pydantic_core import to_json

from learnstream.schemas.course import Course, CourseChange
from learnstream.schemas.errors import InputError, OperationError, StaleError, describe
from learnstream.schemas.events import Event, dump_with_course
from learnstream.schemas.forecasts import Check, StudentForecast
from learnstream.schemas.identity import StudentKey
from learnstream.schemas.marks import AnyMark
from learnstream.schemas.outputs import OUTPUT_ADAPTER, CandidateForecast, Output, StudentStatus
from learnstream.schemas.questions import Candidate, NextQuestion, NextRequest
from learnstream.schemas.workload import in_batches
from learnstream.tutor_engine import Document, RefusedError, TutorEngine, latest_date

_SCHEMES: dict[str, type[HTTPConnection]] = {"http": HTTPConnection, "https": HTTPSConnection}
_TIMEOUT_SECONDS = 120
_PATIENCE_SECONDS = 120
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 5
_BODY_BYTES = 256 * 1024
_EVENTS_AT_ONCE = 256
_AHEAD_SECONDS = 300
_LONGEST_QUERY = 4000  # Proxies refuse long addresses.


class Declined(OperationError):
    """The gateway refused a request, and would do so again."""

    status, detail = 0, ""


class Remote:
    """A gateway, reached as a game's server would reach it. Threads may share it.

    It tries again when the gateway asks for that. A `persistent` one also waits out the absence of
    a gateway that it has reached before.
    """

    def __init__(self, address: str, token: str | None, *, persistent: bool = False) -> None:
        try:
            parts = urlsplit(address)
            self._open = partial(_SCHEMES[parts.scheme], parts.netloc, timeout=_TIMEOUT_SECONDS)
            self._idle = [self._open()]
            is_address = parts.hostname and parts.port != 0 and not parts.username
        except (KeyError, ValueError, HTTPException):
            is_address = False
        if not is_address:
            raise InputError("the gateway must be an address such as http://127.0.0.1:8000")
        if token and not re.fullmatch(r"[!-~]+", token := token.strip()):
            raise InputError("the token must be one that `learnstream token` printed")
        self._address, self._root = address.rstrip("/"), parts.path.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._persistent, self._reached = persistent, False
        self.failures = 0
        """How many tries have failed. Each may have taken effect."""
        weakref.finalize(self, _close, self._idle)

    def post(self, records: Iterable[bytes], *, live: bool = False) -> list[dict[str, Any]]:
        """The result of each event. Its JSON must name its course, or the gateway's applies.

        `live` events are dated by this machine's clock, which the gateway then corrects.
        """
        reply = self.call("/v1/events", _listed(records), with_clock=live)
        return list(reply["results"])

    def carry(self, marks: Sequence[AnyMark]) -> None:
        lines = (mark.model_dump_json().encode() for mark in marks)
        for some in in_batches(lines, len, _BODY_BYTES):
            self.call("/v1/marks", _listed(some))

    def carry_events(self, records: Iterable[bytes], learnt_under: str) -> list[dict[str, Any]]:
        """As `post`, for the events of an export."""
        reply = self.call("/v1/marks/events", _listed(records), learnt_under=learnt_under)
        return list(reply["results"])

    def call(
        self,
        path: str,
        body: bytes | None = None,
        *,
        with_clock: bool = False,
        method: str | None = None,
        if_match: str | None = None,
        read: Callable[[HTTPResponse], Any] = lambda reply: json.loads(reply.read() or "null"),
        **query: Any,
    ) -> Any:
        """The reply to a GET, or with a body to a POST. The other keywords are parameters."""
        method, pauses = method or ("GET" if body is None else "POST"), _pauses()
        headers = self._headers if if_match is None else self._headers | {"If-Match": if_match}
        while True:
            query["sent_at"] = datetime.now(UTC).isoformat() if with_clock else None
            given = urlencode({name: value for name, value in query.items() if value is not None})
            connection, is_clean = self._connection(), False
            was_open, wait = connection.sock is not None, ""
            try:
                if not was_open:
                    connection.connect()
                self._reached = True
                target = f"{self._root}{path}?{given}".removesuffix("?")
                connection.request(method, target, body, headers)
                if (reply := connection.getresponse()).status < 300:
                    result = read(reply)
                    is_clean = reply.isclosed()
                    return result
                detail, wait = _detail(reply), reply.headers.get("Retry-After", "")
                cause = f"{reply.status} {detail}"
                if reply.status < 500 and reply.status not in (408, 429):
                    declined = Declined(f"the gateway at {self._address} failed: {cause}")
                    declined.status, declined.detail = reply.status, detail
                    raise declined
                may_pass = self._persistent or wait.isdecimal()
            except (OSError, HTTPException) as error:
                # The gateway may just have closed a connection that was idle.
                cause, may_pass = str(error), was_open or (self._persistent and self._reached)
            except ValueError:
                cause, may_pass = "its reply is not a learnstream gateway's", False
            finally:
                if not is_clean:
                    connection.close()
                self._idle.append(connection)
            self.failures += 1
            if not may_pass or (pause := next(pauses, None)) is None:
                raise OperationError(f"the gateway at {self._address} failed: {cause}")
            sleep(min(int(wait), _PATIENCE_SECONDS) if wait.isdecimal() else pause)

    def _connection(self) -> HTTPConnection:
        try:
            connection = self._idle.pop()
        except IndexError:
            return self._open()
        if connection.sock:
            with DefaultSelector() as selector:
                selector.register(connection.sock, EVENT_READ)
                if selector.select(0):  # The gateway has hung up.
                    connection.close()
        return connection


class Connection(TutorEngine):
    """The students of a gateway. It raises `OperationError` once that has been away two minutes."""

    def __init__(self, remote: Remote, course: str | None = None) -> None:
        super().__init__()
        self._remote, self._course = remote, course

    def _default_course(self) -> str:
        self._course = self._course or str(self._call("/v1/course")["course"])
        return self._course

    def _apply(
        self, events: list[Event], arrived_at: float, request: NextRequest | None
    ) -> tuple[list[Output], NextQuestion | None]:
        if min(arrived_at, latest_date(events)) > time() + _AHEAD_SECONDS:
            raise InputError("at: a gateway keeps real time; simulate the future with `live()`")
        sent = [(event, dump_with_course(event)) for event in events]
        least = _BODY_BYTES // _EVENTS_AT_ONCE
        batches = list(in_batches(sent, lambda one: max(len(one[1]), least), _BODY_BYTES))
        outputs: list[Output] = []
        refused, question = [], None
        for batch in batches:
            results, question = self._post(batch, request if batch is batches[-1] else None)
            lost = [one for (one, _), got in zip(batch, results, strict=True) if got is None]
            recovered = self._decisions_of(lost)
            for (event, _), result in zip(batch, results, strict=True):
                if result is None:
                    outputs += recovered.pop((event.course, event.student_id, event.event_id), ())
                elif result["status"] == "rejected":
                    refused.append((event.event_id, result["cause"]))
                else:
                    outputs += map(OUTPUT_ADAPTER.validate_python, result["outputs"])
        if refused:
            raise RefusedError(refused, outputs)
        return outputs, question

    def _state(self, key: StudentKey, at: datetime | None) -> StudentStatus:
        return StudentStatus.model_validate(self._about(key, "", None, at, or_new="true"))

    def _predict(
        self, key: StudentKey, candidates: list[Candidate], at: datetime | None
    ) -> list[CandidateForecast]:
        forecasts = self._about(key, "/predict", to_json(candidates), at)
        return list(map(CandidateForecast.model_validate, forecasts))

    def _next(self, key: StudentKey, request: NextRequest, at: datetime | None) -> NextQuestion:
        return NextQuestion.model_validate(self._about(key, "/next", to_json(request), at))

    def _test(self, key: StudentKey, test: str, at: datetime | None) -> StudentForecast:
        return StudentForecast.model_validate(
            self._about(key, f"/tests/{_segment(test)}", None, at)
        )

    def _check(self, course: str, group: str | None) -> list[Check]:
        found = self._call("/v1/class/tests", course=course, group=group)
        return list(map(Check.model_validate, found))

    def _course_of(self, course: str) -> Course:
        return Course.model_validate(self._call(f"/v1/courses/{_segment(course)}"))

    def _set_course(
        self, course: str, parts: Document, dry_run: bool, if_match: str | None
    ) -> CourseChange:
        try:
            body = Course.model_validate(parts).model_dump_json(exclude_unset=True)
        except ValidationError as error:
            raise InputError(describe(error)) from None
        path = f"/v1/courses/{_segment(course)}"
        put = partial(self._call, path, body.encode(), method="PUT")
        failures = self._remote.failures
        try:
            reply = put(if_match=if_match, dry_run=dry_run)
        except StaleError:
            # The change that came between may be this one, from a try whose reply was lost.
            if failures == self._remote.failures or (reply := put(dry_run=True))["changed"]:
                raise
        return CourseChange.model_validate(reply)

    def _post(
        self, batch: Sequence[tuple[Event, bytes]], request: NextRequest | None
    ) -> tuple[list[dict[str, Any] | None], NextQuestion | None]:
        """Post until none is pending. None is the result of an event whose outputs were lost."""
        body, pauses = _listed(record for _, record in batch), _pauses()
        results: list[dict[str, Any] | None] = [{"status": "pending"}] * len(batch)
        failures, is_first, query = self._remote.failures, True, _asking_next(request)
        while True:
            reply = self._call("/v1/events", body, with_clock=True, **query)
            is_first &= failures == self._remote.failures
            for place, new in enumerate(reply["results"]):
                if (known := results[place]) and known["status"] == "pending":
                    is_lost = not is_first if new["status"] == "duplicate" else "abridged" in new
                    results[place] = None if is_lost else new
            if not any(one and one["status"] == "pending" for one in results):
                question = reply.get("next")
                return results, question and NextQuestion.model_validate(question)
            if (pause := next(pauses, None)) is None:
                raise OperationError(
                    "the events are stored, but no worker has applied them yet; "
                    "see `learnstream status`, and do not send them again under other ids"
                )
            is_first = False
            sleep(pause)

    def _decisions_of(self, events: Iterable[Event]) -> dict[tuple[str, str, str], list[Output]]:
        """These events' students' current decisions, by course, student and event."""
        found: dict[tuple[str, str, str], list[Output]] = {}
        for course, student_id in {(event.course, event.student_id) for event in events}:
            path = f"/v1/courses/{_segment(course)}/decisions"
            for one in self._call(path, read=_current_decisions, student_id=student_id):
                found.setdefault((course, student_id, one.event_id), []).append(one)
        return found

    def _about(
        self, key: StudentKey, route: str, body: bytes | None, at: datetime | None, **query: Any
    ) -> Any:
        path = "/v1/courses/{}/students/{}".format(*map(_segment, key))
        return self._call(path + route, body, at=at and at.isoformat(), **query)

    def _call(self, path: str, body: bytes | None = None, **options: Any) -> Any:
        try:
            return self._remote.call(path, body, **options)
        except Declined as error:
            raise (StaleError if error.status == 412 else InputError)(error.detail) from None


def connect(url: str, *, token: str | None = None, course: str | None = None) -> Connection:
    """The methods of `live()`, on a gateway. The default course is the token's, or else its own."""
    return Connection(Remote(url, token, persistent=True), course)


def _asking_next(request: NextRequest | None) -> dict[str, str]:
    """The parameters with which a post also asks `next`, if they fit in an address."""
    if request is None:
        return {}
    query = {"next": "true", "choice": request.model_dump_json(exclude_defaults=True)}
    return query if len(urlencode(query)) <= _LONGEST_QUERY else {}


def _pauses() -> Iterator[float]:
    """Seconds to wait before each further try, while patience lasts."""
    deadline, pause = monotonic() + _PATIENCE_SECONDS, _FIRST_PAUSE_SECONDS
    while monotonic() < deadline:
        yield pause
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _current_decisions(stream: HTTPResponse) -> list[Output]:
    decisions: list[Output] = []
    for line in stream:
        if line.strip() == b"event: current":
            return decisions
        if line.startswith(b"data:"):
            decisions.append(OUTPUT_ADAPTER.validate_json(line.removeprefix(b"data:")))
    raise ConnectionError("the stream of decisions ended early")


def _detail(reply: HTTPResponse) -> str:
    body = reply.read(_BODY_BYTES)
    try:
        return str(json.loads(body)["detail"])
    except (ValueError, KeyError, TypeError):  # A proxy's page.
        return f"{reply.reason}: {body[:200].decode(errors='replace')}"


def _segment(name: str) -> str:
    # A proxy would resolve a segment of dots.
    return quote(name, safe="").replace(".", "%2E")


def _listed(records: Iterable[bytes]) -> bytes:
    return b"[%b]" % b",".join(records)


def _close(connections: Iterable[HTTPConnection]) -> None:
    for connection in connections:
        connection.close()
