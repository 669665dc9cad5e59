"""The post-test model as the batch step sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnstream.models.arrays import Floats, Ints, published
from learnstream.models.dense import aligned, by_unit, tiled
from learnstream.models.posttest import kernels
from learnstream.models.posttest.encoding import Encoder, Events
from learnstream.models.posttest.marking import Marking
from learnstream.models.posttest.parts import (
    Attention,
    Composite,
    LinearPath,
    Network,
    Tallies,
    TopicPath,
)
from learnstream.models.posttest.profile import ProfileEncoder
from learnstream.models.posttest.tables import Tables
from learnstream.models.posttest.topics import Topics
from learnstream.schemas.event_structs import PlayStruct
from learnstream.schemas.output_structs import PostTestRecord
from learnstream.schemas.outputs import PostTestForecast

_USUAL_PLAYS_KNOWN = 3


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
        return _tables_of(self)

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

    def familiarity(self, play: Floats) -> float:
        """For one row: 1, and ever less once it has far more play than training saw."""
        amount = play[self.tables.tallies_at : self.tables.profile_at].view(np.float64)[0]
        return float(min(1, _USUAL_PLAYS_KNOWN * self.stages[-1] / max(amount, 1)))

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
        (scores, lows, highs), items = published(numbers[:, :3].T), repeat(self.items)
        shares = (
            map(dict, map(zip, items, published(numbers[:, 3:]))) if self.items else repeat(None)
        )
        return [*map(PostTestRecord, scores, zip(lows, highs, strict=True), shares)]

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


_GATES = (
    "token_gates",
    "score_gates",
    "first_bias",
    "first_recurrent",
    "second_gates",
    "second_bias",
)
_TILED = "first_recurrent", "second_gates", "dense"


def _tables_of(model: PostTestModel) -> Tables:
    """Every model gives the same types, so the kernels are compiled once for all."""
    tallies, profile = len(model.tallies.columns), len(model.profile.columns)
    linear = model.linear or LinearPath(*np.zeros((5, 0, 0)))
    topics = model.topics or TopicPath((), np.zeros((0, 0)), np.zeros((0, 0, 0)), np.zeros((0, 0)))
    network = model.network or _no_network(model, tallies + profile + 1)
    attention = network.attention or Attention(np.zeros((0, 0)), np.zeros(0), np.zeros(0))
    units = len(network.first_recurrent)
    # Attention's sums, the clock and the tallies are doubles, two columns each: a float's sums
    # would stall in a long play.
    memory = 4 * units + (2 * (2 + units) if network.attention else 0)
    records = len(topics.topics) * topics.weights.shape[-1]
    *starts, end = accumulate([memory, 2, 2 * tallies, profile, records])
    counted = np.pad(model.tallies.counted, ((0, 0), (0, -tallies % 64)))
    arrays = {
        "linear": np.hstack([linear.centre, linear.reach, linear.weights]),
        "intercepts": linear.intercepts,
        "slopes": linear.slopes,
        **{name: value for name, value in vars(network).items() if name != "attention"},
        **{name: by_unit(getattr(network, name)) for name in _GATES},
        **{f"attention_{name}": value for name, value in vars(attention).items()},
        "output": network.output.T,
        "links": topics.links,
        "topic_weights": topics.weights,
        "usual": topics.usual,
        "margins": model.margins,
    }
    fields: dict[str, Any] = {
        name: (tiled if name in _TILED else aligned)(array) for name, array in arrays.items()
    }
    fields.update(zip(Tables._fields, starts, strict=False))
    return Tables(
        **fields,
        width=end + end % 2,
        units=units,
        inputs=len(network.dense),
        counted=_copy(np.packbits(counted, axis=1, bitorder="little"), np.uint8).view("<i8"),
        tally_columns=_copy(model.tallies.columns, np.intp),
        usually_known=float(model.profile.usually_known),
        stages=_copy(model.stages, float),
        marks=_copy(model.marking.marks, float),
        lowest=float(model.marking.lowest),
        shares_given=model.marking.linear,
    )


def _no_network(model: PostTestModel, inputs: int) -> Network:
    outputs, nothing = len(model.marking.marks), np.zeros((0, 0))
    return Network(
        token_gates=np.zeros((len(model.tallies.counted), 0)),
        score_gates=np.zeros((len(model.encoder.columns), 0)),
        first_bias=np.zeros(0),
        first_recurrent=nothing,
        second_gates=nothing,
        second_bias=np.zeros(0),
        attention=None,
        dense=np.zeros((inputs, 0)),
        dense_bias=np.zeros(0),
        output=np.zeros((0, outputs)),
        output_bias=np.zeros(outputs),
    )


def _copy(array: NDArray[Any], dtype: type) -> NDArray[Any]:
    return np.array(array, dtype, order="C")
