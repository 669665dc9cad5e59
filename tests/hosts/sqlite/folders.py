"""An operator's calls on a data folder, and checks of what it holds."""

from learnstream.hosts.memory import MemoryHost
from learnstream.schemas.events import make_event
from learnstream.schemas.settings import PolicySettings
from tests.hosts.hosts import exported_events, opened
from tests.support.comparing import alike
from tests.support.events import struct

STRICT = PolicySettings(mastered_attempts=15, mastered_streak=15)


def assert_states_equal_a_replay(folder, engine):
    replay = MemoryHost(engine)
    list(replay.run(map(struct, map(make_event, exported_events(folder)))))
    assert replay.states
    with opened(folder) as host:
        host.plain.engine = engine
        for key, state in replay.states.items():
            expected = engine.status(key, state, replay.learnt).model_dump(mode="json")
            stored = engine.status(key, host.state(*key), host.learnt()).model_dump(mode="json")
            assert alike(stored | {"generation": 1}, expected)


def rebuild(folder, engine, drop_courses=False):
    with opened(folder) as host:
        return host.switch_to(engine, drop_courses)


def erase(folder, student_id):
    with opened(folder) as host:
        return host.erase([("default", student_id)])["default", student_id]


def status(folder):
    with opened(folder) as host:
        return host.status()


def stored_bytes(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())
