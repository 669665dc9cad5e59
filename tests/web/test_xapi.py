"""Stock xAPI clients, and what becomes of the statements and grades that cannot be used."""

import asyncio
import json
from base64 import b64encode
from datetime import UTC, datetime
from urllib.parse import urlencode
from uuid import uuid4

import pytest
import tincan

from learnstream.engine.engine import Engine
from learnstream.hosts.cluster.host import ClusterHost
from learnstream.hosts.opening import open_host
from learnstream.hosts.sqlite.host import EmbeddedHost
from tests.support.processes import run_cli
from tests.web.gateways import SECRET, Caller, embedded, serving, token
from tests.web.samples import caliper_grade, xapi_answer

VERSION = {"X-Experience-API-Version": "1.0.3"}
ADA = "ada@school.example"


def answer(number, success=True, **fields):
    skills = {"extensions": {"https://game.example/skills": ["slope"]}}
    item = {"id": f"https://game.example/questions/{number}"}
    return xapi_answer("ada", success, **{"object": item, "context": skills} | fields)


def void_of(statement, actor):
    verb = {"id": "http://adlnet.gov/expapi/verbs/voided"}
    target = {"objectType": "StatementRef", "id": statement["id"]}
    return xapi_answer(actor, verb=verb, object=target)


def attempts(caller):
    return caller.student(ADA).json()["skills"]["slope"]["attempts"]


def on_host(place, use):
    async def run():
        host = open_host(place)
        async with host.connected():
            return await use(host)

    return asyncio.run(run())


def letter_kinds(place):
    async def letters(host):
        return {json.loads(one.value).get("id"): one.kind async for one in host.dead_letters()}

    return on_host(place, letters)


@pytest.fixture
def server(holder):
    return holder("server")


@pytest.fixture
def post(server):
    return lambda body: server.post("/xapi/statements", json=body, headers=VERSION)


def test_tincan_saves_statements_with_the_token_as_its_password(server, course):
    def store(password):
        return tincan.RemoteLRS(
            endpoint=f"{server.address}/xapi", username="game", password=password
        )

    def made(number, **fields):
        return tincan.Statement.from_json(json.dumps(answer(number) | fields))

    lrs, named, unnamed = store(token("player", course, ADA)), made(1), made(2, id=None)
    assert lrs.about().content.version == ["1.0.3"]
    assert lrs.save_statement(named).response.status == 204
    assert lrs.save_statement(named).success
    assert lrs.save_statement(unnamed).content.id
    assert all(one.id for one in lrs.save_statements([made(3, id=None), made(4)]).content)
    assert attempts(server) == 4
    assert lrs.save_statement(made(5, id=str(named.id))).response.status == 409
    assert store("guess").save_statement(made(6)).response.status == 401


def test_every_reply_has_the_version_that_was_asked_for(server):
    for asked, status, answered in (
        ("1.0", 200, "1.0.3"),
        ("2.0.0", 200, "2.0.0"),
        ("0.95", 400, "1.0.3"),
    ):
        reply = server.post("/xapi/statements", json=[], headers=dict.fromkeys(VERSION, asked))
        assert (reply.status_code, reply.headers["X-Experience-API-Version"]) == (status, answered)
    with Caller(server.address) as stranger:
        assert stranger.get("/xapi/about").json() == {"version": ["1.0.3", "2.0.0"]}
        refused = stranger.post("/xapi/statements", json=[], headers=VERSION)
        assert (refused.status_code, "X-Experience-API-Version" in refused.headers) == (401, True)


def test_a_malformed_batch_is_refused_whole(server, post):
    good = answer(1)
    native = {"type": "action", "event_id": "e", "student_id": ADA, "action": "read"}
    for bad in (
        good,
        answer(2, id="7"),
        answer(2, actor={}),
        answer(2, timestamp="soon"),
        native,
        7,
    ):
        assert post([good, bad]).status_code == 400
    unnamed = {name: good[name] for name in good.keys() - {"id"}}
    for named, body in ((uuid4(), good), ("", unnamed), ("7", unnamed), ("", [good])):
        assert server.put(f"/xapi/statements?statementId={named}", json=body).status_code == 400
    assert server.student(ADA).status_code == 404


def test_retries_sent_one_by_one_are_one_first_attempt(server, post):
    for success in (False, True, True, True):
        assert post(answer(1, success)).status_code == 200
    assert attempts(server) == 1


def test_a_dated_statement_without_an_id_gets_the_same_one_each_time(post):
    unnamed = answer(1, timestamp="2026-01-31T09:00:00Z")
    del unnamed["id"]
    assert post(unnamed).json() == post(unnamed).json()


