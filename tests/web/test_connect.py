"""`learnstream.connect()` against both hosts, beside `live()`."""

import csv
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from pathlib import Path

import pytest

import learnstream
from learnstream import remote
from learnstream.engine.engine import Engine
from learnstream.hosts.opening import open_host
from learnstream.hosts.sqlite.host import EmbeddedHost
from learnstream.schemas.errors import OperationError
from learnstream.schemas.events import make_event
from tests.support.comparing import alike
from tests.support.waiting import wait_until
from tests.web.gateways import ODD_IDS, answer, mastering, serving, token

ROOT = Path(__file__).resolve().parents[2]
COURSE = {"items": [{"item": f"slope-{n}", "skills": ["slope"]} for n in range(20)]}
THEN = datetime.now(UTC) - timedelta(days=2)


@pytest.fixture
def both(open_address, course):
    engines = (
        learnstream.live(course=course, learn=False),
        learnstream.connect(open_address, course=course),
    )
    for engine in engines:
        engine.set_course(COURSE)
    return engines


@pytest.fixture
def requests(monkeypatch):
    """The path of each request from here on."""
    paths, request = [], HTTPConnection.request

    def noted(self, method, target, *rest):
        paths.append(target.partition("?")[0])
        request(self, method, target, *rest)

    monkeypatch.setattr(HTTPConnection, "request", noted)
    return paths


def test_the_guides_tutor_does_the_same_through_both(open_address, course, monkeypatch, capsys):
    monkeypatch.chdir(ROOT / "examples" / "arithmetic")
    rows = csv.DictReader(Path("items.csv").read_text().splitlines())
    key = {row["item"]: row["answer"] for row in rows}
    guide = (ROOT / "docs" / "adaptive-tutor.md").read_text()
    code, live, printed = (
        guide.partition("```python\n")[2].partition("```")[0],
        learnstream.live,
        [],
    )

    def connected(**tables):
        engine = learnstream.connect(open_address, course=course)
        engine.set_course((ours := live(**tables)).course())
        # On a cluster, the items' difficulties come by way of the learner.
        asked = [{"item": item} for item in key]

        def chances(one):
            return [forecast.predicted for forecast in one.predict("s1", asked)]

        wait_until(lambda: alike(chances(engine), chances(ours)), "the difficulties")
        return engine

    for opened in (lambda **tables: live(**tables, learn=False), connected):
        monkeypatch.setattr(learnstream, "live", opened)
        exec(code, {"input": lambda prompt: print(prompt) or key[prompt.removesuffix(" = ")]})
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1] and printed[0].endswith("Every skill is mastered.\n")


@pytest.mark.parametrize("student", [*ODD_IDS, ".", "x/explanation"])
def test_each_method_gives_the_same_for_any_id(both, student):
    events = [
        one | {"timestamp": THEN + timedelta(seconds=n)} for n, one in enumerate(mastering(student))
    ]
    at, results = THEN + timedelta(hours=1), []
    for engine in both:
        results.append(
            [
                engine.state(student, at=at),
                *engine.apply([make_event(events[0]), *events[:0:-1]]),
                *engine.apply(events[:2]),
                engine.state(student, at=at),
                *engine.predict(student, [{"item": "slope-1"}], at=at),
                engine.next(student, at=at, target=0.5, exclude=["slope-0"]),
                engine.course(),
            ]
        )
    assert len(results[0]) == 26
    for ours, theirs in zip(*results, strict=True):
        assert type(ours) is type(theirs)
        assert alike(ours.model_dump(mode="json"), theirs.model_dump(mode="json"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda engine: engine.apply([answer(), answer(correct="maybe")]), "correct"),
        (lambda engine: engine.next("s1", candidates=[{"item": "unlisted"}]), "candidates.0"),
        (lambda engine: engine.turn(answer(), target=70), "target"),
        (lambda engine: engine.turn([]), "needs an event"),
        (lambda engine: engine.state(""), "student_id"),
        (lambda engine: engine.state(7), "must be text"),
    ],
)
def test_misuse_raises_the_same_and_applies_nothing(both, call, message):
    for engine in both:
        with pytest.raises(learnstream.InputError, match=message):
            call(engine)
        assert engine.state("s1").seq == 0


