"""The class as a CSV file for a spreadsheet."""

import csv
import io
import re

import numpy as np

from learnstream.web.classroom.progress import DUE, MASTERED, PROGRESS, STUCK, moment
from learnstream.web.classroom.summary import ClassSummary

MOST_SKILLS = 1000
"""Players can invent skills, and a column for every one could make the file any size."""

_COLUMNS = ["student_id", "name", "group", "last_worked"]
_TALLIES = ["skills_begun", "skills_mastered", "skills_stuck", "reviews_due"]
_WORDS = np.array(["review due" if word == "due" else word for word in PROGRESS], object)

_MONTHS = "january february march april may june july august september october november december"
_MONTH = "|".join(f"{month[:3]}({month[3:]})?" if month[3:] else month for month in _MONTHS.split())
_FORMULA = r"\s*[-=+@\uff0d\uff1d\uff0b\uff20].*|[\t\r\n'].*"
# Whole numbers that a spreadsheet shows and saves unchanged are left as they are.
_NUMBER_OR_DATE = rf"(?![1-9][0-9]{{0,10}}\Z)(?=.*\d)([\d\W]|(?<=\d)[et]|[ap]m|{_MONTH})+"
_NOT_KEPT_AS_TEXT = re.compile(rf"{_FORMULA}|{_NUMBER_OR_DATE}|true|false", re.I | re.S)


def gradebook(summary: ClassSummary) -> bytes:
    """A row for each student and a column for each skill, in UTF-8 with the mark Excel needs."""
    columns = np.sort((-summary.by_skill.sum(axis=1)).argsort(kind="stable")[:MOST_SKILLS])
    scored = ["expected_score"] if summary.test else []
    text = io.StringIO()
    # A spreadsheet that also splits at semicolons must not find a formula inside a name.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(
        [*_COLUMNS, *_TALLIES, *scored, *(as_text(summary.skills[row]) for row in columns)]
    )
    cells = np.full(len(summary.skills), "", object)
    for place, student in enumerate(summary.students):
        cells[summary.skill_rows[student.pairs]] = _WORDS[summary.progress[student.pairs]]
        tally, worked = summary.by_student[place].tolist(), moment(student.active_at)
        score = round(float(summary.scores[place]), 2)
        writer.writerow(
            [
                as_text(student.student_id),
                as_text(summary.person(place).name or ""),
                as_text(student.group or ""),
                f"{worked:%Y-%m-%dT%H:%M:%SZ}" if worked else "",
                *(sum(tally), tally[MASTERED] + tally[DUE], tally[STUCK], tally[DUE]),
                *([score if summary.started[place] else ""] if scored else []),
                *cells[columns].tolist(),
            ]
        )
        cells[summary.skill_rows[student.pairs]] = ""
    return text.getvalue().encode("utf-8-sig")


def as_text(name: str) -> str:
    """The name, after an apostrophe if a spreadsheet would run it or turn it into a number or date.

    >>> [as_text(name) for name in ("Ada", "=1+1", "007", "3/4", "7a", "1042")]
    ['Ada', "'=1+1", "'007", "'3/4", '7a', '1042']
    """
    return f"'{name}" if _NOT_KEPT_AS_TEXT.fullmatch(name) else name
