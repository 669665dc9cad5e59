"""One student, playing what `next` says."""

from datetime import timedelta
from itertools import count

import polars as pl
import pytest

import learnstream
from tests.engine.helpers import MORNING


def engine_for(skills, requires=(), items=6, choices=0, **flags):
    """Skill `a` has the items `a-0`, `a-1` and so on. `requires` has (skill, needed) pairs."""
    table = [{"item": f"{skill}-{n}", "skills": skill} for skill in skills for n in range(items)]
    order = pl.DataFrame(list(requires), schema=["skill", "requires"], orient="row")
    return learnstream.live(
        item_skills=pl.DataFrame(table).with_columns(choices=choices),
        prerequisites=order if requires else None,
        **flags,
    )


def skills_of(questions, kind=None):
    return [one.skills[0] for one in questions if kind in (None, one.kind)]


class Player:
    def __init__(self, engine, slow_by=timedelta(0)):
        self.engine, self.now, self.slow_by, self._ids = engine, MORNING, slow_by, count()

    def next(self, **choice):
        return self.engine.next("s1", at=self.now, **choice)

    def send(self, **event):
        names = {"event_id": str(next(self._ids)), "student_id": "s1"}
        self.engine.apply(event | names | {"timestamp": self.now - self.slow_by}, at=self.now)
        self.now += timedelta(seconds=20)

    def answer(self, item, correct=True):
        self.send(type="response", item=item, correct=correct)

    def play(self, gets_right=lambda skill: True, most=None, **choice):
        """The questions asked, until there is none or there have been `most`."""
        asked = []
        while len(asked) != most and (question := self.next(**choice)).item:
            asked.append(question)
            self.answer(question.item, gets_right(question.skills[0]))
            if len(asked) > 500:
                pytest.fail("the questions never ended")
        return asked

    def wait(self, days):
        self.now += timedelta(days=days)

    def status(self):
        return self.engine.state("s1", at=self.now).skills
