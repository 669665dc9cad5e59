"""A worker deletes what a head names, just after a reader has taken that head."""

import pytest
from msgspec.structs import replace

from learnstream.engine.engine import Engine
from learnstream.hosts.cluster import histories
from learnstream.hosts.cluster.errors import UnavailableError
from learnstream.hosts.cluster.journal import Version
from learnstream.hosts.cluster.parameters import newest_parameters
from learnstream.hosts.cluster.redis.records import Changes, Commit, new_token
from learnstream.hosts.cluster.redis.store import Store
from learnstream.hosts.cluster.status import gather_status
from tests.agents.helpers import view
from tests.engine.helpers import answers
from tests.hosts.cluster.rig import in_rig


@pytest.fixture
def before_next(monkeypatch):
    """`before_next(name, change)` makes a change just before that method of a store next runs."""

    def arrange(name, change):
        method, changes = getattr(Store, name), [change]

        def overtaken(*arguments):
            if changes:
                changes.pop()()
            return method(*arguments)

        monkeypatch.setattr(Store, name, overtaken)

    return arrange


async def played(rig):
    await rig.append(answers("110", item="q1"))
    await rig.catch_up()
    await rig.learn()
    await rig.catch_up()


def new_snapshot(store):
    """The same parameters under a later version, and the old ones deleted."""
    for at, head in store.heads().items():
        records = store.parameters(at, head, 0)
        first = head.version.snapshot[0] + 1000
        version = Version(tuple(range(first, first + len(records))))
        changes = Changes(parameters=records, replaced=head.version)
        new = replace(head, token=new_token(), version=version)
        assert store.commit([Commit(at, head.token, new, {}, changes)]) == [True]


def new_keyspaces(store, prefix):
    """The same contents in other keyspaces, as after a rebuild."""
    for at, head in store.heads().items():
        new = replace(head, token=new_token(), space=new_token())
        for key in [*store.redis.keys(f"{{{prefix}:{at}}}:{head.space}:*")]:
            store.redis.run([("RENAME", key, key.replace(head.space.encode(), new.space.encode()))])
        store.install(at, head, new, {})


def test_parameters_that_a_snapshot_replaces_during_a_read_are_read_again(stack, before_next):
    async def test(rig):
        await played(rig)
        _, records = await newest_parameters(rig.kafka, rig.store, rig.switch)
        learnt = [*view(stack).learnt(rig.engine).snapshot()]

        def overtake():
            before_next("parameters", lambda: new_snapshot(rig.store))

        overtake()
        found = await newest_parameters(rig.kafka, rig.store, rig.switch)
        assert records and found == (rig.store.head(0).version, records)

        overtake()
        assert [*view(stack).learnt(rig.engine).snapshot()] == learnt

        # A rebuild's command runs a modeler and its audit, with nothing to wait out a failure.
        rig.restart()
        await rig.append(answers("1", start=3))
        overtake()
        await rig.catch_up()
        assert [one["seq"] for one in stack.read_json(stack.topics.predictions)] == [1, 2, 3, 4]
        rig.restart()
        await rig.catch_up()
        overtake()
        assert await rig.modeler.audit(0) == 0
        assert rig.modeler.auditor.is_whole(0)

    in_rig(stack, Engine(), test)


def test_parameters_that_are_gone_under_an_unchanged_head_are_an_error(stack):
    async def test(rig):
        await played(rig)
        rig.store.redis.run(
            [("DEL", *rig.store.redis.keys(f"{{{stack.prefix}:0}}:*:parameters:*"))]
        )
        with pytest.raises(UnavailableError, match="lost the learnt parameters"):
            await newest_parameters(rig.kafka, rig.store, rig.switch)

    in_rig(stack, Engine(), test)


def test_a_keyspace_that_is_replaced_during_a_read_does_not_pass_for_empty(stack, before_next):
    async def test(rig):
        await played(rig)

        def overtake(step):
            before_next(step, lambda: new_keyspaces(rig.store, stack.prefix))

        overtake("classes")
        assert view(stack).groups() == {("default", None): 1}
        overtake("members")
        assert len(view(stack).members("default", None)) == 1
        overtake("student_keys")
        assert [*view(stack).everyone()] == [("default", "s1")]
        overtake("classes")
        assert (await gather_status(rig.kafka, rig.store))["students"] == {"default": 1}
        overtake("courses")
        assert await histories.courses_of(rig.kafka, rig.store, "s1") == {"default"}

    in_rig(stack, Engine(), test)
