"""The post-test model as the batch step sees it."""

from collections.abc import Sequence
from dataclasses import dataclass

from learnstream.engine.arrays import Floats, Ints
from learnstream.engine.parameters import Parameters
from learnstream.schemas.events import Action, Profile, Response
from learnstream.schemas.outputs import PostTestForecast


@dataclass(frozen=True, eq=False)
class PostTestModel(Parameters):
    """Keeps one float32 row of constant width for each student."""

    def start(self) -> Floats:
        """The row of a student with no events."""
        raise NotImplementedError

    def advance(
        self,
        play: Floats,
        students: Ints,
        events: Sequence[Action | Response | Profile],
        gaps: Floats,
    ) -> tuple[Floats, list[PostTestForecast]]:
        """The rows after the events, and the forecast after each event.

        `students` gives each event's row of `play`; `gaps` its seconds since the student's
        previous event, NaN where unknown.
        """
        raise NotImplementedError

    def read(self, play: Floats) -> list[PostTestForecast]:
        """The current forecast for each row."""
        raise NotImplementedError
