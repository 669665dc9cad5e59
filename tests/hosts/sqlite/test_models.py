"""Which models a data folder serves, what they learn, and rebuilds."""

import pytest

from learnstream.engine.engine import Engine
from learnstream.engine.state import StudentState
from learnstream.hosts.announcing import Audience
from learnstream.hosts.memory import MemoryHost
from learnstream.hosts.pace import Pace
from learnstream.hosts.sqlite import models
from learnstream.journal.processor import Processor
from learnstream.models.bundle_files import load_bundle
from learnstream.schemas.errors import InputError
from learnstream.schemas.events import make_event
from learnstream.schemas.settings import EngineSettings, PolicySettings
from learnstream.tutoring.contents import Contents, CourseItem
from learnstream.web.demo import BUNDLE
from tests.hosts.hosts import MASTERY, correction, dated, opened
from tests.hosts.sqlite.folders import STRICT, assert_states_equal_a_replay, rebuild, status
from tests.support.comparing import alike
from tests.support.courses import flags_with
from tests.support.events import struct
from tests.web.gateways import answer, answers, embedded


def test_once_there_are_students_only_a_rebuild_changes_the_models(folder, demo_engine, caplog):
    def served_by(given):
        caplog.clear()
        with opened(folder, given) as host:
            return host.engine.describe(), "Only `learnstream rebuild`" in caplog.text

    for given in (Engine(policy=STRICT), demo_engine):
        assert served_by(given) == (given.describe(), False)
    with embedded(folder) as api:
        api.publish(answer())
    assert served_by(Engine(policy=STRICT)) == (demo_engine.describe(), True)
    rebuild(folder, demo_engine)
    assert served_by(Engine()) == (demo_engine.describe(), False)
    assert served_by(Engine(policy=STRICT)) == (demo_engine.describe(), True)
    assert_states_equal_a_replay(folder, demo_engine)


def test_a_running_server_follows_a_rebuild_and_announces_only_what_changed(folder):
    hasty = Engine(policy=PolicySettings(attempt_limit=2))
    with embedded(folder) as api, api.decisions() as stream:
        api.publish(answers("1", "same") + answers("01", "changed"))
        for generation, engine, reason in [(2, hasty, "limit"), (3, Engine(), None)]:
            assert rebuild(folder, engine)[:2] == (2, 1)
            assert api.student("same").json()["generation"] == generation
            assert stream.take(1) == [("changed", "slope", reason)]
            assert_states_equal_a_replay(folder, engine)


def test_what_is_served_or_erased_during_a_rebuild_is_not_lost(folder, demo_engine, monkeypatch):
    step, events = Processor.step, dated("1100", "late")
    with opened(folder, Engine()) as host:
        host.post(answers("11", "plays") + events[2:] + answers("1", "gone"))

        def step_while_serving(*arguments, **named):
            monkeypatch.undo()
            host.erase([("default", "gone")])
            host.post([answer("plays"), *events[:2], answer("new")])
            return step(*arguments, **named)

        monkeypatch.setattr(Processor, "step", step_while_serving)
        assert rebuild(folder, demo_engine).students == 3
        states = {one.student_id: one.state for one in host.read(Audience("default"))}
        assert {name: (one.seq, one.generation) for name, one in states.items()} == {
            "plays": (3, 2),
            "late": (4, 3),
            "new": (1, 2),
        }
        assert host.post([answer("new")])[0][0].model == demo_engine.course("default").id


def test_a_rebuild_takes_heavy_events_a_few_at_a_time(folder, monkeypatch):
    engine, sizes = Engine(), []
    with opened(folder, engine) as host:
        host.post(answers("1" * 600, skills=[f"skill-{number}" for number in range(64)]))
    step = Processor.step
    monkeypatch.setattr(
        Processor,
        "step",
        lambda *given, **named: sizes.append(len(given[1])) or step(*given, **named),
    )
    rebuild(folder, engine)
    assert sum(sizes) == 600 and max(sizes) < 300


def test_a_rebuild_repeats_only_a_students_last_derivation(folder, monkeypatch):
    monkeypatch.setattr(Pace, "is_due", lambda *_: True)
    engine, derived, run = Engine(learn=False), [], Processor.run
    with opened(folder, engine) as host:
        host.post(events := dated("0" * 5 + MASTERY))
        for event in events[:5]:
            host.post([correction("void", event)])
        before = host.state("default", "s1")
    monkeypatch.setattr(Processor, "run", lambda *given: derived.extend(given[1]) or run(*given))
    rebuild(folder, engine)
    with opened(folder, engine) as host:
        after = host.state("default", "s1")
    assert (len(derived), before.generation, after.generation) == (1, 6, 7)
    assert after.skills == before.skills


