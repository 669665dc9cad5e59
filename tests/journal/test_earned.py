"""What simulated children have earned stays earned, with learning on and a tutor that obeys."""

import json
import random
from contextlib import contextmanager, suppress
from datetime import timedelta
from itertools import count

import pytest

import learnstream
from learnstream.cli import publish
from learnstream.cli.app import app
from learnstream.engine.engine import Engine
from learnstream.hosts.announcing import Audience
from learnstream.hosts.cluster import rebuild
from learnstream.hosts.cluster.switching import append_switch
from learnstream.hosts.opening import Cluster, open_host
from learnstream.remote import Remote
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.errors import OperationError
from learnstream.schemas.events import make_event
from learnstream.schemas.settings import PolicySettings
from learnstream.simulation.tutored import make_course, tutor_classes
from tests.agents.helpers import assert_equals_journal, compacted, serve, view, wipe
from tests.hosts.cluster.rig import in_rig
from tests.hosts.hosts import MASTERY, correction, dated, opened
from tests.support.comparing import identity
from tests.support.courses import items
from tests.support.waiting import wait_until
from tests.web.gateways import answer, embedded, serving

CHANGED, RENAMED = "skill-1", "skill-2"


class School:
    """A host that serves, with a tutor who follows its decisions."""

    def __init__(self, host, flags, capsys):
        self.host, self.flags, self._capsys = host, flags, capsys
        self.tutor = host.listen("default")

    def run(self, *arguments):
        self._capsys.readouterr()
        app([*map(str, (*arguments, *self.flags))], standalone_mode=False)
        self.host.settle()
        return self._capsys.readouterr().out

    def teach(self, seed):
        def judge(answers):
            predictions = [json.loads(one.outputs[0]) for one in self.host.apply(answers)]
            pairs = zip(answers, predictions, strict=True)
            return [own["skills"][one.skills[0]]["reason"] for one, own in pairs]

        course = make_course(seed, skills=3)
        return tutor_classes(judge, course, seed, classes=1, most_attempts=16).answers

    def states(self):
        self.host.settle()
        return {one.student_id: one.state for one in self.host.read(Audience("default"))}

    def stops(self):
        """Those of the states, once the tutor has heard of them all."""
        stops = {
            (student, name): skill.reason
            for student, state in self.states().items()
            for name, skill in state.skills.items()
            if skill.reason
        }
        wait_until(lambda: self.tutor.stops() == stops, "the tutor to agree", seconds=30)
        return stops

    def chances(self):
        engine, learnt = self.host.engine, self.host.learnt()
        return {
            (student, name): skill.p_correct
            for student, state in self.states().items()
            for name, skill in engine.status(("default", student), state, learnt).skills.items()
        }


@pytest.fixture
def school(install, tmp_path_factory, capsys):
    """Opens a new folder or cluster, which is first sent any export twice."""

    @contextmanager
    def school(kind, export=None):
        stack, where = None, tmp_path_factory.mktemp("data")
        flags = ["--data", where]
        if kind == "cluster":
            serve(stack := install())
            where = Cluster(stack.kafka, stack.redis, wait_seconds=100)
            flags = [part for pair in stack.settings.items() for part in (f"--{pair[0]}", pair[1])]
        for _ in range(2 if export and not stack else 0):
            to_folder(where, export)
        with opened(where, Engine()) as host:
            own = School(host, flags, capsys)
            own.stack = stack
            for _ in range(2 if export and stack else 0):
                own.run("publish", export)
            yield own

    return school


def but_for(skill, stops):
    return {pair: reason for pair, reason in stops.items() if pair[1] != skill}


