"""Enrolments, the roster, and who made a correction, on both hosts."""

import csv
import io
import json
import time
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from playwright.sync_api import expect

from learnstream.cli.operating import operate
from learnstream.engine.engine import Engine
from learnstream.formats.live import parse_json
from learnstream.hosts.opening import Cluster, open_host
from learnstream.journal.retention import Retention
from learnstream.web.tokens import Grant, sign
from tests.agents.helpers import serve, wipe
from tests.hosts.hosts import from_now
from tests.support.processes import run_cli
from tests.support.waiting import wait_until
from tests.web.gateways import (
    SECRET,
    Caller,
    answer,
    embedded,
    mastering,
    roster_of,
    serving,
    token,
)
from tests.web.samples import xapi_answer

GROUPS = "student_id,name,group"


def enrol(student, group, **fields):
    names = {"type": "enrol", "event_id": f"to-{group}", "student_id": student}
    return names | {"group": group} | fields


def void(event, **fields):
    names = {"event_id": f"void-{event['event_id']}", "student_id": event["student_id"]}
    return {"type": "void", "target": event["event_id"]} | names | fields


def resume(student, **fields):
    return {"type": "resume", "event_id": "r", "student_id": student, "skills": ["slope"]} | fields


def rows(caller, **query):
    found = caller.overview(**query).json()["rows"]
    return {row["student_id"]: (row["group"], row["started"]) for row in found}


def test_a_moved_child_who_answers_with_her_earlier_token_stays_moved(holder):
    server, ada = holder("server"), holder("player", "ada", ["7a"])
    old, new = holder("teacher", groups=["7a"]), holder("teacher", groups=["7b"])
    ada.publish(mastering("ada"))
    with old.decisions() as before, new.decisions() as after:
        assert before.take(1) == [("ada", "slope", "mastered")]
        assert next(after.events()) == ("current", None)
        assert server.statuses(enrol("ada", "7b")) == ["applied"]
        assert after.take(1) == [("ada", "slope", "mastered")]
        assert set(ada.statuses(mastering("ada", "area", group="7a"))) == {"applied"}
        assert after.take(1) == [("ada", "area", "mastered")]
        server.publish(mastering("bo", group="7a"))
        left = {"type": "departure", "course": server.course, "student_id": "ada"}
        assert [event for event in islice(before.events(), 2) if event[1]] == [("departure", left)]
        assert before.take(1) == [("bo", "slope", "mastered")]
    assert (rows(old), rows(new)) == ({"bo": ("7a", True)}, {"ada": ("7b", True)})
    assert {old.student("ada").status_code, old.trajectory("ada").status_code} == {403}

    last = answer("ada")
    ada.publish(last)
    new.publish(void(last))
    wait_until(lambda: server.student("ada").json()["generation"] > 1, "the derivation")
    ada.publish(answer("ada"))
    assert server.student("ada").json()["group"] == "7b"


def test_a_stream_that_was_away_is_told_who_has_left_and_not_who_came_back(api):
    def since(cursor, **audience):
        with api.decisions(cursor, once=True, **audience) as stream:
            told = [(name, data["student_id"]) for name, data in stream.events() if name and data]
            return told, stream.last_id

    api.publish([answer(name, group="7a") for name in ("ada", "bo", "cy")])
    _, cursor = since(None, group="7a")
    api.publish([enrol("bo", "7b"), enrol("bo", "7a"), enrol("ada", "7b"), enrol("ada", "7c")])
    assert wait_until(lambda: since(cursor, group="7a")[0]) == [("departure", "ada")]
    for audience in ({}, {"group": "7c"}, {"group": "8a"}, {"student_id": "ada"}):
        assert since(cursor, **audience)[0] == []


def test_an_answer_that_is_sent_again_under_another_group_is_a_duplicate(holder):
    student = parse_json(xapi_answer("ada"))[0].student_id
    sent, statements = answer(student, group="7a"), [xapi_answer("ada"), xapi_answer("ada")]
    holder("player", student, ["7a"]).publish([sent, *statements])
    for ada in (holder("player", student, ["7b"]), holder("player", student)):
        assert ada.statuses([sent, sent | {"correct": False}]) == ["duplicate", "rejected"]
        version = {"X-Experience-API-Version": "1.0.3"}
        assert ada.post("/xapi/statements", json=statements, headers=version).status_code == 200


def test_only_a_server_or_an_operator_enrols_or_takes_an_enrolment_back(holder):
    server, teacher = holder("server"), holder("teacher", groups=["7a", "7b"])
    server.publish([answer("ada"), first := enrol("ada", "7a"), enrol("cy", "7c")])
    assert holder("player", "ada", ["7a"]).try_to_publish(enrol("ada", "7a")).status_code == 403
    for body in (enrol("ada", "7b"), enrol("cy", "7a"), enrol("new", "7a"), void(first)):
        assert teacher.try_to_publish(body).status_code == 403

    move = enrol("ada", "8a")
    assert teacher.statuses(void(move)) == server.statuses(move) == ["applied"]
    wait_until(lambda: server.student("ada").json()["group"] == "8a", "the move")
    server.publish([void(move, event_id="undo"), void(first)])
    wait_until(lambda: "group" not in server.student("ada").json(), "the voids")
    assert rows(teacher) == {}


