"""Simulated classes that practise three units and sit a test on each."""

import math
from datetime import UTC, datetime, timedelta
from random import Random

START = datetime(2024, 1, 8, 9, tzinfo=UTC)
UNITS = {f"unit-{unit}": [f"skill-{unit}-{n}" for n in range(3)] for unit in (1, 2, 3)}


def course_of(start=None):
    """With a `start`, each test has the date on which a class that began then sits it."""
    return {
        "tests": [
            {
                "test": test,
                "at": start and day(start, 7 * week + 4),
                "items": [{"item": f"q{n}", "skills": [skills[n % 3]]} for n in range(9)],
            }
            for week, (test, skills) in enumerate(UNITS.items())
        ]
    }


def day(start, days, minutes=0):
    return (start + timedelta(days=days, minutes=minutes)).isoformat()


def school_term(group, start=START, students=12, seed=0):
    """For each unit: its practice, its results, and more practice on the day after the test.

    Test questions have difficulties of their own, which are the same for every class.
    """
    random, hardness = Random(f"{seed}{group}"), Random(seed)
    names = {f"{group}-{number}": random.gauss(0, 0.8) for number in range(students)}
    weeks = []
    for week, (test, skills) in enumerate(UNITS.items()):
        levels = {
            (name, one): random.gauss(names[name] - 0.5, 0.6) for name in names for one in skills
        }

        def right(name, skill, difficulty=0.0, levels=levels):
            return random.random() < 1 / (1 + math.exp(difficulty - levels[name, skill]))

        def practise(days, turns, skills=skills, levels=levels):
            for turn in range(turns):
                for place, name in enumerate(names):
                    levels[name, skill := skills[turn % 3]] += 0.15
                    yield {
                        **{"type": "response", "event_id": f"{days}-{turn}", "student_id": name},
                        **{"group": group, "timestamp": day(start, days, turn + place / 60)},
                        **{
                            "item": f"{skill}-{turn}",
                            "skills": [skill],
                            "correct": right(name, skill),
                        },
                    }

        whole = hardness.gauss(0, 0.7)
        difficulties = [hardness.gauss(whole, 1) for _ in range(9)]
        before = [*practise(7 * week, 18)]
        results = [
            {
                **{"type": "result", "event_id": test, "student_id": name, "test": test},
                "timestamp": day(start, 7 * week + 4),
                "marks": {
                    f"q{n}": int(right(name, skills[n % 3], difficulties[n])) for n in range(9)
                },
            }
            for name in names
        ]
        weeks.append((before, results, [*practise(7 * week + 5, 6)]))
    return weeks
