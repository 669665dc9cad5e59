"""Plain BKT as a Quix Streams job, with that library's defaults. Runs in its own environment.

One hop, at least once, state in RocksDB with a changelog topic, and no check for repeats.
"""

import sys
from typing import Any

from quixstreams import Application, State

PRIOR, LEARN, GUESS, SLIP, MASTERED = 0.25, 0.15, 0.25, 0.1, 0.95


def trace(event: dict[str, Any], state: State) -> dict[str, Any]:
    student = state.get("student", {"seq": 0, "skills": {}})
    student["seq"] += 1
    skills = {}
    for skill in event.get("skills", ()) if event["type"] == "response" else ():
        known = student["skills"].get(skill, PRIOR)
        if_known, if_not = (1 - SLIP, GUESS) if event["correct"] else (SLIP, 1 - GUESS)
        known = known * if_known / (known * if_known + (1 - known) * if_not)
        known = student["skills"][skill] = known + (1 - known) * LEARN
        p_correct = known * (1 - SLIP) + (1 - known) * GUESS
        skills[skill] = {"p_mastery": known, "p_correct": p_correct, "stop": known >= MASTERED}
    state.set("student", student)
    identity = {name: event[name] for name in ("event_id", "student_id")}
    return identity | {"seq": student["seq"], "skills": skills}


def main(kafka: str, prefix: str, state_folder: str) -> None:
    app = Application(
        kafka,
        consumer_group=f"{prefix}.workers",
        auto_offset_reset="earliest",
        state_dir=state_folder,
        loglevel="WARNING",
    )
    events, predictions = app.topic(f"{prefix}.gameplay"), app.topic(f"{prefix}.predictions")
    app.dataframe(events).apply(trace, stateful=True).to_topic(predictions)
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:4])
