"""How the post-test model did on students that it was not fitted to."""

from typing import NamedTuple


class PostTestReport(NamedTuple):
    """Errors are in marks, after all play. The baseline predicts the training students' mean."""

    log_students: int
    sheet_students: int
    matched: int
    events_after_test: int
    validation_students: int
    rmse: float
    baseline_rmse: float
    r2: float
    units: int
    dense: int
    dropout: float
    loss_weights: dict[str, float]
    """By item; empty unless the loss is uncertainty-weighted."""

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
        return lines
