"""What keeps one caller from using up the gateway."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import psutil
import pytest

from learnstream.engine.engine import Engine
from learnstream.hosts.sqlite.host import EmbeddedHost
from learnstream.schemas.errors import OperationError
from learnstream.web import limits, posting, server
from learnstream.web.routes import events, students
from tests.support.waiting import wait_until
from tests.web.gateways import SECRET, Caller, answer, answers, embedded, mastering, serving, token

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
MANY_SKILLS = [f"k{number}" for number in range(64)]


class WatchedHost(EmbeddedHost):
    """Notes the events of each call, and can pretend that they are pending or cannot be stored."""

    def __init__(self, folder, instead=None):
        super().__init__(Engine(), folder)
        self.calls, self._instead = [], instead

    async def apply(self, events):
        self.calls.append(events)
        if isinstance(self._instead, Exception):
            raise self._instead
        return [self._instead] * len(events) if self._instead else await super().apply(events)


def long_names(start, count=32):
    return [f"{number:01000}" for number in range(start, start + count)]


def player(address, student):
    return Caller(address, token=token("player", "default", student))


def connect(address):
    return socket.create_connection(("127.0.0.1", urlsplit(address).port), timeout=60)


def test_a_heavy_request_is_applied_in_parts_and_others_go_between_them(tmp_path):
    host, heavy = WatchedHost(tmp_path), answers("10" * 200, "heavy", skills=MANY_SKILLS)
    with serving(host) as address, Caller(address) as api, ThreadPoolExecutor(1) as thread:
        results = thread.submit(api.publish, heavy)
        wait_until(lambda: host.calls)
        assert api.statuses(answer("light")) == ["applied"]
        assert [one["outputs"][0]["seq"] for one in results.result()] == list(range(1, 401))
    assert max(map(len, host.calls)) * 64 < 1.1 * posting.WORK_AT_ONCE
    assert host.calls[-1][0].student_id == "heavy"


def test_a_request_does_not_wait_for_absent_workers_once_for_each_part(tmp_path):
    host = WatchedHost(tmp_path, instead="pending")
    with serving(host) as address, Caller(address) as api:
        assert api.statuses(answers("1" * 200, skills=MANY_SKILLS)) == ["pending"] * 200
    assert len(host.calls) == 2


def test_a_retry_for_a_student_with_a_huge_state_gets_a_small_reply(tmp_path):
    retried = answers("1" * 100)
    with embedded(tmp_path) as api:
        api.publish([answer(skills=long_names(start)) for start in range(0, 640, 32)] + retried)
        reply = api.try_to_publish(retried)
    first, *_, last = (result["state"]["skills"] for result in reply.json()["results"])
    assert (len(first), list(last), len(reply.content) < 4_000_000) == (641, ["slope"], True)


def test_a_full_reply_still_gives_every_status(tmp_path, monkeypatch):
    monkeypatch.setattr(events, "MAX_REPLY_BYTES", 2000)
    sent = answers("1" * 30)
    with embedded(tmp_path) as api:
        first, *_, last, bad = api.publish([*sent, answer(correct="perhaps")])
        assert api.student("s1").json()["seq"] == 30
    assert first["outputs"] and "abridged" not in first
    assert (last["status"], last["outputs"], last["abridged"]) == ("applied", [], True)
    assert bad["cause"].startswith("correct:")


def test_a_token_over_its_rate_is_told_when_to_come_back_and_classmates_go_on(tmp_path):
    with embedded(tmp_path, token_secret=SECRET, rate_limit=0.1) as api, ExitStack() as stack:
        ada, again, bo = (stack.enter_context(player(api.address, s)) for s in ("ada", "ada", "bo"))
        assert [ada.statuses(answer("ada")) for _ in range(6)] == [["applied"]] * 6
        refused = wait_until(lambda: (reply := again.student("ada")).is_error and reply)
        assert refused.status_code == 429 and 1 <= int(refused.headers["Retry-After"]) <= 10
        assert bo.statuses(answer("bo")) == ["applied"]


def test_bytes_count_towards_the_rate_and_a_refused_request_applies_nothing(tmp_path):
    with (
        embedded(tmp_path, token_secret=SECRET, rate_limit=0.1) as api,
        player(api.address, "ada") as ada,
        Caller(api.address, token=token("operator", "default")) as operator,
    ):
        ada.publish(answers("11", "ada", skills=long_names(0)))
        assert ada.try_to_publish(answer("ada")).status_code == 429
        assert {operator.student("ada").json()["seq"] for _ in range(20)} == {2}


def test_a_share_fills_again_at_its_rate(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(limits, "monotonic", lambda: now[0])
    share = limits.Share(rate=20, players_worth=1)
    share.spend(20 * limits.SAVED_SECONDS + 50)
    with pytest.raises(limits.HTTPException) as refusal:
        share.check()
    assert refusal.value.headers == {"Retry-After": "3"}
    now[0] = 3
    share.check()


def test_requests_beyond_a_tokens_turns_wait_and_are_not_refused(tmp_path):
    with (
        embedded(tmp_path, token_secret=SECRET) as api,
        player(api.address, "ada") as ada,
        ThreadPoolExecutor(20) as threads,
    ):
        assert list(threads.map(ada.statuses, answers("1" * 40, "ada"))) == [["applied"]] * 40


@pytest.mark.parametrize(
    "begun",
    [
        b"",
        b"POST /v1/events HTTP/1.1\r\nHost: loc",
        b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{",
        HEALTH + b"\r\nPOST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{",
    ],
    ids=["nothing", "headers", "body", "second body"],
)
def test_an_unfinished_request_times_out(tmp_path, monkeypatch, begun):
    monkeypatch.setattr(server, "STALLED_SECONDS", 0.2)
    with embedded(tmp_path) as api, connect(api.address) as connection:
        connection.sendall(begun)
        *answered, last = connection.makefile("rb").read().split(b"HTTP/1.1 ")[1:]
        assert (len(answered), last[:3]) == (begun.count(b"healthz"), b"408")


def test_a_request_that_is_endless_or_ambiguous_is_refused(tmp_path):
    chunked = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n"
    with embedded(tmp_path) as api:
        for request in (
            HEALTH + b"X: " + b"x" * 17_000,
            HEALTH + b"X: x\r\n" * 3000,
            HEALTH + b"Host: localhost\r\n\r\n",
            b"GET /healthz HTTP/1.1\r\n\r\n",
            b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost\r\n\r\n",
            chunked + b"Content-Length: 2\r\n\r\n",
            chunked + b"\r\nnot a size\r\n",
        ):
            with connect(api.address) as connection:
                connection.sendall(request)
                assert connection.recv(12) == b"HTTP/1.1 400"


@pytest.mark.parametrize(
    ("behind", "replies"),
    [
        (b"not HTTP\r\n\r\n", 1),
        (b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nx", 1),
        ((HEALTH + b"\r\n") * 200, 128),
    ],
    ids=["a bad request", "a bad body", "too many"],
)
def test_a_post_is_answered_whatever_follows_it_on_its_connection(tmp_path, behind, replies):
    body = json.dumps(answer()).encode()
    post = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body)
    with embedded(tmp_path) as api, connect(api.address) as connection:
        connection.sendall(post + body + behind)
        answered = connection.makefile("rb").read().split(b"HTTP/1.1 ")[1:]
    assert [one[:3] for one in answered] == [b"200"] * replies
    assert b'"applied"' in answered[0] and b"connection: close" in answered[-1]


def test_a_hash_in_an_address_does_not_cut_an_id_short(tmp_path):
    with embedded(tmp_path) as api, connect(api.address) as connection:
        api.publish([answer("ada"), answer("ada#2")])
        connection.sendall(
            b"GET /v1/courses/default/students/ada#2 HTTP/1.0\r\nHost: localhost\r\n\r\n"
        )
        assert b'"student_id":"ada#2"' in connection.makefile("rb").read()


def test_a_post_that_offers_another_protocol_keeps_its_body(tmp_path):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    with embedded(tmp_path) as api:
        for body in json.dumps(answer()), iter([json.dumps(answer()).encode()]):
            reply = api.post("/v1/events", content=body, headers=offer)
            assert reply.json()["results"][0]["status"] == "applied"


def test_a_connection_whose_replies_are_not_read_is_dropped(tmp_path, monkeypatch):
    def is_held():
        ends = (one.raddr for one in psutil.Process().net_connections())
        return connection.getsockname() in ends

    with embedded(tmp_path) as api:
        api.publish([answer(skills=long_names(start)) for start in range(0, 640, 32)])
        monkeypatch.setattr(server, "STALLED_SECONDS", 0.5)
        with connect(api.address) as connection:
            request = b"GET /v1/courses/default/students/s1 HTTP/1.1\r\nHost: localhost\r\n\r\n"
            connection.sendall(request * 100)
            assert connection.recv(12) == b"HTTP/1.1 200"
            wait_until(lambda: not is_held())


def test_a_quiet_stream_outlasts_the_time_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "STALLED_SECONDS", 1)
    with embedded(tmp_path) as api, api.decisions() as stream:
        with connect(api.address) as idle:
            assert idle.recv(12) == b"HTTP/1.1 408"
        api.publish(mastering())
        assert stream.take(1)[0][0] == "s1"


def test_storage_that_fails_is_logged_once(tmp_path, caplog):
    host = WatchedHost(tmp_path, instead=OperationError("the disk is full"))
    with serving(host) as address, Caller(address) as api:
        assert {api.try_to_publish(answer()).status_code for _ in range(3)} == {503}
    assert set(caplog.messages) == {"answering 503: the disk is full"} and len(caplog.messages) < 3


def test_a_fault_is_a_500_whose_message_stays_out_of_the_log(tmp_path, caplog):
    async def fail(*_):
        raise KeyError(secret)

    host, secret = WatchedHost(tmp_path), "a student's name"
    host.student = fail
    with serving(host) as address, Caller(address) as api:
        for reply in api.student("s1"), api.next("s1"):
            assert (reply.status_code, reply.headers["x-frame-options"]) == (500, "DENY")
            assert reply.json() == {"detail": "the gateway failed; see its log"}
    assert caplog.text.count("a request failed with KeyError") == 2
    assert secret not in caplog.text


def test_only_a_small_choice_is_made_on_the_event_loop(tmp_path, monkeypatch):
    def noting_thread(*arguments):
        apart.append(asyncio._get_running_loop() is None)
        return choose(*arguments)

    apart, choose = [], students.next_question
    monkeypatch.setattr(students, "next_question", noting_thread)
    items = [{"item": f"q{number}", "skills": ["slope"]} for number in range(600)]
    with embedded(tmp_path) as api:
        for course, candidates in (items[:9], None), (items[:9], items), (items, None):
            api.put("/v1/courses/default", json={"items": course})
            assert api.next("s1", {"candidates": candidates}).json()["item"] == "q0"
    assert apart == [False, True, True]


def test_a_token_has_only_so_many_streams_and_a_closed_one_frees_its_place(tmp_path, monkeypatch):
    def opens():
        with ada.decisions() as stream:
            return stream.status_code

    monkeypatch.setattr(limits, "STREAMS_AT_ONCE", 6)
    with embedded(tmp_path, token_secret=SECRET) as api, player(api.address, "ada") as ada:
        with ExitStack() as streams:
            assert {streams.enter_context(ada.decisions()).status_code for _ in range(6)} == {200}
            assert (opens(), ada.statuses(answer("ada"))) == (429, ["applied"])
        wait_until(lambda: opens() == 200)


def test_going_through_a_long_history_counts_towards_the_rate(tmp_path):
    read = {"type": "action", "student_id": "ada", "action": "read"}
    with (
        embedded(tmp_path, token_secret=SECRET, rate_limit=0.1) as api,
        player(api.address, "ada") as ada,
        Caller(api.address, token=token("operator", "default")) as operator,
    ):
        operator.publish([read | {"event_id": f"e{number}"} for number in range(1000)])
        assert [ada.trajectory("ada").status_code for _ in range(2)] == [200, 429]
