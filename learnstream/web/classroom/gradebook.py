"""The class as a CSV file for a spreadsheet."""

import csv
import io
import re

import numpy as np

from learnstream.web.classroom.progress import DUE, PLACED, PROGRESS, STUCK, moment
from learnstream.web.classroom.summary import ClassSummary

MOST_SKILLS = 1000
"""Players can invent skills, and a column for every one could make the file any size."""

_COLUMNS = ["student_id", "name", "group", "last_worked"]
_TALLIES = ["skills_begun", "skills_mastered", "skills_stuck", "reviews_due"]
_NOW = ["review due" if word == "due" else word for word in PROGRESS]
_WORDS = np.array(
    [_NOW, [word if word == "mastered" else f"mastered, {word}" for word in _NOW]], object
)
"""By whether the skill was ever mastered, and by how it stands now."""

_MONTHS = "january february march april may june july august september october november december"
_MONTH = "|".join([*_MONTHS.split(), *(month[:3] for month in _MONTHS.split()), "sept"])
_FORMULA = r"[-=+@\uff0d\uff1d\uff0b\uff20].*"
# Whole numbers that a spreadsheet shows and saves unchanged are left as they are.
_NUMBER = r"(?![1-9][0-9]{0,10}\Z|0\Z)\(?[$£€]?[.,]?\d[\d.,]*(e[-+]?\d+|\s?[%€]|\s\d+/\d+)?\)?"
_TIME = r"\d+(:\d*){1,2}([.,]\d+)?(\s?[ap]m?)?|\d\d?(\s[ap]|\s?[ap]m)"
_DATE = (
    r"(\d\d?|\d{4})[-/]\d\d?([-/]\d{1,4})?|\d\d?[-/]\d{4}|\d+\.\d+\.\d+"
    rf"|(\d{{1,4}}[-/. ]*({_MONTH})|({_MONTH})[-/. ]*\d{{1,4}})([-/., ]+\d{{1,4}})?"
)
_CONSTANT = r"true|false|#n/a|#name\?|#(div/0|null|num|ref|value)!"
_NOT_KEPT_AS_TEXT = re.compile(
    rf"[\t\r\n'].*|\s*({_FORMULA}|{_NUMBER}|{_TIME}|({_DATE})([ t]({_TIME}))?|{_CONSTANT})\s*",
    re.I | re.S,
)


def gradebook(summary: ClassSummary) -> bytes:
    """A row for each student and a column for each skill, in UTF-8 with the mark Excel needs."""
    columns = np.sort((-summary.by_skill.sum(axis=1)).argsort(kind="stable")[:MOST_SKILLS])
    scored = ["expected_score"] if summary.test else []
    text = io.StringIO()
    # A spreadsheet that also splits at semicolons must not find a formula inside a name.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(
        _headings([*_COLUMNS, *_TALLIES, *scored], [summary.skills[n] for n in columns])
    )
    words = _WORDS[summary.pairs["earned"].astype(np.uint8), summary.progress]
    cells = np.full(len(summary.skills), "", object)
    for place, student in enumerate(summary.students):
        cells[summary.skill_rows[student.pairs]] = words[student.pairs]
        tally, worked = summary.by_student[place].tolist(), moment(student.active_at)
        score = round(float(summary.scores[place]), 2)
        writer.writerow(
            [
                as_text(student.student_id),
                as_text(summary.person(place).name or ""),
                as_text(student.group or ""),
                f"{worked:%Y-%m-%dT%H:%M:%SZ}" if worked else "",
                *(sum(tally) - tally[PLACED], int(summary.earned[place]), tally[STUCK], tally[DUE]),
                *([score if summary.started[place] else ""] if scored else []),
                *cells[columns].tolist(),
            ]
        )
        cells[summary.skill_rows[student.pairs]] = ""
    return text.getvalue().encode("utf-8-sig")


def _headings(own: list[str], skills: list[str]) -> list[str]:
    """A skill that is named like one of the gradebook's own columns gets " (skill)" added."""
    taken, headings = {*own, *skills}, [*own]
    for name in skills:
        heading = name
        while name.lower() in own and heading in taken:
            heading += " (skill)"
        headings.append(as_text(heading))
    return headings


def as_text(name: str) -> str:
    """The name, after an apostrophe if a spreadsheet would run it or turn it into a number or date.

    >>> [as_text(name) for name in ("Ada", "=1+1", "007", "3/4", "7a", "1042")]
    ['Ada', "'=1+1", "'007", "'3/4", '7a', '1042']
    """
    return f"'{name}" if _NOT_KEPT_AS_TEXT.fullmatch(name) else name
