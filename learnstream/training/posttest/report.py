"""How the post-test model did on students that it was not fitted to."""

from typing import NamedTuple

from learnstream.models.arrays import Floats
from learnstream.training.tables import Table


class PostTestReport(NamedTuple):
    """The post-test's part of the report. Errors are in marks, after all play."""

    log_students: int
    sheet_students: int
    matched: int
    events_after_test: int
    validation_students: int
    rmse: float
    baseline_rmse: float
    r2: float
    shape: tuple[int, int, float] | None
    """The networks' LSTM units, dense units and dropout; None without networks."""
    linked_items: int
    """How many test items draw on particular skills or items of the log."""
    profile_effects: dict[str, tuple[float, float]]
    """By profile column, how far it can move a forecast before any play and after all of it."""
    loss_weights: dict[str, float]
    """By item; empty unless the loss is uncertainty-weighted."""
    held_out: dict[str, Floats]
    """By student: each output's share after all their play, as if they had not been trained on."""

    def lines(self) -> list[str]:
        """The report for a person."""
        lines = [
            f"Post-test: fitted to {self.matched:,} students, of {self.sheet_students:,} in the "
            f"post-test and {self.log_students:,} in the log.",
            f"Post-test, on {self.validation_students:,} validation students: RMSE "
            f"{self.rmse:.2f} marks, against {self.baseline_rmse:.2f} for the mean "
            f"(R² {self.r2:.2f}).",
        ]
        if self.events_after_test:
            lines.insert(1, f"Left out {self.events_after_test:,} events dated after taken_at.")
        if self.linked_items:
            lines.append(f"Test items that draw on particular skills: {self.linked_items:,}.")
        if self.profile_effects:
            lines.append("A profile column alone moves the forecast by up to, in marks:")
            rows = [
                [name, *(f"{marks:.2f}" for marks in effects)]
                for name, effects in self.profile_effects.items()
            ]
            table = Table("", ["Column", "Before play", "After play"], rows)
            lines += [f"  {line}" for line in table.text().splitlines()]
        return lines
