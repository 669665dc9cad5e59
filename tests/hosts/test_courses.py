"""Courses change on a folder and on a cluster while they serve."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import learnstream
from learnstream.engine.engine import Engine
from learnstream.hosts.opening import open_host
from learnstream.schemas.errors import InputError, StaleError
from learnstream.schemas.settings import EngineSettings
from learnstream.tutoring.editing import Flags, read_course
from tests.hosts.hosts import opened
from tests.support.courses import items
from tests.support.waiting import wait_until
from tests.web.gateways import SECRET, Caller, answer, serving, token


def bare(student, *names, correct=True):
    return [answer(student, correct, skills=[], item=name) for name in names]


def numbered(stem, skill, count=12):
    return {f"{stem}{number}": skill for number in range(count)}


def put(host, course, **table):
    outcome = host.set_courses({course: read_course({"items": items(**table)})})[course]
    host.settle()
    return outcome


def attempts(host, course, student):
    skills = host.state(course, student).skills
    return {name: skill.attempts for name, skill in skills.items() if skill.attempts}


def test_listing_and_retagging_reach_past_answers_and_nobody_else(host, course):
    table, unskilled = numbered("a", "add"), host.status()["answers_without_skills"]
    put(host, course, **table)
    own = answer("s1", skills=["own"], item="new")
    events = [*bare("s1", *table), own, *bare("s1", "new", "new", correct=False)]
    host.post([*events, *bare("s2", "a0")], course)
    host.settle()
    assert host.status()["answers_without_skills"] == unskilled + 2
    listener, bystander = host.listen(course), host.student((course, "s2"))

    assert put(host, course, **table, new="times").added == ["new"]
    assert attempts(host, course, "s1") == {"add": 12, "own": 1, "times": 2}
    assert host.status()["answers_without_skills"] == unskilled
    assert put(host, course, **table, new="share").retagged == ["new"]
    assert attempts(host, course, "s1") == {"add": 12, "own": 1, "share": 2}
    assert host.student((course, "s2")) == bystander
    assert host.post(events, course) == [None] * len(events)

    assert len(put(host, course, new="share").removed) == 12
    assert listener.stops() == {("s1", "add"): "mastered"} and len(listener.heard) == 1
    put(host, course, **numbered("a", "sums"))
    listener.take(2)
    assert listener.stops() == {("s1", "sums"): "mastered"}

    host.post(bare("s3", "unknown"), course)
    host.erase([(course, "s3")])
    host.settle()
    assert host.status()["answers_without_skills"] == unskilled


def test_an_answer_is_the_same_with_or_without_its_items_skills(host, course):
    put(host, course, q1="add")
    first, second = bare("s1", "q1", "q1")
    host.post([first, second | {"skills": ["add"]}], course)
    assert host.post([first | {"skills": ["add"]}, second], course) == [None, None]
    assert host.post([first | {"skills": ["times"]}], course)[0].kind == "conflict"


def test_no_change_is_lost_among_writers_that_give_the_etag(host, site, course):
    def add(names):
        with opened(site.settings) as own:
            for name in names:
                while True:
                    content = own.read_courses().of(course)
                    table = dict.fromkeys([*content.items, name], "add")
                    try:
                        own.set_courses(
                            {course: read_course({"items": items(**table)})}, content.etag
                        )
                        break
                    except StaleError:
                        continue

    shares = [[*numbered(stem, "", 4)] for stem in "abc"]
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(add, shares))
    wanted = {name for share in shares for name in share}
    wait_until(lambda: host.contents.of(course).items.keys() == wanted, "the host to follow")


def test_a_restart_with_the_same_flags_undoes_nothing(site, host, frozen_engine, course, tmp_path):
    place = tmp_path if "--data" in site.flags else site.settings

    def listed_after_a_start(**table):
        flags = Flags({course: read_course({"items": items(**table)})})
        with opened(place, frozen_engine, flags) as started:
            return [*started.contents.of(course).items]

    assert listed_after_a_start(q1="add") == ["q1"]
    with opened(place) as operator:
        put(operator, course, q2="add")
    assert listed_after_a_start(q1="add") == ["q2"]
    assert listed_after_a_start(q3="add") == ["q3"]


def test_the_commands_show_and_set_a_course(cli, host, course, tmp_path, monkeypatch):
    table, order, other = tmp_path / "items.csv", tmp_path / "order.csv", f"{course}-2"
    table.write_text(f"course,item,skills\n{course},q1,a\n{course},q2,b\n{other},q1,c\n")
    order.write_text("skill,requires\nb,a\n")
    host.post(bare("s1", "q1"), course)

    def shown(name):
        return json.loads(cli("course", "show", "--course", name).out)

    with pytest.raises(InputError, match="which no item has"):
        cli("course", "set", "--item-skills", table, "--prerequisites", order)
    assert (
        "items added: 'q1', 'q2'" in cli("course", "set", "--item-skills", table, "--dry-run").out
    )
    assert shown(course)["items"] == []
    cli("course", "set", "--item-skills", table)
    monkeypatch.setenv("LEARNSTREAM_ITEM_SKILLS", str(order))
    cli("course", "set", "--course", course, "--prerequisites", order, "--placement")
    assert attempts(host, course, "s1") == {"a": 1}
    assert shown(course)["prerequisites"] == [{"skill": "b", "requires": "a"}]
    assert shown(course)["placement"] and not shown(other)["placement"]
    assert [one["skills"] for one in shown(other)["items"]] == [["c"]]

    cli("amend", "rename", "a", "z", "--course", course)
    assert attempts(host, course, "s1") == {"z": 1}


def test_an_export_carries_the_course_to_another_host_and_to_replay(
    run, cli, host, course, frozen_engine, tmp_path
):
    put(host, course, **(table := numbered("a", "add")))
    host.post(bare("s1", *table), course)
    put(host, course, a0="add")
    export = tmp_path / "export.jsonl"
    lines = cli("export").out.splitlines(keepends=True)
    export.write_text("".join(one for one in lines if json.loads(one).get("course") == course))
    replayed = map(json.loads, run("replay", export).out.splitlines())
    stops = [one for one in replayed if one["type"] == "decision" and one["course"] == course]
    assert [(one["skill"], one["reason"]) for one in stops] == [("add", "mastered")]

    with serving(open_host(tmp_path / "new", frozen_engine)) as address:
        run("publish", export, "--gateway", address)
        new = learnstream.connect(address, course=course)
        assert [one.item for one in new.course().items] == ["a0"]
        assert new.state("s1").skills["add"].reason == "mastered"
    with opened(tmp_path / "new") as moved:
        put(moved, course, a0="times")
        assert attempts(moved, course, "s1") == {"add": 11, "times": 1}


def test_the_routes_take_a_servers_token_and_an_etag(site, host, frozen_engine, course, tmp_path):
    place = tmp_path if "--data" in site.flags else site.settings
    path, document = f"/v1/courses/{course}", {"items": items(q1="add", q2="add")}
    with serving(open_host(place, frozen_engine), token_secret=SECRET) as address:
        refused = token("player", course, "s1"), token("teacher", course, groups=("7a",))
        for held in (*refused, token("server", "another")):
            with Caller(address, course, held) as api:
                assert api.get(path).status_code == api.put(path, json={}).status_code == 403
        with Caller(address, course, held := token("server", course)) as api:
            empty = api.get(path)
            assert empty.json() == {
                "items": [],
                "prerequisites": [],
                "tests": [],
                "placement": False,
            }
            was = {"If-Match": empty.headers["ETag"]}
            tried = api.put(path, json=document, params={"dry_run": True})
            assert api.get(path).headers["ETag"] == empty.headers["ETag"]
            done = api.put(path, json=document, headers=was)
            assert done.json() == tried.json() and done.json()["added"] == ["q1", "q2"]
            assert api.get(path).headers["ETag"] == done.headers["ETag"] == done.json()["etag"]
            assert api.put(path, json={"placement": True}, headers=was).status_code == 412
            assert api.put(path, json={"items": [{}]}).status_code == 422
            assert api.put(path, json=api.get(path).json()).json()["changed"] == []

            asked = api.next("s1").json()["item"]
            for one in document["items"]:
                one["retired"] = one["item"] == asked
            engine = learnstream.connect(address, token=held)
            with pytest.raises(InputError, match="has changed"):
                engine.set_course(document, if_match=empty.headers["ETag"])
            assert engine.set_course(document, if_match=done.json()["etag"]).retired == [asked]
            candidates = [{"item": "q1"}, {"item": "q2"}]
            offered = engine.next("s1").item, engine.next("s1", candidates=candidates).item
            assert {asked, *offered} == {"q1", "q2"} and asked not in offered
            assert [*engine.apply(bare("s1", asked))[0].skills] == ["add"]


def test_a_rebuild_keeps_the_course_and_its_answers(host, frozen_engine, course):
    host.post(bare("s1", "q1", "q2"), course)
    put(host, course, q1="add")
    unskilled = host.status()["answers_without_skills"]
    host.switch_to(frozen_engine)
    host.settle()
    assert attempts(host, course, "s1") == {"add": 1}
    assert host.status()["answers_without_skills"] == unskilled
    put(host, course, q1="times", q2="times")
    assert attempts(host, course, "s1") == {"times": 2}


def test_logs_take_the_skills_of_their_own_course(run, tmp_path):
    table, log = tmp_path / "items.csv", tmp_path / "log.csv"
    table.write_text("course,item,skills\nmaths,q1,add\nscience,q1,cells\ndefault,q1,other\n")

    def converted(*flags):
        return [*map(json.loads, run("convert", log, *flags).out.splitlines())]

    log.write_text("course,student_id,item,correct\nmaths,s1,q1,1\nscience,s1,q1,1\nart,s1,q1,1\n")
    tagged = converted("--item-skills", table)
    assert [one.pop("skills", None) for one in tagged] == [["add"], ["cells"], None]
    assert tagged == converted()
    log.write_text("student_id,item,correct\ns1,q1,1\n")
    assert converted("--item-skills", table, "--course", "maths")[0]["skills"] == ["add"]
    assert "none is for 'art'" in run("convert", log, "--item-skills", table, "--course", "art").err


def test_course_set_makes_a_folder_and_leaves_out_no_row_in_silence(run, tmp_path, monkeypatch):
    table, folder = tmp_path / "items.csv", tmp_path / "new"
    table.write_text("course,item,skills\nmaths,q1,add\nscience,z1,cells\n,w1,warmup\n")
    command = "course", "set", "--data", folder, "--item-skills", table
    assert "'science' are left out" in run(*command, "--course", "maths", "--dry-run").err
    assert not folder.exists()
    monkeypatch.setenv("LEARNSTREAM_COURSE", "maths")
    run(*command)
    with opened(folder, Engine()) as host:
        listed = [[*host.contents.of(name).items] for name in ("maths", "science", "art")]
    assert listed == [["w1", "q1"], ["w1", "z1"], ["w1"]]


def test_a_folder_keeps_its_policies_until_they_are_given_otherwise(run, tmp_path, monkeypatch):
    given = Engine.from_settings(EngineSettings(policy=["streak", "science=mastery"]))
    for engine in (given, Engine()):
        with opened(tmp_path, engine) as host:
            assert host.engine.describe() == given.describe()
    monkeypatch.setenv("LEARNSTREAM_MODEL", "starter")
    monkeypatch.setenv("LEARNSTREAM_PREDICTOR", "best")
    monkeypatch.setenv("LEARNSTREAM_STREAK", "4")
    run("rebuild", "--data", tmp_path, "--policy", "art=similarity")
    with opened(tmp_path) as host:
        active = host.active()
    assert active["policy"] == given.describe()["policy"]
    policies = {course: own["policy"] for course, own in active["policies"].items()}
    assert policies == {"science": "mastery", "art": "similarity"}
