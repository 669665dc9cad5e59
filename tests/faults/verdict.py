"""What the workers did, against what was published and a replay of the journal."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf

import msgspec

from learnstream.engine.engine import Engine
from learnstream.hosts.cluster.state_reader import StateReader
from learnstream.schemas.events import DEFAULT_COURSE
from learnstream.schemas.topics import decision_key
from tests.support.comparing import alike, compare_outputs, identity
from tests.support.journal_replay import replay_journal
from tests.support.waiting import wait_until


@dataclass
class Verdict:
    """`counts` say how much was compared; `problems` holds only the checks that failed."""

    counts: dict = field(default_factory=dict)
    problems: dict = field(default_factory=dict)

    def note(self, problem, cases):
        if cases:
            self.problems[problem] = f"{len(cases)}, such as {cases[:3]}"


def judge(installation, settings, published, predictions):
    """`published` and `predictions` hold the values of records."""
    verdict, engine = Verdict(), Engine.from_settings(settings)
    exported = installation.run("export").stdout.encode().splitlines()
    verdict.note("journal differs", unequal(_by_student(exported), _by_student(published)))

    replayed = replay_journal(installation, engine)
    _note_outputs(verdict, "predictions", compare_outputs(predictions, replayed.predictions))
    stored = stored_students(installation, settings)
    verdict.note("wrong students", unequal(stored, _readings(engine, replayed.states)))
    _check_decisions(verdict, installation, replayed.decisions)
    kept, lost = _masteries(published, replayed.predictions, installation)
    verdict.note("masteries lifted without the skill's own answers", lost)
    verdict.note("dead letters", installation.read(installation.topics.dead_letters))
    reader = StateReader(installation.redis, installation.prefix)
    verdict.counts = {
        "events": len(published),
        "students": len(replayed.states),
        "answers learnt from": reader.learnt(engine).answers(DEFAULT_COURSE),
        "derivations": sum(state.generation - 1 for state in replayed.states.values()),
        "decisions": len(replayed.decisions),
        "masteries kept through a derivation": len(kept),
        "repeated predictions": len(predictions) - len(replayed.predictions),
    }
    return verdict


def stored_students(installation, settings):
    states = StateReader(installation.redis, installation.prefix).everyone()
    return _readings(Engine.from_settings(settings), states)


def _check_decisions(verdict, installation, decisions):
    true = {decision_key(one["course"], one["student_id"], one["skill"]): one for one in decisions}
    with installation.reader(installation.topics.decisions) as reader:

        def stale():
            last = {record.key: record.value for record in reader.catch_up()}
            return unequal({key: value and json.loads(value) for key, value in last.items()}, true)

        # A woken worker's old decision stands until the partition's owner has noticed it.
        if not verdict.problems:
            with suppress(AssertionError):
                wait_until(lambda: not stale(), seconds=60, every=0.5)
        verdict.note("stale last decisions", stale())
        received = [record.value for record in reader.records if record.value]
    _note_outputs(verdict, "decisions", compare_outputs(received, decisions))


def _masteries(published, predictions, installation):
    """The masteries that outlasted a derivation, and those that ended for no cause of their own."""
    events = {(one["student_id"], one["event_id"]): one for one in map(json.loads, published)}
    touched, generations = defaultdict(list), {}
    for one in predictions:
        student, event = one["student_id"], events[one["student_id"], one["event_id"]]
        generations[student] = one["generation"]
        is_held = one.get("late") or event["type"] in ("void", "regrade")
        if event["type"] in ("void", "regrade"):
            event = events.get((student, event["target"]), {})
        for skill in event.get("skills", ()):
            # A late answer or a correction shows only when its generation ends.
            touched[student, skill].append((one["generation"], inf if is_held else one["seq"]))
    told = defaultdict(dict)
    for one in installation.read_json(installation.topics.decisions):
        told[one["student_id"], one["skill"]][identity(one)[1]] = one["reason"]
    kept, lost = [], []
    for pair, reasons in told.items():
        for since, until in pairwise([*sorted(reasons), None]):
            if reasons[since] != "mastered":
                continue
            if until is None:
                kept += [pair] * (generations[pair[0]] > since[0])
            elif not {until, (until[0] - 1, inf)} & {*touched[pair]}:
                lost.append((*pair, until))
    return kept, lost


def _note_outputs(verdict, kind, differences):
    for problem, cases in differences._asdict().items():
        verdict.note(f"{problem} {kind}", cases)


def _by_student(values):
    histories = defaultdict(list)
    for event in map(json.loads, values):
        # The journal sorts an event's values by name.
        if event["type"] != "mark":
            if "sender_timestamp" in event:  # An export gives the time at which it counted too.
                event["timestamp"] = event.pop("sender_timestamp")
            histories[event["student_id"]].append(json.dumps(event, sort_keys=True))
    return histories


def _readings(engine, states):
    """Packed floats may differ in their last bits, so they are compared by what they predict."""
    return {
        key: [_unpacked(msgspec.to_builtins(state, builtin_types=[bytes])), status.model_dump()]
        for key, state in states.items()
        for status in [engine.status(key, state)]
    }


def _unpacked(value):
    if isinstance(value, dict):
        return {key: _unpacked(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_unpacked(part) for part in value]
    return len(value) if isinstance(value, bytes) else value


def unequal(left, right):
    return sorted(key for key in left | right if not alike(left.get(key), right.get(key)))
