"""What release 0.2.0 stored is upgraded whole at the first start. Never remake the fixtures.

That release wrote them, with learning on, and the `-answers` files hold what it said of them. Ten
simulated students play two courses: `science` on the bundle, and `default` on the starter.

1. All play. dee uploads earlier answers, one of eve's is voided and one of fay's regraded, and lee
   is erased. A rebuild then lowers `--attempt-limit`.
2. They play on. gus moves to 7a, cal's skill is renamed, eve has another void, and fay is resumed.
   kim is erased, and lee comes back.
3. hal uploads earlier answers twice, and serving ends before the second derivation.

The bundle was trained on another simulated class and its post-test, served to a third, and saved
by `parameters --learnt`. The export is the folder's. `further` has new answers, a repeat, a
conflict, an erased student's answer, a regrade and a late answer.
"""

import json
import sqlite3
from contextlib import closing
from functools import partial
from statistics import fmean

import pytest

import learnstream
from tests.agents.helpers import view, wipe
from tests.released.serving import (
    AT,
    BUNDLE,
    FIXTURES,
    ITEMS,
    MODELS,
    OPTIONS,
    WORKER,
    decisions,
    exported,
    gateway,
    install_cluster,
    install_folder,
    play,
    recorded,
    students,
    unpacked,
    wait_until_settled,
)
from tests.support.comparing import alike, identity, json_lines
from tests.support.processes import run_cli
from tests.support.waiting import wait_until


def on_folder(folder):
    return partial(run_cli, env={"LEARNSTREAM_DATA": str(folder)})


def statuses(found):
    return {name: one["status"] for name, one in found.items() if one["status"] != 404}


def skills(found):
    own = statuses(found).items()
    return {(name, skill): now for name, one in own for skill, now in one["skills"].items()}


def facts(found):
    """What no model decides."""
    return {
        name: (
            one["group"],
            one["seq"],
            {skill: own["attempts"] for skill, own in one["skills"].items()},
        )
        for name, one in statuses(found).items()
    }


def assert_near(chances, recorded_chances, mean_gap):
    """The online model has changed since, and a rebuild learns afresh."""
    gaps = [abs(new - old) for new, old in zip(chances, recorded_chances, strict=True)]
    assert fmean(gaps) < mean_gap


def played_afresh(export, learn):
    """Each skill's chance under today's models, in memory, from the exported events alone."""
    tables = {"item_skills": FIXTURES / "items.csv", "attempt_limit": 14, "learn": learn}
    engines = {course: learnstream.live(model, **tables) for course, model in MODELS.items()}
    chances = {}
    events = [{"course": "default"} | line for line in export if line["type"] != "mark"]
    for course, engine in engines.items():
        engine.apply(event for event in events if event["course"] == course)
    for course, student in {(event["course"], event["student_id"]) for event in events}:
        status = engines[course].state(student, course=course, **AT)
        chances |= {(f"{course} {student}", k): one.p_correct for k, one in status.skills.items()}
    return chances


def assert_has_the_students(found, expected, run, learn=True):
    """BKT has not changed, so it gives what it did. Forgetting has, so the chances are today's."""
    now, were = skills(found), skills(expected)
    assert facts(found) == facts(expected)
    assert alike(*({pair: own[pair]["p_mastery"] for pair in were} for own in (now, were)))
    afresh = played_afresh(json_lines(run("export").stdout), learn)
    # A rebuild applies the journal under what it has learnt from all of it.
    mean_gap = 0.05 if learn else 0.001
    assert_near(
        [now[pair]["p_correct"] for pair in were], [afresh[pair] for pair in were], mean_gap
    )


def masteries(expected):
    were = skills(expected["before"]["students"])
    # That release would have found this one in the derivation that was due, and told nobody yet.
    untold = ("default hal", "microbes")
    return {pair for pair, one in were.items() if one["reason"] == "mastered"} - {untold}


def assert_upgraded(expected, client, run):
    wait_until_settled(run)
    found, before = students(client), expected["before"]
    assert_has_the_students(found, before["students"], run)
    now, generations = (
        skills(found),
        {name: one["generation"] for name, one in statuses(found).items()},
    )
    mastered = masteries(expected)
    assert len(mastered) > 5 and {now[pair]["reason"] for pair in mastered} == {"mastered"}
    assert all(
        generations[name] > one["generation"] for name, one in statuses(before["students"]).items()
    )

    def stops_told():
        told = decisions(client)
        stops = {
            (f"{one['course']} {one['student_id']}", one["skill"]): one["reason"]
            for one in told.values()
            if one["stop"]
        }
        return stops == {pair: one["reason"] for pair, one in now.items() if one["stop"]}

    wait_until(stops_told, "the changed decisions")
    return found


def assert_only_changes_were_announced(earlier, log):
    reasons = {identity(one)[0]: one["reason"] for one in earlier}
    assert log[: len(earlier)] == earlier and log[len(earlier) :]
    for one in log[len(earlier) :]:
        assert one["reason"] != reasons.get(identity(one)[0])
        reasons[identity(one)[0]] = one["reason"]


def folders_log(folder):
    with closing(sqlite3.connect(folder / "learnstream.sqlite")) as db:
        rows = db.execute("SELECT record FROM decisions WHERE kind = 'decision' ORDER BY position")
        return [json.loads(record) for (record,) in rows]