def test_only_the_statements_count_towards_the_size_limit_and_not_their_attachments(server):
    def send(statement, attachment):
        body = (
            f"--cut\r\nContent-Type: application/json\r\n\r\n{json.dumps(statement)}\r\n"
            f"--cut\r\nContent-Type: text/plain\r\n\r\n{attachment}\r\n--cut--"
        )
        headers = VERSION | {"Content-Type": 'multipart/mixed; boundary="cut"'}
        return server.post("/xapi/statements", content=body, headers=headers)

    for number, attachment in enumerate(("my working", "a recording\n" * 500_000)):
        assert send(statement := answer(number), attachment).json() == [statement["id"]]
    assert send(answer(2, version="x" * 2**20), "").status_code == 413
    assert attempts(server) == 2


def test_a_text_that_was_cut_in_an_emoji_does_not_fail_its_batch(server):
    skills = ["😀", "\\ud83d"]
    cut = answer(1, context={"extensions": {"urn:x/skills": skills, "urn:x/typed": "😀\ud83d"}})
    assert server.post("/xapi/statements", content=json.dumps([cut])).status_code == 200
    assert server.student(ADA).json()["skills"].keys() == set(skills)


def test_ralph_forwards_with_no_version_and_no_statement_id(server):
    assert server.post("/xapi/statements", json=[answer(1), answer(2)]).status_code == 200
    for _ in range(2):
        put = answer(3, id="00000000-0000-4000-8000-000000000003")
        assert server.put("/xapi/statements", json=put).status_code == 204
    assert attempts(server) == 3


def test_storyline_sends_its_headers_and_its_statement_in_a_form(server, course):
    def send(method, content, password=None, **fields):
        login = f"any:{password or token('player', course, ADA)}".encode()
        fields |= VERSION | {"Authorization": f"Basic {b64encode(login).decode()}"}
        form = urlencode(fields | {"content": json.dumps(content, ensure_ascii=False)})
        with Caller(server.address) as browser:
            plain = {"Content-Type": "text/plain;charset=UTF-8"}
            return browser.post(f"/xapi/statements?method={method}", content=form, headers=plain)

    one, other = answer(1), answer(2, context={"extensions": {"urn:x/skills": ["pente é+&"]}})
    assert send("PUT", one, statementId=one["id"]).status_code == 204
    assert send("POST", [one, other]).json() == [one["id"], other["id"]]
    skills = server.student(ADA).json()["skills"]
    assert {name: skills[name]["attempts"] for name in skills} == {"slope": 1, "pente é+&": 1}
    assert send("PUT", other, statementId=one["id"]).status_code == 400
    assert send("PUT", answer(3), password="guess").status_code == 401
    assert send("GET", answer(3)).status_code == 405


def test_a_void_reaches_its_targets_student_whoever_sends_it(server, post, holder):
    statements = [answer(number) for number in range(4)]
    assert post(void_of(statements[0], "ada")).status_code == 200
    post(statements)
    assert post(void_of(statements[1], "ada")).status_code == 200
    assert post(void_of(statements[2], "teacher")).status_code == 200
    assert attempts(server) == 1
    own = holder("player", ADA).post(
        "/xapi/statements", json=void_of(statements[3], "ada"), headers=VERSION
    )
    assert own.status_code == 403


def test_a_second_grade_of_a_caliper_attempt_is_a_regrade_but_not_from_a_player(server, holder):
    def graded(student, sender, *marks):
        envelope = caliper_grade(student)
        for minute, mark in enumerate(marks):
            event = envelope["data"][0]
            event["generated"]["scoreGiven"] = mark
            event |= {"id": str(uuid4()), "eventTime": f"2026-01-01T10:0{minute}:00Z"}
            assert sender.statuses(envelope) == ["applied"]
        return server.student(student).json()

    assert graded("urn:bo", server, 0, 1)["seq"] == 1
    assert graded("urn:cy", holder("player", "urn:cy"), 0, 1)["seq"] == 2


def test_what_a_sender_would_take_as_stored_is_kept_as_a_dead_letter(new_place, course):
    partial, place = caliper_grade("urn:bo"), new_place()
    partial["data"][0]["generated"]["scoreGiven"] = 0.5
    team = answer(1, actor={"objectType": "Group", "member": []})
    stray = void_of(answer(2), "teacher")
    with serving(open_host(place, Engine())) as address, Caller(address, course) as api:
        assert api.statuses(partial) == ["rejected"]
        assert api.post("/xapi/statements", json=[team, stray], headers=VERSION).status_code == 200
    kinds = letter_kinds(place)
    assert [kinds[one["id"]] for one in (partial["data"][0], team, stray)] == [
        "invalid",
        "invalid",
        "voided",
    ]


