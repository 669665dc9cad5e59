"""The post-test model as the batch step sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np

from learnstream.models.arrays import Floats, Ints, published
from learnstream.models.posttest import kernels
from learnstream.models.posttest.encoding import Encoder, Events
from learnstream.models.posttest.marking import Marking
from learnstream.models.posttest.parts import (
    Composite,
    LinearPath,
    Network,
    Tallies,
    TopicPath,
)
from learnstream.models.posttest.profile import ProfileEncoder
from learnstream.models.posttest.tables import Tables, tables_of
from learnstream.models.posttest.topics import Topics
from learnstream.schemas.event_structs import PlayStruct
from learnstream.schemas.output_structs import PostTestRecord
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

    def unknown_tokens(self, events: Iterable[PlayStruct]) -> int:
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

    def records(self, numbers: Floats) -> list[PostTestRecord]:
        """Each row of `numbers` as it is published."""
        if not np.isfinite(numbers).all():
            raise ValueError("a post-test forecast is not a finite number")
        items = self.items
        return [
            PostTestRecord(
                row[0], (row[1], row[2]), dict(zip(items, row[3:], strict=False)) or None
            )
            for row in published(numbers)
        ]

    def read(self, play: Floats) -> list[PostTestForecast]:
        """The current forecast for each row."""
        records = self.records(self.numbers(play))
        return [PostTestForecast.model_validate(one, from_attributes=True) for one in records]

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