def test_what_is_learnt_outlasts_restarts_and_a_rebuild_learns_it_again(folder, monkeypatch):
    monkeypatch.setattr(models, "_RECORDS_BETWEEN_SNAPSHOTS", 7)
    items = {"hard": CourseItem(("slope",), 0.9, None)}
    events = [answer(f"s{n % 9}", n % 3 > 0, item=["hard", "q1", "q2"][n % 3]) for n in range(130)]
    for start in range(0, 130, 43):
        with opened(folder, Engine(), flags_with(items)) as host:
            for event in events[start : start + 43]:
                host.post([event])
            served = host.learnt().tables("default")
    replay = MemoryHost(Engine(), Contents.listing(items))
    list(replay.run(map(struct, map(make_event, events))))
    assert replay.learnt.answers("default") > 0
    assert alike(served, replay.learnt.tables("default"), 1e-9)

    assert rebuild(folder, Engine()).changed_decisions == 0
    with opened(folder, Engine(), flags_with(items)) as host:
        assert alike(host.learnt().tables("default"), served, 1e-9)


def test_a_rebuild_learns_from_the_corrected_histories(folder):
    def learnt_by_a_rebuild(folder, events):
        with opened(folder, Engine()) as host:
            host.post(events)
        rebuild(folder, Engine())
        with opened(folder, Engine()) as host:
            return host.learnt().tables("default")

    clean, spoilt = [], []
    for student in map(str, range(12)):
        late, rekeyed = dated("0", student, item="late") + dated("1", student, 1, item="rekeyed")
        (broken,) = dated("0", student, 2, item="broken")
        clean += [late, rekeyed]
        spoilt += [rekeyed | {"correct": False}, broken, late, correction("void", broken)]
        spoilt += [correction("regrade", rekeyed, correct=True)]
    expected = learnt_by_a_rebuild(folder.with_name("clean"), clean)
    assert "late" in str(expected) and alike(learnt_by_a_rebuild(folder, spoilt), expected, 1e-9)


def test_a_rebuild_lifts_a_stop_whose_answers_were_voided_just_before(folder, monkeypatch):
    monkeypatch.setattr(Pace, "is_due", lambda *_: False)
    events = dated(MASTERY)
    with opened(folder, Engine()) as host:
        host.post(events + [correction("void", event) for event in events])
        listener = host.listen("default")
        assert listener.stops() == {("s1", "slope"): "mastered"}
        assert host.switch_to(Engine(policy=STRICT)).changed_decisions == 1
        assert listener.stops() == {}


def test_learnt_parameters_are_exported_as_a_table_and_as_a_bundle(folder, run, tmp_path):
    with opened(folder, Engine()) as host:
        host.post(
            [answer(f"s{n // 2}", n % 2 == 0, item=["easy", "hard"][n % 2]) for n in range(80)]
        )
        learnt = host.learnt()
    header, easy, hard = (
        line.split(",") for line in run("parameters", "--data", folder).out.split()
    )
    assert (header[:2], easy[0], float(easy[1]) > float(hard[1])) == (
        ["item", "ease"],
        "easy",
        True,
    )

    run("parameters", "--data", folder, "--out", tmp_path / "bundle")
    question = ("default", "new"), StudentState(), [("hard", ("slope",))]
    (exported,) = Engine([load_bundle(tmp_path / "bundle")]).predict(*question)
    assert exported.predicted == Engine().predict(*question, learnt)[0].predicted


def test_learnt_parameters_need_no_model(folder, run):
    with opened(folder, Engine.from_settings(EngineSettings(model=[BUNDLE]))) as host:
        host.post([answer(f"s{n}", item="new") for n in range(5)])
    assert "\nnew," in run("parameters", "--data", folder).out


def test_a_rebuild_drops_a_course_only_when_told_and_keeps_its_events(folder, demo_engine):
    with embedded(folder) as api:
        api.publish([answer(), answer(course="maths")])
    with pytest.raises(InputError, match="--drop-courses"):
        rebuild(folder, demo_engine)
    assert status(folder)["generation"] == 1

    assert rebuild(folder, demo_engine, drop_courses=True).students == 1
    with embedded(folder, demo_engine) as api:
        assert_states_equal_a_replay(folder, demo_engine)
    assert rebuild(folder, Engine(), drop_courses=False).students == 2
