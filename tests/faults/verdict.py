"""What the workers did, against what was published and a replay of the journal."""

import json
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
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


def judge(installation, settings, load, predictions):
    """`predictions` holds the values of records."""
    published = load.published
    verdict, engine = Verdict(), Engine.from_settings(settings)
    exported = installation.run("export").stdout.encode().splitlines()
    verdict.note("journal differs", journal_differences(exported, published))

    replayed = replay_journal(installation, engine)
    _note_outputs(verdict, "predictions", compare_outputs(predictions, replayed.predictions))
    stored = stored_students(installation, settings)
    verdict.note("wrong students", unequal(stored, _readings(engine, replayed.states)))
    _check_decisions(verdict, installation, replayed.decisions)
    kept, lost = _masteries(load, replayed.predictions, installation)
    verdict.note("masteries lifted without the skill's own answers", lost)
    verdict.note("dead letters", installation.read(installation.topics.dead_letters))
    reader = StateReader(installation.redis, installation.prefix)
    _check_changes(verdict, installation, load, reader.everyone())
    verdict.counts = {
        "events": len(published),
        "students": len(replayed.states),
        "answers learnt from": reader.learnt(engine).answers(DEFAULT_COURSE),
        "derivations": sum(state.generation - 1 for state in replayed.states.values()),
        "changes of the course": dict(load.editor.edits),
        "enrolments": sum(json.loads(value)["type"] == "enrol" for value in published),
        "decisions": len(replayed.decisions),
        "masteries kept through a derivation": len(kept),
        "repeated predictions": len(predictions) - len(replayed.predictions),
    }
    return verdict


def stored_students(installation, settings):
    states = StateReader(installation.redis, installation.prefix).everyone()
    return _readings(Engine.from_settings(settings), states)


def journal_differences(exported, published):
    """For each student whose events differ: the first place, and what is there on each side."""
    kept, sent = _by_student(exported), _by_student(published)
    return [
        next(
            {"place": place, "journal": one, "published": other}
            | {"in the journal": len(kept[student]), "of": len(sent[student])}
            for place, (one, other) in enumerate(zip_longest(kept[student], sent[student]))
            if one != other
        )
        for student in unequal(kept, sent)
    ]


def _check_changes(verdict, installation, load, states):
    """By the load's own record: the replay would miss a change or a derivation that never came."""
    wanted, shown = load.editor.document, json.loads(installation.run("course", "show").stdout)
    shown["items"] = [{key: one[key] for key in wanted["items"][0]} for one in shown["items"]]
    verdict.note("course differs", unequal(wanted, {part: shown[part] for part in wanted}))

    table, counts, groups = {one["item"]: one["skills"] for one in wanted["items"]}, {}, {}
    for student, values in _by_student(load.published).items():
        events, key = [*map(json.loads, values)], (DEFAULT_COURSE, student)
        voided = {one["target"] for one in events if one["type"] == "void"}
        standing = [one for one in events if one["event_id"] not in voided]
        counts[key] = Counter(
            skill
            for one in standing
            if one["type"] == "response"
            for skill in one.get("skills") or table.get(one["item"]) or [""]
        )
        enrolments = [one for one in events if one["type"] == "enrol"]
        groups[key] = (enrolments or events[:1])[-1]["group"]
    counted = {
        key: +Counter({name: one.attempts for name, one in state.skills.items()})
        + Counter({"": state.unskilled})
        for key, state in states.items()
    }
    verdict.note("answers counted for the wrong skills", unequal(counted, counts))
    verdict.note("wrong groups", unequal({key: one.group for key, one in states.items()}, groups))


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


def _masteries(load, predictions, installation):
    """The masteries that outlasted a derivation, and those that ended for no cause of their own."""
    events = {(one["student_id"], one["event_id"]): one for one in map(json.loads, load.published)}
    touched, generations, retagged = defaultdict(list), {}, set()
    for one in predictions:
        student, event = one["student_id"], events[one["student_id"], one["event_id"]]
        generations[student] = one["generation"]
        is_held = one.get("late") or event["type"] in ("void", "regrade")
        if event["type"] in ("void", "regrade"):
            event = events.get((student, event["target"]), {})
        moved = load.editor.moved.get(event.get("item"), ())
        retagged |= {(student, skill) for skill in moved}
        for skill in event.get("skills") or moved:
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
            elif pair in retagged and until[0] > since[0]:
                continue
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
            if event["type"] == "enrol":  # And the arrival of an undated one.
                event.pop("made_at", None)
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
