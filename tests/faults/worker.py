"""The real worker, with a trap at each step of its work and its safeguards removable.

Run as `python -m tests.faults.worker worker ...`. The product has no switch for any of this.
"""

import functools
import inspect
import os
import signal
import sys
import threading
from pathlib import Path

LAUNCHER = (sys.executable, "-m", "tests.faults.worker")

COMMIT_STEPS = ("read", "deliver_outbox", "is_ahead", "step", "commit", "publish")
INTAKE_STEPS = ("append", "commit_offsets")
SAFEGUARDS = ("compare-and-set", "seek back", "outbox", "retagging")


class Trap:
    """A file that the first worker to reach a moment, such as "after commit", claims and obeys."""

    def __init__(self, folder, moment):
        self._set = Path(folder) / f"trap {moment}"
        self._sprung = Path(folder) / "sprung"

    def set(self, signal_number):
        self._sprung.unlink(missing_ok=True)
        draft = self._set.with_name("draft")
        draft.write_text(f"{signal_number:d}\n")
        draft.rename(self._set)

    def victim(self):
        """The id of the process that was caught, if one was."""
        words = self._sprung.read_text().split() if self._sprung.exists() else []
        return int(words[1]) if len(words) == 2 else None

    def spring(self, delay=None):
        try:
            self._set.rename(self._sprung)
        except FileNotFoundError:
            return
        signal_number = int(self._sprung.read_text())
        with self._sprung.open("a") as sprung:
            sprung.write(str(os.getpid()))
        if delay is None:
            signal.raise_signal(signal_number)
        else:
            threading.Timer(delay, signal.raise_signal, [signal_number]).start()


def _lay_traps(owner, name, folder):
    before, during, after = (
        Trap(folder, f"{when} {name}") for when in ("before", "during", "after")
    )
    method = getattr(owner, name)

    def enter():
        before.spring()
        during.spring(delay=0.001)

    def plain(*arguments, **options):
        enter()
        result = method(*arguments, **options)
        after.spring()
        return result

    async def awaited(*arguments, **options):
        enter()
        result = await method(*arguments, **options)
        after.spring()
        return result

    trapped = awaited if inspect.iscoroutinefunction(method) else plain
    setattr(owner, name, functools.wraps(method)(trapped))


def _switch_off(safeguard):
    from learnstream.hosts.cluster import courses
    from learnstream.hosts.cluster.modeler import Modeler
    from learnstream.hosts.cluster.redis.store import Store

    commit = Store.commit

    def commit_regardless(store, commits):
        heads = store.heads()
        for one in commits:
            # An old head that named deleted parameters would stall the trial before its verdict.
            one.changes.replaced = None
        return commit(store, [one._replace(expected=heads[one.partition].token) for one in commits])

    async def deliver_nothing(*_):
        pass

    owner, name, replacement = {
        "compare-and-set": (Store, "commit", commit_regardless),
        "seek back": (Modeler, "is_ahead", lambda *_: False),
        "outbox": (Modeler, "deliver_outbox", deliver_nothing),
        "retagging": (courses, "retagged_keys", lambda *_: set()),
    }[safeguard]
    assert hasattr(owner, name)
    setattr(owner, name, replacement)


def _trap_only_predictions(store_type, untrapped):
    """A fault in a commit of parameters or of a course could do no harm, safeguard or none."""
    trapped = store_type.commit

    def commit(store, commits):
        matters = any(one.outbox.get("predictions") for one in commits)
        return (trapped if matters else untrapped)(store, commits)

    store_type.commit = commit


def main():
    from learnstream.agents.intake import Intake
    from learnstream.agents.partitions import AssignedPartitions
    from learnstream.cli import app
    from learnstream.hosts.cluster.modeler import Modeler
    from learnstream.hosts.cluster.redis.store import Store

    if safeguard := os.environ["FAULTS_WITHOUT"]:
        _switch_off(safeguard)
    untrapped = Store.commit
    owners = {"read": Store, "commit": Store, "append": Intake}
    owners["commit_offsets"] = AssignedPartitions
    for name in COMMIT_STEPS + INTAKE_STEPS:
        _lay_traps(owners.get(name, Modeler), name, os.environ["FAULTS_TRAPS"])
    if safeguard:
        _trap_only_predictions(Store, untrapped)
    app.main()


if __name__ == "__main__":
    main()