@pytest.mark.parametrize(("kind", "seed"), [("folder", 1), ("folder", 2), ("cluster", 3)])
def test_only_a_skills_own_answers_change_its_stop(school, kind, seed):
    with school(kind) as school:
        answers, chance = school.teach(seed), random.Random(seed)
        stops, generations = school.stops(), {one.generation for one in school.states().values()}
        assert [*stops.values()].count("mastered") >= 15 and generations == {1}

        menu = {"type": "action", "event_id": "late", "action": "open_menu"}
        early = answers[0].timestamp - timedelta(minutes=chance.randrange(60, 600))
        school.host.post(menu | {"student_id": one, "timestamp": early} for one in school.states())
        assert {one.generation for one in school.states().values()} == {2}
        assert school.stops() == stops

        own = [one for one in answers if one.skills == (CHANGED,) and one.correct]
        school.host.post(
            {"event_id": f"c-{one.event_id}", "student_id": one.student_id, "target": one.event_id}
            | chance.choice([{"type": "void"}, {"type": "regrade", "correct": False}])
            for one in chance.sample(own, len(own) // 2)
        )
        corrected = school.stops()
        assert but_for(CHANGED, corrected) == but_for(CHANGED, stops) and corrected != stops

        school.run("amend", "rename", RENAMED, "new")
        stops = {(who, name.replace(RENAMED, "new")): why for (who, name), why in corrected.items()}
        assert school.stops() == stops

        assert "\n0 stops of 30 students would change" in school.run("rebuild", "--dry-run")
        heard = len(school.tutor.heard)
        school.run("rebuild")
        assert school.stops() == stops and len(school.tutor.heard) == heard
        if school.stack:
            assert_equals_journal(school.stack, Engine(), outputs=False)
            wipe(school.stack)
            assert school.stops() == stops
            assert_equals_journal(school.stack, Engine(), outputs=False)


@pytest.mark.parametrize("kind", ["folder", "cluster"])
def test_a_merged_account_brings_its_masteries(school, kind):
    with school(kind) as school:
        school.teach(4)
        stops = school.stops()
        guests = sorted({who for (who, _), reason in stops.items() if reason == "mastered"})[:8]
        school.host.post(one for who in guests for one in dated("1", f"new {who}", skills=["x"]))
        for guest in guests:
            school.run("amend", "merge", guest, f"new {guest}")
        now = school.stops()
        for (who, name), reason in stops.items():
            assert (
                reason != "mastered"
                or now.get((f"new {who}" if who in guests else who, name)) == reason
            )


def test_later_right_answers_never_cost_a_mastery_and_wrong_ones_can(school):
    with school("folder") as school:
        answers = school.teach(5)
        mastered = [pair for pair, reason in school.stops().items() if reason == "mastered"]
        early = {"timestamp": answers[0].timestamp - timedelta(days=30)}
        school.host.post(dated("1", who, skills=[name])[0] | early for who, name in mastered)
        assert school.stops().items() >= dict.fromkeys(mastered, "mastered").items()

        school.host.post(own := dated(MASTERY, "ann"))
        school.host.post([correction("regrade", one, correct=False) for one in own[3:]])
        assert school.stops().get(("ann", "slope")) != "mastered"


def test_regrades_that_leave_as_many_right_answers_still_count(school):
    before, after = "0" * 8 + "1" * 14, "1" * 14 + "0" * 8
    events = [one | {"event_id": f"e{n:02}"} for n, one in enumerate(dated(before))]
    with school("folder") as school:
        school.host.post(events + dated(after, "control"))
        assert school.stops()["s1", "slope"] == "mastered"
        school.host.post(
            correction("regrade", one, correct=now == "1")
            for one, was, now in zip(events, before, after, strict=True)
            if was != now
        )
        stops = school.stops()
        assert stops.get(("s1", "slope")) == stops.get(("control", "slope")) != "mastered"


def test_a_rename_onto_a_name_with_a_right_answer_keeps_every_mastery(school):
    with school("folder") as school:
        answers = school.teach(5)
        mastered = [pair for pair, reason in school.stops().items() if reason == "mastered"]
        early = {"timestamp": answers[0].timestamp - timedelta(hours=1)}
        school.host.post(
            dated("1", who, skills=[f"new {name}"])[0] | early for who, name in mastered
        )
        for name in {name for _, name in mastered}:
            school.run("amend", "rename", name, f"new {name}")
        stops = school.stops()
        assert {stops.get((who, f"new {name}")) for who, name in mastered} == {"mastered"}


@pytest.mark.parametrize("has_stops", [True, False])
def test_a_move_takes_along_a_correction_that_was_refused(school, tmp_path, capsys, has_stops):
    export, guest = tmp_path / "export.jsonl", dated(MASTERY, "guest")
    with school("folder") as first:
        first.host.post(guest + dated("1", first_hour=20))
        first.run("amend", "merge", "guest", "s1")
        (refused,) = first.host.post([correction("regrade", guest[0], correct=False)])
        assert refused.kind == "merged"
        lines = first.run("export").splitlines(keepends=True)
    export.write_text("".join(one for one in lines if has_stops or '"options"' not in one))
    with school("folder", export) as target:
        assert "1 of them are stored, but change nothing" in capsys.readouterr().err
        assert target.stops() == {("s1", "slope"): "mastered"}


def test_other_options_keep_all_masteries_but_those_that_the_dry_run_lists(tmp_path, capsys):
    with opened(tmp_path, Engine(policy=PolicySettings(policy="streak", streak=1))) as host:
        school = School(host, ["--data", tmp_path], capsys)
        host.post(dated("111", "able") + dated("0" * 8 + "1", "lucky") + dated("000", "slow"))
        assert school.stops() == {("able", "slope"): "mastered", ("lucky", "slope"): "mastered"}
        other = ("rebuild", "--policy", "streak", "--streak", 5)
        listed = [line for line in school.run(*other, "--dry-run").split("\n") if "skill '" in line]
        assert listed == ["course 'default', student 'lucky', skill 'slope': mastered -> no stop"]
        school.run(*other)
        assert school.stops() == {("able", "slope"): "mastered"}


def to_folder(folder, export):
    with serving(open_host(folder, Engine())) as address:
        app(["publish", str(export), "--gateway", address], standalone_mode=False)


def learnt_by(school):
    learnt = school.host.learnt()
    return learnt.answers("default"), learnt.tables("default")


def test_a_move_between_any_two_hosts_keeps_stops_chances_and_learning(school, tmp_path):
    export, heard = tmp_path / "export.jsonl", {}
    with school("folder") as first:
        answers = first.teach(6)
        first.host.post([correction("void", {"event_id": "sim-0", "student_id": "sim-1-1"})])
        first.run("erase", answers[1].student_id)
        first.tutor = first.host.listen("default")
        stops, chances, learnt = first.stops(), first.chances(), learnt_by(first)
        export.write_text(first.run("export"))
        assert '"parameters"' not in first.run("export", "--student", "sim-1-1")
        heard |= {identity(one): one for one in first.tutor.heard}
        generations = {who: state.generation for who, state in first.states().items()}
    assert [*stops.values()].count("mastered") >= 15

    for kind in "folder", "cluster", "cluster", "folder":
        with school(kind, export) as target:
            assert target.stops() == stops
            assert target.chances() == pytest.approx(chances, abs=0.05)
            assert learnt_by(target) == learnt
            for one in target.tutor.heard:
                assert heard.setdefault(identity(one), one) == one
                assert one["generation"] > generations[one["student_id"]]
            generations = {who: state.generation for who, state in target.states().items()}
            export.write_text(target.run("export"))
            if target.stack:
                assert not target.stack.read(target.stack.topics.evidence)
                assert_equals_journal(target.stack, Engine())


def test_a_move_that_is_cut_short_can_be_run_again(school, tmp_path, monkeypatch):
    export, call = tmp_path / "export.jsonl", Remote.call
    with school("folder") as first:
        first.teach(7)
        stops, learnt = first.stops(), learnt_by(first)
        export.write_text(first.run("export"))
    monkeypatch.setattr(publish, "_BODY_BYTES", 64 * 1024)
    for lost in count(1):
        calls = count(1)

        def losing_a_reply(*arguments, calls=calls, lost=lost, **query):
            reply = call(*arguments, **query)
            if next(calls) == lost:
                raise OperationError("the connection was lost")
            return reply

        monkeypatch.setattr(Remote, "call", losing_a_reply)
        with suppress(OperationError):
            to_folder(tmp_path / "data", export)
            break
    with opened(tmp_path / "data", Engine()) as host:
        assert lost > 3 and host.listen("default").stops() == stops
        assert (host.learnt().answers("default"), host.learnt().tables("default")) == learnt


@pytest.mark.parametrize(
    "damage", [{"review_at": 1e300}, {"run_from": -1}, {"decision": "mastered"}, {"stop": True}]
)
def test_a_damaged_life_is_refused_before_it_is_stored(tmp_path, damage):
    with embedded(tmp_path) as gateway:
        mark = {"student": "0" * 32, "generation": 1, "options": "", "lives": {"slope": damage}}
        reply = gateway.post("/v1/marks", json=[mark])
        assert reply.is_client_error and "skill 'slope' is damaged" in reply.text


def test_what_is_earned_during_a_clusters_rebuild_is_kept_and_then_erased(stack, monkeypatch):
    lenient = Engine(policy=PolicySettings(policy="streak", streak=2))
    strict = Engine(policy=PolicySettings(policy="streak", streak=9))

    async def play(rig, student):
        # So many skills are kept apart in Redis, and take two records of the journal.
        parts = [[f"s{at}" for at in range(start, 256, 4)] for start in range(4)]
        events = [
            one | {"timestamp": None} for own in parts for one in dated("111", student, skills=own)
        ]
        await rig.append([as_struct(make_event(one)) for one in events])
        await rig.catch_up()

    async def switch_while_one_plays(rig):
        async def after_more_play(*arguments):
            await play(rig, "last")
            return await append_switch(*arguments)

        await play(rig, "first")
        monkeypatch.setattr(rebuild, "append_switch", after_more_play)
        await rebuild.rebuild(rig.kafka, rig.store, strict, False, len, rig.priors)

    async def restore(rig):
        await rig.catch_up()

    in_rig(stack, lenient, switch_while_one_plays)
    states = view(stack).everyone()
    assert [one.reason for state in states.values() for one in state.skills.values()] == [
        "mastered"
    ] * 512
    assert {one["generation"] for one in stack.read_json(stack.topics.decisions)} == {1}
    wipe(stack)
    in_rig(stack, strict, restore)
    assert view(stack).everyone() == states

    with opened(Cluster(stack.kafka, stack.redis)) as operator:
        operator.erase([*states])
    left = compacted(stack, stack.topics.journal).values()
    assert {value[:4] for value in left} == {b"LS3S", b"LS2B", b"LS1X"}


def test_the_lives_of_a_rebuild_that_failed_do_not_bind_the_next(stack, monkeypatch):
    async def fail_and_switch(rig):
        async def fail(*_):
            raise OperationError("Kafka is away")

        await rig.append([as_struct(make_event(one)) for one in dated("01")])
        await rig.catch_up()
        with monkeypatch.context() as patch, pytest.raises(OperationError):
            patch.setattr(rebuild, "append_switch", fail)
            await rebuild.rebuild(rig.kafka, rig.store, rig.engine, False, len, rig.priors)
        hasty = Engine(policy=PolicySettings(attempt_limit=2))
        await rebuild.rebuild(rig.kafka, rig.store, hasty, False, len, rig.priors)

    in_rig(stack, Engine(), fail_and_switch)
    assert view(stack).everyone()["default", "s1"].skills["slope"].reason == "limit"


TABLE = {"q0": "add", "q1": "add", "q2": "add", "q3": "sub", "q4": "sub", "q5": "sub"}


def bare_answers():
    """60 simulated students, who get 90% right on `add` and 25% on `sub`."""
    chance = random.Random(1)
    return [
        answer(f"s{student}", chance.random() < (0.9 if n % 6 < 3 else 0.25), skills=[], item=item)
        for student in range(60)
        for n, item in enumerate([*TABLE] * 3)
    ]


def figures(state):
    """For each skill: the share who mastered it, and the mean forecast."""
    own = [[state(f"s{n}").skills[name] for n in range(60)] for name in ("add", "sub")]
    mastered = [sum(one.reason == "mastered" for one in skill) / 60 for skill in own]
    return mastered, [sum(one.forecast for one in skill) / 60 for skill in own]


def in_memory(*tables):
    """The figures where the first table is there before the answers, and the others come after."""
    engine = learnstream.live()
    engine.set_course({"items": items(**tables[0])})
    engine.apply(bare_answers())
    for table in tables[1:]:
        engine.set_course({"items": items(**table)})
    return figures(engine.state)


def assert_as_if_listed_first(found):
    mastered, forecasts = in_memory(TABLE)
    assert mastered[0] > 0.7 and forecasts[1] < 0.3
    assert found[0] == pytest.approx(mastered, abs=0.1)
    assert found[1] == pytest.approx(forecasts, abs=0.05)


@pytest.mark.parametrize(
    "first",
    [
        {},
        dict.fromkeys(TABLE, ""),
        {item: f"old-{skill}" for item, skill in TABLE.items()},
        {"q0": "add", "q3": "sub"},
        TABLE | {"q1": "sub", "q2": "sub", "q4": "add", "q5": "add"},
    ],
)
def test_items_take_what_they_learnt_to_their_new_skills(first):
    assert_as_if_listed_first(in_memory(first, TABLE))


def test_items_that_lose_a_second_skill_keep_the_masteries_of_the_first():
    first = {item: f"{skill} other" for item, skill in TABLE.items()}
    mastered, forecasts = in_memory(first, TABLE)
    assert mastered == in_memory(first)[0] and mastered[0] > 0.7
    assert forecasts == pytest.approx(in_memory(TABLE)[1], abs=0.05)


def test_listing_the_skills_that_answers_named_changes_no_forecast():
    engine = learnstream.live()
    engine.apply([one | {"skills": [TABLE[one["item"]]]} for one in bare_answers()])
    before = figures(engine.state)
    engine.set_course({"items": items(**TABLE)})
    assert figures(engine.state) == before


@pytest.mark.parametrize("kind", ["folder", "cluster"])
def test_items_that_are_listed_late_count_as_if_listed_first(school, kind, tmp_path):
    table, answers = tmp_path / "items.csv", bare_answers()
    table.write_text("item,skills\n" + "".join(f"{item},{own}\n" for item, own in TABLE.items()))
    with school(kind) as own:
        for end in range(180, len(answers) + 1, 180):
            own.host.post(answers[end - 180 : end])
            # Each class then meets the same parameters, whatever the load.
            wait_until(lambda n=end: own.host.learnt().answers("default") == n, "the learner")
        own.run("course", "set", "--item-skills", table)
        wait_until(lambda: "add" in own.host.learnt().of("default").skills.rows, "the priors")
        learnt = own.host.learnt()
        states = own.states()
        found = figures(lambda name: Engine().status(("default", name), states[name], learnt))
    # A cluster's derivations wait only a moment for the priors, so its stops depend on the load.
    assert found[1] == pytest.approx(in_memory(TABLE)[1], abs=0.05)
    if kind == "folder":
        assert_as_if_listed_first(found)