def test_a_stale_change_of_a_course_raises_the_same_and_applies_nothing(both):
    for engine in both:
        for parts in ({"placement": True}, COURSE):
            with pytest.raises(learnstream.StaleError, match="changed"):
                engine.set_course(parts, if_match='"old"')
        assert not engine.course().placement


@pytest.mark.parametrize("is_overtaken", [False, True])
def test_a_change_whose_reply_was_lost_is_stale_only_if_it_does_not_stand(
    both, monkeypatch, is_overtaken
):
    engine, respond = both[1], HTTPConnection.getresponse
    etag = engine.set_course(COURSE).etag

    def losing(self):
        respond(self).read()
        monkeypatch.setattr(HTTPConnection, "getresponse", respond)
        if is_overtaken:
            engine.set_course({"items": COURSE["items"][:5]})
        raise ConnectionResetError

    monkeypatch.setattr(HTTPConnection, "getresponse", losing)
    parts = {"items": COURSE["items"][:10]}
    if is_overtaken:
        with pytest.raises(learnstream.StaleError):
            engine.set_course(parts, if_match=etag)
    else:
        assert engine.set_course(parts, if_match=etag).etag == both[0].set_course(parts).etag
    assert len(engine.course().items) == (5 if is_overtaken else 10)


def test_a_refusal_carries_the_outputs_of_the_others(both):
    first = answer()
    for engine in both:
        engine.apply(first)
        with pytest.raises(learnstream.RefusedError, match="already has an event") as raised:
            engine.apply([first | {"correct": False}, answer()])
        assert [name for name, _ in raised.value.refused] == [first["event_id"]]
        assert [one.seq for one in raised.value.outputs] == [2]


def test_a_long_list_with_no_ids_goes_in_parts_and_in_order(both, requests):
    event = {"type": "action", "student_id": "s1", "action": "click"}
    for engine in both:
        assert [one.seq for one in engine.apply([event] * 600)] == [*range(1, 601)]
    assert requests == ["/v1/events"] * 3


def test_a_turn_is_one_request_whose_question_shows_its_event(both, requests):
    turns = [[engine.turn(event) for event in mastering()] for engine in both]
    ours, theirs = ([(one.next.item, len(one.outputs)) for one in own] for own in turns)
    assert ours == theirs and theirs[0][0] and theirs[-1][0] is None
    assert requests == ["/v1/events"] * 20


def test_a_turn_with_a_choice_is_one_request_unless_that_is_too_long_for_an_address(both, requests):
    for count, made in (2, 1), (500, 3):
        for engine in both:
            candidates = ({"item": f"é&+{number}", "skills": ["a"]} for number in range(count))
            turn = engine.turn(answer(), candidates=candidates, exclude=["é&+0"], target=0.6)
            assert turn.next.item == "é&+1" and "target of 60%" in turn.next.why
        assert len(requests) == made


def test_next_in_a_reply_is_for_the_last_event_and_only_if_that_counts(both, api):
    def asked(body, flag="true"):
        reply = api.post("/v1/events", params={"course": api.course, "next": flag}, json=body)
        return reply.json().get("next", {}).get("kind", reply.status_code)

    assert asked([*mastering("done"), first := answer()]) == "practice"
    assert asked([answer(), answer("done")]) == "finished"
    assert asked(first) == "practice"
    assert asked([answer(), first | {"correct": False}]) == asked([answer(), {}]) == 200
    assert (asked([]), asked(answer(), "false"), asked(answer(), "perhaps")) == (200, 200, 422)
    late = [
        answer("late", timestamp=THEN.isoformat()),
        *mastering("late", timestamp="2020-01-01T00:00:00Z"),
    ]
    api.publish(late[0])
    assert asked(late[1:]) in (200, api.next("late").json()["kind"])