def test_a_child_who_has_not_started_is_listed_with_no_forecast(tmp_path, demo_engine, page):
    roster = roster_of(tmp_path, ["cy,Cy Young,7a", "di,Di,7b"], GROUPS)
    with embedded(tmp_path, demo_engine, roster=roster) as api:
        api.publish(answer("ada", group="7a"))
        alone = api.overview(group="7a").json()
        api.publish(enrol("bo", "7a"))
        view = api.overview(group="7a").json()
        assert (view["students"], view["working"], view["help"]) == (3, 1, alone["help"])
        assert view["mean_score"] == pytest.approx(view["rows"][0]["expected_score"], abs=1e-4)
        assert view["items"] == alone["items"]
        assert api.overview(group="7b").json()["mean_score"] is None
        book = api.get("/v1/class.csv", params={"group": "7a"}).content.decode("utf-8-sig")
        columns = ("student_id", "last_worked", "skills_begun", "expected_score")
        lines = [[line[name] for name in columns] for line in csv.DictReader(io.StringIO(book))]
        assert lines[1:] == [["bo", "", "0", ""], ["cy", "", "0", ""]]

        page.goto(f"{api.address}/#group=7a")
        expect(page.locator("#students td.worked", has_text="Not started")).to_have_count(2)
        page.get_by_role("link", name="Cy Young").click()
        expect(page.get_by_text("No answers yet")).to_be_visible()
        assert "Expected test score" not in page.locator("#screen").text_content()


def test_the_roster_places_only_those_whom_the_journal_has_not(place, course, tmp_path):
    listed = ["absent", "erased", "moved", "played-elsewhere", "ungrouped"]
    roster = roster_of(tmp_path, [f"{one},,7a" for one in listed], GROUPS, course=course)
    with (
        serving(open_host(place, Engine(learn=False)), roster=roster, token_secret=SECRET) as at,
        Caller(at, course, token("server", course)) as server,
        Caller(at, course, token("teacher", course, groups=["7a"])) as teacher,
        Caller(at, course, token("teacher", course, groups=["7b"])) as other,
    ):
        assert rows(teacher) == dict.fromkeys(listed, ("7a", False))
        assert rows(other) == {} and other.trajectory("absent").status_code == 403
        server.publish([enrol("moved", "7b"), answer("played-elsewhere", group="7b")])
        server.publish([answer("ungrouped"), answer("erased")])
        operate(place, lambda host: host.erase([(course, "erased")]))
        own = {"absent": ("7a", False), "ungrouped": ("7a", True)}
        wait_until(lambda: rows(teacher) == own, "the erasure")
        assert rows(other) == {"moved": ("7b", False), "played-elsewhere": ("7b", True)}
        assert rows(server) == own | rows(other)
        assert [teacher.trajectory(one).status_code for one in listed] == [200, 403, 403, 403, 200]
        groups = server.get("/v1/class/groups").json()["groups"]
        assert [(one["name"], one["students"]) for one in groups] == [("7a", 2), ("7b", 2)]
        assert other.try_to_publish(resume("ungrouped")).status_code == 403
        assert teacher.statuses(resume("ungrouped")) == ["applied"]


def test_a_running_gateway_reads_its_roster_again(tmp_path):
    roster = roster_of(tmp_path, ["ada,Ada,7a"], GROUPS)
    with embedded(tmp_path, roster=roster) as api:
        assert rows(api) == {"ada": ("7a", False)}
        (tmp_path / "roster.csv").write_text(
            f"course,school,{GROUPS}\ndefault,Elm,ada,Ada Li,7b\nart,,ada,Another Ada,7c\n"
        )
        wait_until(lambda: rows(api) == {"ada": ("Elm|7b", False)}, "the new roster")
        for course, name in [("default", "Ada Li"), ("art", "Another Ada")]:
            assert api.overview(course=course).json()["rows"][0]["name"] == name


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "roster.csv"),
        (b"", "empty"),
        (b"student_id,name\n", "no students"),
        (b"ada,Bea\n", "no column"),
        (b"student_id,group\nada,7a\nada,7b\n", "row 3: this student has another group"),
        (b"PK\x03\x04 half a workbook", "roster.csv"),
    ],
)
def test_a_bad_roster_keeps_the_last_good_one_and_says_why(tmp_path, caplog, content, cause):
    roster, path = roster_of(tmp_path, ["ada,Ada"]), tmp_path / "roster.csv"
    path.unlink() if content is None else path.write_bytes(content)
    for _ in range(3):
        roster.look()
    (warning,) = caplog.messages
    said = warning.replace(str(tmp_path), "")
    assert cause in said and "ada" not in said and "Bea" not in said

    for text in ("student_id,name\nada,Ada L", "student_id,name\nada,Ada Li\n"):
        path.write_text(text)
        roster.look()
        assert roster.names("default") == {"ada": "Ada"}
    roster.look()
    assert roster.names("default") == {"ada": "Ada Li"}