def test_sound_statements_that_cannot_be_used_do_not_fail_their_batch(place, course):
    agent = {"objectType": "Agent", "mbox": "mailto:bo@school.example"}
    times = ("0001-01-01T00:00:00+01:00", "0000-01-01T00:00:00Z", "2016-12-31T23:59:60Z")
    unusable = [
        answer("x" * 5000),
        answer(1, actor={"openid": "https://school.example/" + "x" * 5000}),
        answer(1, actor={"account": {"homePage": "https://school.example", "name": ""}}),
        answer(1, timestamp="+012026-01-01T00:00:00Z"),
        answer(1, object=agent),
        answer(1, object={"objectType": "SubStatement", "actor": agent}),
        answer(1, context={"extensions": {"https://game.example/skills": 7}}),
        *(answer(1, timestamp=time) for time in (*times, "9999-12-31T23:59:59-12:00")),
    ]
    own = {"actor": {"openid": f"urn:{course}"}}
    batch = [answer(2, **own), *unusable, answer(3, **own)]
    with serving(open_host(place, Engine())) as address, Caller(address) as api:
        reply = api.post("/xapi/statements", json=batch, headers=VERSION)
        assert (reply.status_code, reply.json()) == (200, [one["id"] for one in batch])
        assert api.student(f"urn:{course}").json()["skills"]["slope"]["attempts"] == 2
    kinds = letter_kinds(place)
    assert [kinds.get(one["id"]) for one in batch] == [None, *["invalid"] * len(unusable), None]


def test_an_erased_students_statements_are_accepted_and_nothing_of_them_is_kept(place, course):
    gone, old = f"{course}@school.example", {"timestamp": "2026-01-01T10:00:00Z"}
    theirs = {"actor": {"mbox": f"mailto:{gone}"}}
    grade = caliper_grade(gone)
    grade["data"][0]["generated"]["scoreGiven"] = 0.5
    with serving(open_host(place, Engine())) as address, Caller(address) as api:
        assert api.post("/xapi/statements", json=answer(1, **theirs | old)).status_code == 200
    on_host(place, lambda host: host.erase([("default", gone)]))
    with serving(open_host(place, Engine())) as address, Caller(address) as api:
        late = [
            answer(2, **theirs | old),
            answer("x" * 5000, **theirs | old),
            answer("x" * 5000, **theirs),
            void_of(answer(3), course) | old,
        ]
        returned = answer("x" * 5000, **theirs, timestamp=datetime.now(UTC).isoformat())
        batch = [*late, returned, xapi_answer(f"other-{course}")]
        assert api.post("/xapi/statements", json=batch).status_code == 200
        assert api.statuses(grade) == ["rejected"]
        assert api.student(gone).status_code == 404
        assert api.student(f"other-{gone}").status_code == 200
    sent = {one["id"] for one in (*batch, *grade["data"])}
    assert sent & letter_kinds(place).keys() == {returned["id"]}


def test_a_batch_with_a_conflict_is_refused_whole(server, post, holder):
    stored, new = answer(1), answer(2)
    post(stored)
    other = answer(1, False, id=stored["id"])
    refused = post([new, other])
    assert (refused.status_code, stored["id"] in refused.text) == (409, True)
    assert attempts(server) == 1
    probe = holder("player", "bo").post("/xapi/statements", json=[new, other], headers=VERSION)
    assert probe.status_code == 403
    assert post([new, stored]).status_code == 200
    assert attempts(server) == 2


def test_a_teachers_void_is_looked_for_among_her_own_students_only(
    server, post, holder, monkeypatch
):
    def in_team(number):
        statement = answer(number)
        statement["context"]["team"] = {"name": "7a"}
        return statement

    def voids(group):
        return holder("teacher", groups=[group]).post(
            "/xapi/statements", json=void_of(statements[0], "teacher"), headers=VERSION
        )

    post(statements := [in_team(1), in_team(2)])
    for host in (EmbeddedHost, ClusterHost):
        monkeypatch.setattr(host, "journal", None)
    assert (voids("7b").status_code, attempts(server)) == (403, 2)
    assert (voids("7a").status_code, attempts(server)) == (200, 1)


def test_a_players_dead_letter_is_not_sent_again_with_the_others(tmp_path):
    grades = {name: caliper_grade(f"urn:{name}") for name in ("forged", "real")}
    for grade in grades.values():
        grade["data"][0]["generated"]["scoreGiven"] = 0.5
    with embedded(tmp_path, token_secret=SECRET) as api:
        for name, role, student in (("forged", "player", "urn:cy"), ("real", "server", None)):
            with Caller(api.address, token=token(role, "default", student)) as sender:
                assert sender.statuses(grades[name]) == ["rejected"]

    def records(*options):
        printed = run_cli("dead-letters", "--data", tmp_path, "--records", *options).stdout
        return list(map(json.loads, printed.splitlines()))

    assert records() == grades["real"]["data"]
    assert records("--kind", "untrusted") == grades["forged"]["data"]