def clusters_log(stack):
    records = sorted(
        stack.read(stack.topics.decisions), key=lambda one: (one.timestamp, one.partition)
    )
    return [json.loads(one.value) for one in records if one.value]


def assert_plays_on(expected, client, run):
    assert play(client, recorded("further")) == [one["status"] for one in expected["results"]]
    assert_has_the_students(students(client), expected["after"]["students"], run)


def without_generations(export):
    return {
        name: [{field: line[field] for field in line.keys() - {"generation"}} for line in lines]
        for name, lines in export.items()
        if lines[0]["type"] != "mark" or lines[0]["erased_at"]
    }


def in_any_order(export):
    """That release's gateway sorted what it was sent."""
    own = without_generations(export).items()
    return {name: {line.get("event_id"): line for line in lines} for name, lines in own}


def test_a_folder_is_upgraded_by_the_same_options_alone(tmp_path):
    folder, expected = install_folder(tmp_path / "data"), recorded("folder-answers")
    run = on_folder(folder)
    assert exported(run) == expected["export"]
    first = json.loads(run("course", "show").stdout)["items"][0]
    assert (first["item"], first["skills"], first["choices"]) == (
        "water cycle 1",
        ["water cycle"],
        4,
    )
    earlier = folders_log(folder)
    refused = run("serve", "--port", 0, *OPTIONS, "--attempt-limit", 15, exits=1)
    assert "--attempt-limit is 14, not 15" in refused.stderr
    with gateway(tmp_path, "--data", folder, *OPTIONS) as client:
        upgraded = assert_upgraded(expected, client, run)
        assert_only_changes_were_announced(earlier, folders_log(folder))
        assert without_generations(exported(run)) == without_generations(expected["export"])
    with gateway(tmp_path, "--data", folder, *ITEMS) as client:
        assert students(client) == upgraded
        assert_plays_on(expected, client, run)
    with closing(sqlite3.connect(folder / "learnstream.sqlite")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (3,)  # That release refuses it.


@pytest.mark.parametrize("redis_is", ["kept", "wiped"])
def test_a_cluster_is_upgraded_by_its_first_worker_and_restored_the_same(stack, redis_is):
    expected = recorded("cluster-answers")
    install_cluster(stack)
    assert exported(stack.run) == expected["export"]
    earlier = clusters_log(stack)
    if redis_is == "wiped":
        wipe(stack)
    stack.wait_until_ready(stack.start_worker(*WORKER))
    # The upgrade puts the bundle into the journal, so the gateway needs no --model.
    with gateway(stack.directory, *ITEMS, "--wait-seconds", 60, env=stack.env) as client:
        upgraded = assert_upgraded(expected, client, stack.run)
        assert without_generations(exported(stack.run)) == without_generations(expected["export"])
        wipe(stack)
        wait_until_settled(stack.run)
        assert alike(students(client), upgraded)
        assert not stack.read(stack.topics.predictions)
        assert_only_changes_were_announced(earlier, clusters_log(stack))
        assert_plays_on(expected, client, stack.run)


def test_masteries_outlast_an_upgrade_that_finds_no_redis_and_no_offsets(stack):
    """As when a stack was down for a week, and its Redis no longer reads the append-only file."""
    install_cluster(stack, with_offsets=False)
    wipe(stack)
    stack.wait_until_ready(stack.start_worker(*WORKER))
    wait_until_settled(stack.run)
    now = {
        (f"{course} {student}", name): skill.reason
        for (course, student), state in view(stack).everyone().items()
        for name, skill in state.skills.items()
    }
    assert {now[pair] for pair in masteries(recorded("cluster-answers"))} == {"mastered"}


@pytest.mark.parametrize("option", recorded("bundle-answers"))
def test_a_bundle_with_learnt_values_and_topics_predicts_as_it_did(option, tmp_path):
    log = tmp_path / "play.jsonl"
    log.write_bytes(unpacked("play.jsonl"))
    outputs = json_lines(run_cli("replay", log, "--model", BUNDLE, option).stdout)
    now, were = (
        [one["response"]["predicted"] for one in own if one.get("response")]
        for own in (outputs, recorded("bundle-answers")[option])
    )
    assert_near(now, were, 0.015)
    assert option != "--predictor=bkt" or now == pytest.approx(were, abs=3e-6)


def test_an_export_with_marks_moves_to_a_new_host(tmp_path):
    export, expected = tmp_path / "export.jsonl", recorded("export-answers")
    export.write_bytes(unpacked("export.jsonl"))
    run = on_folder(tmp_path / "data")
    with gateway(tmp_path, "--data", tmp_path / "data", *OPTIONS, "--no-learn") as client:
        run_cli("publish", export, "--gateway", client.base_url)
        wait_until_settled(run)
        assert_has_the_students(students(client), expected["students"], run, learn=False)
        found = exported(run)
    # How many derivations a backlog takes depends on the clock.
    assert in_any_order(found) == in_any_order(expected["export"])
    marks = [line for line in json_lines(export.read_text()) if line["type"] == "mark"]
    assert marks
    for mark in marks:
        assert found[mark["student"]][0]["generation"] >= mark["generation"]