def test_who_made_a_correction_is_in_the_export_and_survives_a_move(place, course, tmp_path):
    def exported(site):
        async def lines(host):
            return [line async for part in host.export([(course, "ada")]) for line in part]

        found = operate(site, lines)
        made = {one["event_id"]: one for one in map(json.loads, found) if "made_by" in one}
        return found, {name: (one["made_by"], one["made_at"]) for name, one in made.items()}

    grant = Grant(role="teacher", course=course, holder="lee", groups=["7a"], expires=2e10)
    forged, began = {"made_by": "teacher kim", "made_at": "2020-01-01T00:00:00Z"}, datetime.now(UTC)
    with (
        serving(open_host(place, Engine(learn=False)), token_secret=SECRET) as at,
        Caller(at, course, sign(grant, SECRET)) as lee,
        Caller(at, course, token("server", course)) as server,
        Caller(at, course, token("player", course, "ada")) as ada,
    ):
        server.publish([played := answer("ada"), enrol("ada", "7a")])
        ada.publish([resume("ada", event_id="own", **forged), answer("ada")])
        sent = [resume("ada"), void(played, **forged)]
        assert lee.statuses(sent) == ["applied"] * 2
        assert lee.statuses(sent) == server.statuses(sent) == ["duplicate"] * 2
        assert lee.statuses(resume("ada", skills=["area"])) == ["rejected"]
    lines, made = exported(place)
    assert [by for by, _ in made.values()][1:] == ["player", "teacher lee", "teacher lee"]
    assert made["to-7a"][0].startswith("server token ")
    assert all(datetime.fromisoformat(when) >= began for _, when in made.values())

    (export := tmp_path / "export.jsonl").write_bytes(b"\n".join(lines))
    with embedded(tmp_path / "new", token_secret=SECRET) as api:
        env = {"LEARNSTREAM_TOKEN_SECRET": SECRET}
        run_cli("publish", export, "--gateway", api.address, env=env)
        with Caller(api.address, course, token("player", course, "ada", ["6a"])) as ada:
            ada.publish(answer("ada"))
            assert ada.student("ada").json()["group"] == "7a"
    assert exported(tmp_path / "new")[1] == made


ENROLLED = [answer("ada", group="7a"), enrol("ada", "7b"), enrol("bo", "7b")]
ENROLLED.append(answer("ada", group="7a"))


def assert_both_stay_enrolled(place):
    with serving(open_host(place, Engine(learn=False))) as address, Caller(address) as api:
        api.publish(answer("ada", group="7a"))
        assert rows(api, group="7b") == {"ada": ("7b", True), "bo": ("7b", False)}


def test_enrolments_outlast_a_folders_rebuild(tmp_path):
    with embedded(tmp_path, Engine(learn=False)) as api:
        api.publish(ENROLLED)
    run_cli("rebuild", "--data", tmp_path, "--no-learn")
    assert_both_stay_enrolled(tmp_path)


@pytest.mark.integration
def test_enrolments_outlast_a_clusters_rebuild_and_a_wiped_redis(stack):
    place, worker = Cluster(stack.kafka, stack.redis, wait_seconds=100), serve(stack, "--no-learn")
    with serving(open_host(place, Engine(learn=False))) as address, Caller(address) as api:
        api.publish(ENROLLED)
    stack.run("rebuild", "--no-learn")
    stack.settle()
    assert_both_stay_enrolled(place)
    worker.stop()
    wipe(stack)
    serve(stack, "--no-learn")
    stack.settle()
    assert_both_stay_enrolled(place)


def test_an_old_enrolment_is_rejected_and_one_dated_earlier_today_applies(api):
    now = datetime.now(UTC)
    api.publish(enrol("ada", "7a"))
    api.publish(enrol("ada", "7b", timestamp=(now - timedelta(hours=20)).isoformat()))
    old = enrol("ada", "6a", timestamp=(now - timedelta(days=120)).isoformat())
    (result,) = api.try_to_publish(old).json()["results"]
    assert result["status"] == "rejected" and "new id and no timestamp" in result["cause"]
    assert api.student("ada").json()["group"] == "7b"


def test_a_child_who_was_erased_as_idle_is_enrolled_as_the_refusal_says(place, course):
    with serving(open_host(place, Engine(learn=False))) as at, Caller(at, course) as api:
        api.publish(answer("ada", group="7a"))
        rule = Retention(time.time())
        assert operate(place, lambda host: host.erase([(course, "ada")], rule))
        wait_until(lambda: api.student("ada").status_code == 404, "the erasure")
        (result,) = api.try_to_publish(enrol("ada", "8b")).json()["results"]
        assert "present time as `timestamp`" in result["cause"]
        assert api.statuses(enrol("ada", "8b", timestamp=from_now())) == ["applied"]
        api.publish(answer("ada", group="7a", timestamp=from_now()))
        assert api.student("ada").json()["group"] == "8b"
