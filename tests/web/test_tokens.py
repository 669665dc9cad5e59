import json
import time

import jwt
import pytest
from typer.testing import CliRunner

from learnstream.cli.app import app
from learnstream.schemas.errors import InputError
from learnstream.schemas.limits import MAX_EVENT_BYTES
from learnstream.web.tokens import verify
from tests.support.processes import run_cli
from tests.web.gateways import SECRET, Caller, answer, mastering, token
from tests.web.samples import caliper_grade, xapi_answer

WITH_SECRET = {"LEARNSTREAM_TOKEN_SECRET": SECRET}


@pytest.fixture
def server(holder):
    """Has enrolled ada and bo in 7a, and cy in 7b. Each has mastered a skill."""
    server = holder("server")
    for student, group in [("bo", "7a"), ("cy", "7b"), ("ada", "7a")]:
        server.publish(mastering(student, group=group))
    return server


def reads(caller, student):
    """The status of every way to read one student."""
    replies = [caller.student(student), caller.predict(student, []), caller.trajectory(student)]
    replies.append(caller.next(student, {"candidates": [{"item": "p1", "skills": ["slope"]}]}))
    return {reply.status_code for reply in replies}


def stream_status(caller, **query):
    with caller.decisions(**query) as stream:
        return stream.status_code


def resume(student, **fields):
    return {"type": "resume", "event_id": "r", "student_id": student, "skills": ["slope"], **fields}


def test_a_players_group_cannot_take_an_event_over_the_size_limit(holder):
    event = answer("ada", values={str(n): "x" * 1000 for n in range(64)})
    assert MAX_EVENT_BYTES - 1000 < len(json.dumps(event, separators=(",", ":"))) < MAX_EVENT_BYTES
    reply = holder("player", "ada", ["g" * 1024]).post("/v1/events", json=event)
    assert reply.status_code == 422 and "the limit is" in reply.json()["detail"]


def test_every_data_route_needs_a_token(guarded_address):
    with Caller(guarded_address) as nobody:
        paths = nobody.get("/openapi.json").json()["paths"]
        statuses = {
            (method, path): nobody.request(method, path).status_code
            for path in paths
            for method in paths[path]
            if path.startswith("/v1/")
        }
        assert statuses.pop(("delete", "/v1/session")) == 204
        assert set(statuses.values()) == {401} and len(statuses) >= 13
        assert nobody.get("/healthz").status_code == 200


def test_only_a_signed_and_current_token_with_its_scope_is_taken(guarded_address):
    claims = {"role": "server", "course": "default", "aud": "learnstream", "exp": time.time() + 600}
    refused = [
        "nonsense",
        token("server", "default", seconds=-5),
        jwt.encode(claims, "another secret, of a sufficient length"),
        jwt.encode(claims, None, "none"),
        jwt.encode({name: claims[name] for name in claims if name != "exp"}, SECRET),
        jwt.encode(claims | {"aud": "another service"}, SECRET),
        jwt.encode(claims | {"role": "player"}, SECRET),
        jwt.encode(claims | {"role": "teacher"}, SECRET),
    ]
    for held, status in [*((bad, 401) for bad in refused), (jwt.encode(claims, SECRET), 200)]:
        with Caller(guarded_address, token=held) as caller:
            assert caller.predict("s1", []).status_code == status


@pytest.mark.parametrize(("seconds_ahead", "status"), [(60, 200), (600, 401)])
def test_a_signers_clock_may_run_a_little_ahead(guarded_address, seconds_ahead, status):
    now = time.time() + seconds_ahead
    claims = {"role": "server", "course": "default", "aud": "learnstream", "exp": now + 600}
    held = jwt.encode(claims | {"nbf": now, "iat": now}, SECRET)
    with Caller(guarded_address, token=held) as caller:
        assert caller.predict("s1", []).status_code == status


def test_an_operators_token_opens_every_course(guarded_address, course):
    with Caller(guarded_address, course, token("operator", "another")) as operator:
        assert operator.statuses(answer("ada", group="7a")) == ["applied"]
        assert operator.student("ada").json()["course"] == course


def test_a_player_reads_itself_and_no_classmate(server, holder):
    ada = holder("player", "ada", ["7a"])
    assert (reads(ada, "ada"), reads(ada, "bo"), reads(ada, "nobody")) == ({200}, {403}, {403})
    assert {ada.overview(group="7a").status_code, ada.overview().status_code} == {403}
    assert ada.get("/v1/class/groups").status_code == 403
    assert {stream_status(ada, student_id="bo"), stream_status(ada, group="7a")} == {403}
    with ada.decisions() as stream:
        assert stream.take(1) == [("ada", "slope", "mastered")]
        for student in ("bo", "ada"):
            server.publish(mastering(student, "area"))
        assert stream.take(1) == [("ada", "area", "mastered")]


