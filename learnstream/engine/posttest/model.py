"""The post-test model as the batch step sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np

from learnstream.engine.arrays import Floats, Ints, published
from learnstream.engine.posttest import kernels
from learnstream.engine.posttest.encoding import Encoder, Events
from learnstream.engine.posttest.marking import Marking
from learnstream.engine.posttest.parts import (
    Composite,
    LinearPath,
    Network,
    Tallies,
    TopicPath,
)
from learnstream.engine.posttest.profile import ProfileEncoder
from learnstream.engine.posttest.tables import Tables, tables_of
from learnstream.engine.posttest.topics import Topics
from learnstream.schemas.event_structs import AnyPlay
from learnstream.schemas.outputs import PostTestForecast


@dataclass(frozen=True, eq=False)
class PostTestModel(Composite):
    """Forecasts each item of a test, as the sum in logits of whichever paths it has.

    It keeps one float32 row of constant width for each student: the network's memory, the elapsed
    time, the tallies, the profile and the record on each topic.
    """

    encoder: Encoder
    profile: ProfileEncoder
    tallies: Tallies
    linear: LinearPath | None
    """The paper's networks have none."""
    network: Network | None
    """Corrects the other paths. A model that was trained without torch has none."""
    marking: Marking
    stages: Floats
    """The amounts of play that the paths and the interval were fitted at."""
    margins: Floats
    """By stage, the 80% interval's two ends."""
    topics: TopicPath | None = None

    @property
    def items(self) -> Sequence[str]:
        """The items that forecasts name; none if only the total is predicted."""
        return self.marking.items

    @cached_property
    def tables(self) -> Tables:
        return tables_of(self)

    def unknown_tokens(self, events: Iterable[AnyPlay]) -> int:
        """How many actions, targets and locations among the events the model has no word for."""
        return self.encoder.unknown_tokens(events)

    def start(self) -> Floats:
        """The row of a student with no events."""
        tables = self.tables
        row = np.zeros(tables.width, np.float32)
        self.profiles(row)[:] = np.nan
        if len(tables.attention_vector):
            sums = row[len(tables.first_bias) : tables.clock_at].view(np.float64)
            sums[0] = -np.abs(tables.attention_vector).sum()
        return row

    def profiles(self, play: Floats) -> Floats:
        """A view of the profile in each row."""
        return play[..., self.tables.profile_at : self.tables.records_at]

    def advance(
        self, play: Floats, students: Ints, events: Events, gaps: Floats, mastery: Floats
    ) -> Floats:
        """Move `play` on in place, and give the `numbers` after each event.

        `students` gives each event's row of `play`; `gaps` its seconds since the student's
        previous event, NaN where unknown. `mastery` has the `p_mastery` of each skill of each
        answer, just after it; NaN if the bundle has no BKT.
        """
        sums, clock = play.view(np.float64), self.tables.clock_at // 2
        encoded = self.encoder.encode(events, students, gaps, sums, clock)
        contacts, profiles = self._topics.contacts(events), self._profile_cells(events)
        return self._run(play, kernels.Moves(students, encoded, contacts, mastery, profiles))

    def numbers(self, play: Floats, working: kernels.Working | None = None) -> Floats:
        """For each row: the expected score, its interval's two ends, then each item's share.

        `working` is left as the last row had it.
        """
        return self._run(play, kernels.Moves.idle(len(play)), working)

    def read(self, play: Floats) -> list[PostTestForecast]:
        """The current forecast for each row."""
        return [
            PostTestForecast(
                expected_score=score,
                interval=(low, high),
                items=dict(zip(self.items, shares, strict=False)) or None,
            )
            for score, low, high, *shares in published(self.numbers(play))
        ]

    def _run(
        self, play: Floats, moves: kernels.Moves, working: kernels.Working | None = None
    ) -> Floats:
        numbers = np.empty((len(moves.students), 3 + len(self.tables.marks)))
        working = working or kernels.working_for(self.tables)
        kernels.advance(self.tables, play, moves, working, numbers)
        return numbers

    def _profile_cells(self, events: Events) -> Floats:
        cells: list[tuple[float, ...]] = []
        for place, event in enumerate(events):
            if event.type == "profile":
                columns, scores = self.profile.encode(event.values)
                cells += zip(repeat(place), columns.tolist(), scores.tolist())
        return np.array(cells, float).reshape(-1, 3)

    @cached_property
    def _topics(self) -> Topics:
        return Topics(self.topics.topics if self.topics else ())