def test_a_course_with_no_items_still_gives_the_results(api):
    reply = api.post("/v1/events", params={"course": api.course, "next": True}, json=answer())
    assert [*reply.json()] == ["results"]


def test_the_token_gives_the_course_and_limits_the_calls(guarded_address, course):
    engine = learnstream.connect(guarded_address, token=token("player", course, "s1"))
    assert engine.apply(answer())[0].course == engine.state("s1").course == course
    with pytest.raises(learnstream.InputError, match="its own student only"):
        engine.state("s2")
    with pytest.raises(learnstream.InputError, match="needs a token"):
        learnstream.connect(guarded_address).next("s1")


def test_a_gateway_is_not_given_a_simulated_future(both):
    then = datetime.now(UTC) + timedelta(days=30)
    both[1].next("s1", at=then)
    with pytest.raises(learnstream.InputError, match="keeps real time"):
        both[1].apply(answer(timestamp=then))
    assert both[1].apply(answer(timestamp=datetime.now(UTC)))[0].seq == 1


@pytest.mark.parametrize("fault", ["lost reply", "unavailable", "pending"])
def test_a_retry_counts_nothing_twice_and_loses_no_stop(new_place, course, monkeypatch, fault):
    host = open_host(new_place(), Engine(learn=False))
    apply, respond, faults, waits = host.apply, HTTPConnection.getresponse, [fault], []

    async def failing(events):
        outcomes = await apply(events)
        if faults and faults.pop() == "unavailable":
            raise OperationError("the disk is full")
        return outcomes if waits else ["pending"] * len(events)

    def losing(self):
        reply = respond(self)
        if faults and faults.pop():
            raise ConnectionResetError
        return reply

    with serving(host) as address:
        engine = learnstream.connect(address, course=course)
        engine.set_course(COURSE)
        monkeypatch.setattr(remote, "sleep", waits.append)
        monkeypatch.setattr(
            *(HTTPConnection, "getresponse", losing)
            if fault == "lost reply"
            else (host, "apply", failing)
        )
        events = [{name: one[name] for name in one if name != "event_id"} for one in mastering()]
        (stop,), question = engine.turn(events)
        assert (stop.reason, question.kind, engine.state("s1").seq) == ("mastered", "finished", 20)
    assert waits == [1 if fault == "unavailable" else remote._FIRST_PAUSE_SECONDS]


def test_it_waits_for_a_gateway_that_it_has_reached_but_not_for_ever(tmp_path, monkeypatch):
    waits = []
    with serving(EmbeddedHost(Engine(), tmp_path)) as address:
        engine = learnstream.connect(address)
        engine.state("s1")
    monkeypatch.setattr(remote, "sleep", waits.append)
    monkeypatch.setattr(remote, "monotonic", lambda: sum(waits))
    with pytest.raises(learnstream.OperationError, match=address):
        learnstream.connect(address).state("s1")
    assert not waits
    with pytest.raises(learnstream.OperationError, match=address):
        engine.state("s1")
    assert 120 <= sum(waits) <= 125


@pytest.mark.parametrize(
    "address",
    ["", "127.0.0.1:8000", "ftp://127.0.0.1", "http://", "http://[", "http://127.0.0.1:x"],
)
def test_a_bad_address_is_named(address):
    with pytest.raises(learnstream.InputError, match="must be an address"):
        learnstream.connect(address)


def test_using_it_loads_no_model_and_no_server(open_address, course):
    program = f"""
import sys, learnstream
engine = learnstream.connect({open_address!r}, course={course!r})
engine.set_course({COURSE!r})
assert engine.turn({answer()!r}).next.item and engine.state("s1").seq == 1
print(*sys.modules)"""
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = {"numba", "numpy", "polars", "fastapi", "confluent_kafka", "learnstream.models"}
    assert "learnstream.remote" in loaded and not heavy.intersection(loaded)