def test_a_player_posts_as_no_classmate_in_any_format(server, holder):
    ada = holder("player", "ada", ["7a"])
    known = answer("bo")
    server.publish(known)
    grader = holder("player", "urn:grader")
    for body in (known, [answer("ada"), answer("bo")], xapi_answer("bo"), caliper_grade("bo")):
        assert {ada.try_to_publish(body).status_code, grader.try_to_publish(body).status_code} == {
            403
        }
    assert [server.student(name).json()["seq"] for name in ("ada", "bo")] == [20, 21]
    assert ada.statuses([answer("ada"), caliper_grade("ada")]) == ["applied"] * 2


def test_a_player_cannot_move_itself_and_loses_no_answer_by_trying(server, holder):
    for ada in (holder("player", "ada", ["7a"]), holder("player", "ada")):
        sent = [answer("ada", group="7a"), answer("ada"), answer("ada", group="7b")]
        assert ada.statuses(sent) == ["applied"] * 3
        assert server.student("ada").json()["group"] == "7a"
    assert holder("player", "new").statuses(answer("new", group="7a")) == ["applied"]
    assert "group" not in server.student("new").json()


def test_a_players_token_supplies_its_course_and_group(holder, course):
    reply = holder("player", "di", ["7b"]).post("/v1/events", json=answer("di"))
    (prediction,) = reply.json()["results"][0]["outputs"]
    assert (prediction["course"], prediction["group"]) == (course, "7b")


def test_a_teacher_reads_only_their_groups(server, holder):
    teacher = holder("teacher", groups=["7a"])
    assert reads(teacher, "ada") == {200}
    assert reads(teacher, "cy") == reads(teacher, "nobody") == {403}
    assert [row["student_id"] for row in teacher.overview().json()["rows"]] == ["ada", "bo"]
    assert [one["name"] for one in teacher.get("/v1/class/groups").json()["groups"]] == ["7a"]
    assert {teacher.overview(group="7b").status_code, stream_status(teacher, group="7b")} == {403}
    with teacher.decisions() as stream, teacher.decisions(student_id="cy", after="x") as other:
        assert {student for student, _, _ in stream.take(2)} == {"ada", "bo"}
        for student in ("cy", "bo"):
            server.publish(mastering(student, "area"))
        assert stream.take(1) == [("bo", "area", "mastered")]
        server.publish(mastering("cy", "volume", group="7a"))
        assert {skill for _, skill, _ in other.take(3)} == {"slope", "area", "volume"}


def test_a_teacher_posts_only_resumes_for_their_students(server, holder):
    teacher = holder("teacher", groups=["7a"])
    for body in (answer("ada"), resume("cy"), resume("cy", group="7a"), resume("ada", group="7b")):
        assert teacher.try_to_publish(body).status_code == 403
    assert teacher.statuses(resume("ada")) == ["applied"]
    assert server.student("ada").json()["skills"]["slope"]["stop"] is False


def test_no_token_opens_another_course(server, guarded_address, course):
    for held in [("server",), ("teacher", None, ["7a"]), ("player", "ada")]:
        with Caller(guarded_address, course, token(held[0], "another", *held[1:])) as other:
            assert reads(other, "ada") == {403}
            assert {other.overview().status_code, stream_status(other)} == {403}
            assert other.try_to_publish(resume("ada")).status_code == 403
            assert course not in other.get("/v1/class/groups").text


def test_a_stream_takes_its_token_in_the_address_and_ends_when_that_expires(
    server, guarded_address, course
):
    with Caller(guarded_address, course) as browser:
        for seconds in (2, 20):
            held = token("player", course, "ada", seconds=seconds)
            with browser.decisions(access_token=held) as stream:
                # On a very slow machine the first token runs out on the way.
                if stream.status_code == 200:
                    assert {decision["student_id"] for decision in stream} <= {"ada"}
                    break
        assert stream.status_code == 200
        assert stream_status(browser, access_token=held) == 401


def test_the_token_command_prints_a_scoped_token():
    options = ["--course", "maths", "--group", "7a", "--group", "7b", "--hours", "2"]
    grant = verify(run_cli("token", "teacher", *options, env=WITH_SECRET).stdout.strip(), SECRET)
    assert (grant.role, grant.course, grant.groups) == ("teacher", "maths", ("7a", "7b"))
    assert 6600 < grant.expires - time.time() <= 7200


@pytest.mark.parametrize(
    ("role", "env", "cause"),
    [
        ("player", WITH_SECRET, "--student"),
        ("server", {}, "LEARNSTREAM_TOKEN_SECRET"),
        ("server", {"LEARNSTREAM_TOKEN_SECRET": "guessable"}, "at least 32"),
    ],
)
def test_the_token_command_says_what_is_missing(role, env, cause):
    error = CliRunner().invoke(app, ["token", role], env=env).exception
    assert isinstance(error, InputError)
    assert cause in str(error) and "guessable" not in str(error)
