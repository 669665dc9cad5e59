"""Blackboard's results by question and user, where a teacher's score replaces the test's own."""

from learnstream.formats.layouts import native
from learnstream.formats.layouts.layout import Layout
from learnstream.formats.marks import is_missing

HEADINGS = ("Username", "Question", "Possible Points", "Auto Score", "Manual Score")


def fits(layout: Layout) -> bool:
    return layout.table.has(*HEADINGS)


def lay_out(layout: Layout) -> None:
    auto, manual = map(layout.table.need, HEADINGS[-2:])
    layout.name = "Blackboard results"
    for name, column in zip(("student_id", "item", "out_of", "correct"), HEADINGS, strict=False):
        layout.take(name, column)
    if "correct" in layout.getters and layout.places[layout.getters["correct"]] == auto:
        layout.getters["correct"] = lambda row: row[auto if is_missing(row[manual]) else manual]
        layout.used.add(manual)
    native.lay_out(layout)
