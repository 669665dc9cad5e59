"""What release 0.2.0 stored opens whole, and goes on as it did there. Never remake the fixtures.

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

from functools import partial

import pytest
import redis

from tests.released.serving import (
    BUNDLE,
    OPTIONS,
    WORKER,
    assert_same,
    decisions,
    exported,
    gateway,
    install_cluster,
    install_folder,
    learnt,
    play,
    recorded,
    students,
    unpacked,
    wait_until_settled,
)
from tests.support.comparing import alike, json_lines
from tests.support.processes import run_cli
from tests.support.waiting import wait_until


def on_folder(folder):
    return partial(run_cli, env={"LEARNSTREAM_DATA": str(folder)})


def assert_holds(expected, client, run):
    wait_until_settled(run)
    assert_same(students(client), expected["students"])
    assert_same(decisions(client), expected["decisions"])
    if "learnt" in expected:
        assert_same(learnt(run), expected["learnt"])


def test_a_folder_opens_whole_and_goes_on_predicting_and_learning_as_it_did(tmp_path):
    folder, expected = install_folder(tmp_path / "data"), recorded("folder-answers")
    run = on_folder(folder)
    assert exported(run) == expected["export"]
    with gateway(tmp_path, "--data", folder, *OPTIONS) as client:
        assert_holds(expected["before"], client, run)
        assert_same(play(client, recorded("further")), expected["results"])
        assert_holds(expected["after"], client, run)


@pytest.mark.parametrize("redis_is", ["kept", "wiped"])
def test_a_cluster_opens_whole_and_goes_on_predicting_and_learning_as_it_did(stack, redis_is):
    expected = recorded("cluster-answers")
    install_cluster(stack)
    assert exported(stack.run) == expected["export"]
    if redis_is == "wiped":
        with redis.Redis.from_url(stack.redis.redis) as server:
            server.delete(*server.scan_iter(f"{{{stack.prefix}:*", count=10_000))

    # When a learner's records come depends on the clock, so it rests while the class plays.
    worker = stack.start_worker(*WORKER, "--no-learn")
    stack.wait_until_ready(worker)
    with gateway(stack.directory, *OPTIONS, "--wait-seconds", 60, env=stack.env) as client:
        assert_holds(expected["before"], client, stack.run)
        assert not stack.read(stack.topics.predictions)
        assert_same(play(client, recorded("further")), expected["results"])
        assert_holds(expected["after"], client, stack.run)

        worker.stop()
        stack.wait_until_ready(stack.start_worker(*WORKER))
        play(client, [expected["lesson"]])
    before = expected["before"]["learnt"]
    wait_until(lambda: not alike(learnt(stack.run), before, 1e-5), "the learner's record")
    assert_same(learnt(stack.run), expected["learnt"])


@pytest.mark.parametrize("option", recorded("bundle-answers"))
def test_a_bundle_with_learnt_values_and_topics_gives_the_same_outputs(option, tmp_path):
    log = tmp_path / "play.jsonl"
    log.write_bytes(unpacked("play.jsonl"))
    outputs = json_lines(run_cli("replay", log, "--model", BUNDLE, option).stdout)
    assert_same(outputs, recorded("bundle-answers")[option])


def test_an_export_with_marks_moves_to_a_new_host(tmp_path):
    export, expected = tmp_path / "export.jsonl", recorded("export-answers")
    export.write_bytes(unpacked("export.jsonl"))
    run = on_folder(tmp_path / "data")
    with gateway(tmp_path, "--data", tmp_path / "data", *OPTIONS, "--no-learn") as client:
        run_cli("publish", export, "--gateway", client.base_url)
        wait_until_settled(run)
        found = {"students": students(client), "export": exported(run)}
    # How many derivations a backlog takes depends on the clock.
    assert_same(without_generations(found), without_generations(expected))
    marks = [line for line in json_lines(export.read_text()) if line["type"] == "mark"]
    assert marks
    for mark in marks:
        assert found["export"][mark["student"]][0]["generation"] >= mark["generation"]


def without_generations(value):
    if isinstance(value, dict):
        return {name: without_generations(value[name]) for name in value.keys() - {"generation"}}
    return list(map(without_generations, value)) if isinstance(value, list) else value
