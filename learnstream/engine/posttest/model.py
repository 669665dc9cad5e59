"""The post-test model as the batch step sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from learnstream.engine.arrays import Floats, Ints, published
from learnstream.engine.posttest.encoding import Encoded, Encoder
from learnstream.engine.posttest.linear import LinearPath
from learnstream.engine.posttest.marking import Marking
from learnstream.engine.posttest.network import Network
from learnstream.engine.posttest.parts import Composite
from learnstream.engine.posttest.profile import ProfileEncoder
from learnstream.engine.posttest.stages import stage_mix
from learnstream.engine.posttest.tallies import Tallies, rates
from learnstream.engine.records import PostTestRecord
from learnstream.engine.waves import in_waves
from learnstream.schemas.event_structs import AnyAction, AnyPlay, AnyProfile, AnyResponse
from learnstream.schemas.outputs import PostTestForecast


@dataclass(frozen=True, eq=False)
class PostTestModel(Composite):
    """Keeps one float32 row of constant width for each student.

    The row is the network's memory, the elapsed time, the tallies and the profile. Time and
    tallies are doubles, two columns each, so that they stay exact however long the play.
    """

    encoder: Encoder
    profile: ProfileEncoder
    tallies: Tallies
    linear: LinearPath | None
    """The network corrects this path. The paper's variants have none."""
    network: Network
    marking: Marking
    stages: Floats
    """The amounts of play that the linear path and the interval were fitted at."""
    margins: Floats
    """The 80% interval's two ends, in the rows that `stage_mix` weighs."""

    @property
    def items(self) -> Sequence[str]:
        """The items that forecasts name; none if only the total is predicted."""
        return self.marking.items

    def unknown_tokens(self, events: Iterable[AnyPlay]) -> int:
        """How many actions, targets and locations among the events the model has no word for."""
        return self.encoder.unknown_tokens(events)

    def start(self) -> Floats:
        """The row of a student with no events."""
        memory, _, _, profile = self._layout
        row = np.zeros(profile.stop + profile.stop % 2, np.float32)
        row[memory], row[profile] = self.network.start(), np.nan
        return row

    def advance(
        self,
        play: Floats,
        students: Ints,
        events: Sequence[AnyAction | AnyResponse | AnyProfile],
        gaps: Floats,
    ) -> list[PostTestRecord]:
        """Move `play` on in place, and give the forecast after each event.

        `students` gives each event's row of `play`; `gaps` its seconds since the student's
        previous event, NaN where unknown.
        """
        order, waves = in_waves(students)
        students, events = students[order], [events[place] for place in order.tolist()]
        clocks = play[:, self._layout[1]].view(np.float64)[:, 0]
        elapsed = clocks.tolist()
        encoded = self.encoder.encode(events, students.tolist(), gaps[order].tolist(), elapsed)
        clocks[:] = elapsed
        numbers = self._numbers(self._step(play, students, events, encoded, waves))
        return self._forecasts(numbers[order.argsort()])

    def read(self, play: Floats) -> list[PostTestForecast]:
        """The current forecast for each row."""
        records = self._forecasts(self._numbers(play))
        return [PostTestForecast.model_validate(record, from_attributes=True) for record in records]

    def _step(
        self,
        play: Floats,
        students: Ints,
        events: Sequence[AnyAction | AnyResponse | AnyProfile],
        encoded: Encoded,
        waves: list[slice],
    ) -> Floats:
        """Move `play` on in place, and give the row after each event."""
        memory, _, tallies, profile = self._layout
        projected, increments = self.network.project(encoded), self.tallies.increments(encoded)
        after = np.empty((len(events), play.shape[1]), np.float32)
        for wave in waves:
            who = students[wave]
            # Mode "clip" only spares numpy a buffer: every index is in range.
            rows = play.take(who, axis=0, out=after[wave], mode="clip")
            totals = rows[:, tallies].view(np.float64)
            totals += increments[wave]
            self.network.step(rows[:, memory], projected[wave])
            for place, event in enumerate(events[wave]):
                if event.type == "profile":
                    rows[place, memory] = play[who[place], memory]
                    self.profile.update(rows[place, profile], event.values)
            play[who] = rows
        return after

    def _numbers(self, rows: Floats) -> Floats:
        """For each row: the expected score, the interval's ends, and the shares."""
        memory, _, tallies, profile = self._layout
        totals = rows[:, tallies].view(np.float64)
        scores, completeness = self.profile.read(rows[:, profile])
        mix = stage_mix(self.stages, totals[:, 0], completeness)
        if self.linear:
            inputs = np.concatenate([rates(totals), scores], axis=1)
            features, outputs = self.linear.read(mix, inputs)
            outputs += self.network.read(rows[:, memory], [features, completeness])
        else:
            outputs = self.network.read(rows[:, memory], [scores, completeness])
        shares = self.marking.shares(outputs)
        score = self.marking.score(shares)
        interval = self.marking.interval(score, mix @ self.margins)
        return np.concatenate([score[:, None], interval, shares], axis=1)

    def _forecasts(self, numbers: Floats) -> list[PostTestRecord]:
        items = self.items
        return [
            PostTestRecord(
                row[0], (row[1], row[2]), dict(zip(items, row[3:], strict=False)) or None
            )
            for row in published(numbers)
        ]

    @cached_property
    def _layout(self) -> list[slice]:
        memory, tallies = len(self.network.start()), len(self.tallies.columns)
        widths = [0, memory, 2, 2 * tallies, len(self.profile.columns)]
        return [slice(*edges) for edges in pairwise(accumulate(widths))]
