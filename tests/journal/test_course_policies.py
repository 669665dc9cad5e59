"""Each course has its own policy, and changing one leaves the other courses as they were."""

import json
from dataclasses import replace

import pytest
from pydantic import ValidationError

import learnstream
from learnstream.cli.app import app
from learnstream.engine.description import changed_courses, name_policies, options_digest
from learnstream.engine.engine import Engine
from learnstream.hosts.opening import Cluster, open_host
from learnstream.journal.lives import lives_of
from learnstream.journal.rebuild import describe
from learnstream.models.bundle import starter_bundle
from learnstream.schemas.errors import InputError
from learnstream.schemas.settings import EngineSettings
from tests.agents.helpers import serve, wipe
from tests.engine.helpers import bkt_bundle
from tests.hosts.hosts import dated, opened
from tests.support.processes import run_cli
from tests.web.gateways import serving

ART = replace(bkt_bundle(0.2, 0.1, 0.2, 0.1), course="art")
COURSES = ("maths", "art")
LUCKY = "0" * 8 + "1"
"""A streak of one calls this mastered, and a rebuild under other options takes that back."""


def engine(*bundles, **settings):
    return Engine(bundles, policy=EngineSettings(**settings))


@pytest.mark.parametrize(
    ("flags", "env"),
    [
        (("--policy", "a=b=streak", "--streak", "a=b=2", "--attempt-limit", 3), {}),
        ((), {"POLICY": "a=b=streak", "STREAK": "9 a=b=2", "ATTEMPT_LIMIT": "3"}),
    ],
)
def test_replay_decides_each_course_under_its_own_policy(tmp_path, flags, env):
    log = tmp_path / "log.jsonl"
    events = [one | {"course": course} for course in ("a=b", "maths") for one in dated("110")]
    log.write_text("\n".join(map(json.dumps, events)))
    env = {f"LEARNSTREAM_{name}": value for name, value in env.items()}
    outputs = map(json.loads, run_cli("replay", log, *flags, env=env).stdout.splitlines())
    stops = [one for one in outputs if one["type"] == "decision" and one["reason"]]
    assert {(one["course"], one["policy"], one["reason"], one["attempts"]) for one in stops} == {
        ("a=b", "streak", "mastered", 2),
        ("maths", "calibrated", "limit", 3),
    }


@pytest.mark.parametrize(("course", "reason"), [("art", "mastered"), ("maths", None)])
def test_live_takes_a_dictionary_of_courses(course, reason):
    live = learnstream.live(course=course, policy={"art": "streak"}, streak=1)
    (outputs,) = [live.apply(one) for one in dated("1")]
    assert outputs[0].skills["slope"].reason == reason


def test_a_courses_settings_are_checked():
    with pytest.raises(ValidationError, match="course 'art': streak: Input should be greater"):
        EngineSettings(streak="art=0")
    with pytest.raises(ValidationError, match="COURSE=VALUE"):
        EngineSettings(policy="=streak")
    with pytest.raises(InputError, match="no policy 'strek'"):
        engine(policy="art=strek")
    with pytest.raises(InputError, match="no bundle serves course 'atr'"):
        engine(ART, policy="atr=streak")


def test_a_description_holds_the_policies_that_differ():
    own = engine(ART, starter_bundle(), policy=["art=streak", "music=mastery"], streak="art=5")
    stored = describe(own)
    assert Engine.from_description(stored, [ART]).describe() == stored
    assert name_policies(stored) == (
        "calibrated; for 'art', streak --streak 5; for 'music', mastery --mastery-threshold 0.95"
    )
    assert engine(policy="art=calibrated", mastery_threshold="art=0.5").describe() == describe(
        Engine()
    )
    assert engine(policy="art=streak").differences(describe(Engine())) == [
        "--policy for 'art' is calibrated, not streak"
    ]


