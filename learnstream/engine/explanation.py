"""Splitting a student's expected score into named parts that add up.

Each input's effect on the items' logits is exact for the linear paths. Through a curve, such as
the network's tanh or an item's sigmoid, the change is shared among the inputs in proportion to
what each put in (the rescale rule of Shrikumar, Greenside and Kundaje, 2017).
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from learnstream.engine.engine import Engine
from learnstream.engine.state import StudentState
from learnstream.models.arrays import Floats, published
from learnstream.models.posttest.encoding import (
    ANSWER_KINDS,
    FIRST_TOKEN,
    NUMBER,
    TIME_COLUMNS,
)
from learnstream.models.posttest.kernels import Working, working_for
from learnstream.models.posttest.model import PostTestModel
from learnstream.models.posttest.parts import Key
from learnstream.models.posttest.topics import ALL_ANSWERS
from learnstream.schemas.explanation import Explanation, Part, PartKind
from learnstream.schemas.identity import StudentKey

_Label = tuple[PartKind, str]

_ANSWERS: _Label = ("play", "answers overall")
_ORDER: _Label = ("play", "order of play")
_OTHER: _Label = ("play", "other play")
_PLAY_NAMED = 8
_NO_CHANGE = 1e-9


def explain(engine: Engine, key: StudentKey, state: StudentState) -> Explanation | None:
    """Why the student's forecast is what it is; None if the course has no post-test model."""
    course = engine.course(key[0])
    state.check_model(course.id)
    if (model := course.bundle.posttest) is None:
        return None
    row = np.frombuffer(state.play, np.float32).copy() if state.play else model.start()
    score, parts = split_score(model, row)
    return Explanation(
        course=key[0],
        student_id=key[1],
        generation=state.generation,
        seq=state.seq,
        model=course.id,
        expected_score=score,
        parts=parts,
    )


def split_score(model: PostTestModel, row: Floats) -> tuple[float, list[Part]]:
    """The expected score of one student's row, and its parts. Minor play is taken together."""
    working = working_for(model.tables)
    score = published(model.numbers(row[None], working))[0][0]
    effects = _effects_on_outputs(model, working)
    # A profile value that is missing counts as the mean, and so belongs to the baseline.
    missing = np.flatnonzero(np.isnan(model.profiles(row))) - len(model.profile.columns)
    effects[len(working.inputs) - 1 + missing] = 0
    outputs = working.outputs.astype(float)
    steepness = _mean_slope(model.marking.shares, outputs - effects.sum(axis=0), outputs)
    by_label: defaultdict[_Label, float] = defaultdict(float)
    for label, marks in zip(
        _labels(model), effects @ (steepness * model.marking.marks), strict=True
    ):
        by_label[label] += marks

    play = sorted(
        (one for one in by_label if one[0] == "play"), key=lambda one: -abs(by_label[one])
    )
    for label in play[_PLAY_NAMED:]:
        by_label[_OTHER] += by_label.pop(label)
    rounded = zip(by_label, published(np.array([*by_label.values()])), strict=True)
    parts = [Part(kind=kind, name=name, marks=marks) for (kind, name), marks in rounded if marks]
    parts.sort(key=lambda part: -abs(part.marks))
    (baseline,) = published(np.array([score - sum(part.marks for part in parts)]))
    return score, [Part(kind="baseline", name="baseline", marks=baseline), *parts]


def _effects_on_outputs(model: PostTestModel, working: Working) -> Floats:
    """A row for each of `_labels`. How complete the profile is belongs to the baseline."""
    tables, mix = model.tables, working.mix.astype(float)
    effects = np.zeros((tables.inputs - 1, len(tables.marks)))
    if network := model.network:
        into_hidden = working.inputs[:-1, None].astype(float) * network.dense[:-1]
        at_rest = network.dense_bias + working.inputs[-1] * network.dense[-1].astype(float)
        steepness = _mean_slope(np.tanh, at_rest, at_rest + into_hidden.sum(axis=0))
        effects += (into_hidden * steepness) @ network.output
    if model.linear:
        features = slice(tables.units, len(effects))
        ability = working.inputs[features] * (mix @ model.linear.weights)
        effects[features] += np.outer(ability, mix @ tables.slopes)
    if model.topics:
        return np.vstack([effects, working.by_topic[:, None] * tables.links])
    by_input: Floats = effects
    return by_input


def _mean_slope(curve: Callable[[Floats], Floats], start: Floats, end: Floats) -> Floats:
    end = np.where(abs(end - start) < _NO_CHANGE, start + _NO_CHANGE, end)
    slopes: Floats = (curve(end) - curve(start)) / (end - start)
    return slopes


def _labels(model: PostTestModel) -> list[_Label]:
    """For the dense layer's inputs but the last, then for the topics."""
    labels = [_ORDER] * model.tables.units
    if model.linear:
        labels += [_tally_label(model, tally) for tally in range(len(model.tallies.columns))]
    labels += [("profile", name) for name, _ in model.profile.columns]
    return labels + [
        _topic_label(tuple(key)) for key in (model.topics.topics if model.topics else ())
    ]


def _topic_label(topic: Key) -> _Label:
    if topic == ALL_ANSWERS:
        return _ANSWERS
    return ("skill", str(topic[1])) if topic[0] == "skill" else ("play", f"item: {topic[1]}")


def _tally_label(model: PostTestModel, tally: int) -> _Label:
    """A tally of one token is named for that token, and one of all events for its column."""
    tokens = np.flatnonzero(model.tallies.counted[FIRST_TOKEN:, tally])
    column, columns = model.tallies.columns[tally], model.encoder.columns
    if tally == 0:
        return "play", "amount of play"
    if len(tokens) == 1:
        kind, name = model.encoder.tokens[tokens[0]]
        return _ANSWERS if kind in ANSWER_KINDS else ("play", f"{kind}: {name}")
    key = tuple(columns[column])
    if key in TIME_COLUMNS:
        return "play", "pace"
    if key[0] in ANSWER_KINDS:
        return "skill", str(key[1])
    return "play", f"value: {key[1]}" if key[0] == NUMBER else f"{key[1]}: {key[2]}"
