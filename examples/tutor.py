"""An adaptive tutor in one process: asks a simulated student what `next` says, on two days."""

from datetime import timedelta

import polars as pl

import learnstream
from learnstream.simulation import ITEMS, SKILLS, SimulatedStudent

NEXT_STEP = {
    "mastered": "move on",
    "wheel_spinning": "call the teacher",
    "plateau": "try another kind of practice",
    "limit": "enough for now",
}

first, *later = SKILLS[:3]
engine = learnstream.live(
    item_skills=pl.DataFrame(
        [{"item": item, "skills": s} for s in SKILLS[:3] for item in ITEMS[s]]
    ),
    prerequisites=pl.DataFrame({"skill": later, "requires": first}),
)
student = SimulatedStudent("sim-001")

for day in ("Today", "Three weeks later"):
    print(day)
    while (question := engine.next(student.student_id, at=student.now)).item:
        answer = student.answer(question.skills[0], question.item)
        print(f"  {question.item}: {'right' if answer.correct else 'wrong'}. {question.why}")
        for output in engine.apply(answer):
            if output.type == "decision" and output.stop:
                print(f"STOP {output.skill}: {output.reason}, so {NEXT_STEP[output.reason]}")
    print(question.why)
    student.now += timedelta(weeks=3)