@pytest.mark.parametrize(
    ("before", "after", "changed"),
    [
        (engine(), engine(policy="art=streak"), {"art"}),
        (engine(policy="art=streak"), engine(policy="streak"), {"maths"}),
        (engine(), engine(ART, starter_bundle()), {"art"}),
        (engine(), engine(attempt_limit=9), {"art", "maths"}),
    ],
)
def test_only_the_courses_that_are_served_otherwise_count_as_changed(before, after, changed):
    old, new = describe(before), describe(after)
    assert {*filter(changed_courses(old, new).includes, COURSES)} == changed
    assert {
        one for one in COURSES if options_digest(old, one) != options_digest(new, one)
    } == changed


def teach(host):
    for course in COURSES:
        host.post(dated(LUCKY, "lucky"), course)
    assert reasons(host) == {"maths": "mastered", "art": "mastered"}


def reasons(host):
    host.settle()
    return {course: host.state(course, "lucky").skills["slope"].reason for course in COURSES}


def maths(host):
    return lives_of(host.state("maths", "lucky")), host.learnt().tables("maths")


@pytest.mark.parametrize("kind", ["folder", "cluster"])
def test_a_rebuild_for_one_courses_policy_leaves_the_others_lives(install, tmp_path, kind):
    where, stack = tmp_path, None
    if kind == "cluster":
        serve(stack := install(), "--policy", "streak", "--streak", 1)
        where = Cluster(stack.kafka, stack.redis, wait_seconds=100)
    with opened(where, engine(policy="streak", streak=1)) as host:
        teach(host)
        lives, tables = maths(host)
        with opened(where) as operator:
            rebuilt = operator.switch_to(engine(policy="streak", streak=[1, "art=5"]))
        assert reasons(host) == {"maths": "mastered", "art": None}
        assert maths(host)[0] == lives and host.learnt().answers("maths") == len(LUCKY)
        if stack:
            wipe(stack)
            assert reasons(host) == {"maths": "mastered", "art": None}
        else:
            assert rebuilt.changed_decisions == 1 and maths(host)[1] == tables


@pytest.mark.parametrize("kind", ["folder", "cluster"])
def test_a_rebuild_that_only_names_courses_keeps_the_bundles_and_other_policies(
    install, tmp_path, kind
):
    where, env = tmp_path, {"LEARNSTREAM_DATA": str(tmp_path)}
    if kind == "cluster":
        serve(stack := install())
        where, env = Cluster(stack.kafka, stack.redis), stack.env
    bundles, policies = (ART, starter_bundle()), ["mastery", "art=streak", "maths=similarity"]
    with opened(where, Engine()) as host:
        host.switch_to(engine(*bundles, policy=policies))
        said = run_cli("rebuild", "--streak", "art=5", "--policy", "music=streak", env=env).stderr
        assert "for 'art', streak --streak 5" in said
        assert host.active() == describe(
            engine(*bundles, policy=[*policies, "music=streak"], streak="art=5")
        )
        run_cli("rebuild", "--policy", "calibrated", "--policy", "art=streak", env=env)
        assert host.active() == describe(engine(policy="art=streak"))


def test_a_move_to_a_host_where_one_policy_differs_leaves_the_other_course_whole(tmp_path):
    export, other = tmp_path / "export.jsonl", engine(policy="streak", streak=[1, "art=5"])
    with opened(tmp_path / "old", engine(policy="streak", streak=1)) as host:
        teach(host)
        host.post(dated("1101", "gone"), "maths")
        host.erase([("maths", "gone")])  # Only the parameters remember these answers.
        before = maths(host)
        export.write_text("\n".join(map(json.dumps, host.exported())))
    with serving(open_host(tmp_path / "new", other)) as address:
        app(["publish", str(export), "--gateway", address], standalone_mode=False)
    with opened(tmp_path / "new", other) as host:
        assert reasons(host) == {"maths": "mastered", "art": None}
        assert maths(host) == before
