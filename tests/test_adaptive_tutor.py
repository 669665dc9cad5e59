"""The guide's loop and the example tutor, run as they are written."""

import csv
import re
import runpy
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def test_the_guides_loop_takes_a_student_through_the_course(monkeypatch, capsys):
    monkeypatch.chdir(ROOT / "examples" / "arithmetic")
    key = {
        row["item"]: row["answer"]
        for row in csv.DictReader(Path("items.csv").read_text().splitlines())
    }
    guide = (ROOT / "docs" / "adaptive-tutor.md").read_text()
    code = guide.partition("```python\n")[2].partition("```")[0]
    exec(code, {"input": lambda prompt: key[prompt.removesuffix(" = ")]})
    first, *between, last, end = capsys.readouterr().out.splitlines()
    assert (first, last, end) == (
        "adding: mastered",
        "dividing: mastered",
        "Every skill is mastered.",
    )
    assert sorted(between) == ["multiplying: mastered", "subtracting: mastered"]


def test_the_example_practises_and_later_reviews(capsys):
    runpy.run_path(str(ROOT / "examples" / "tutor.py"))
    today, later = capsys.readouterr().out.split("Three weeks later")
    assert len(set(re.findall(r"STOP (.+): ", today))) == 3
    assert ("Reviews" in today, "Reviews" in later) == (False, True)
