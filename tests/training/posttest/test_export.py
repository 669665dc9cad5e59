"""The served numbers, one event at a time, are torch's on the whole sequence."""

import numpy as np
import pytest
import torch

from learnstream.models.bundle import Bundle
from learnstream.schemas.event_structs import ProfileStruct, ResumeStruct
from learnstream.schemas.posttest_settings import VARIANTS
from learnstream.training.posttest.batches import Examples
from learnstream.training.posttest.groundwork import lay_groundwork
from learnstream.training.posttest.network import PostTestModule, Shape, export_network
from learnstream.training.posttest.plays import mastery_along, match_plays
from learnstream.training.posttest.prefixes import WITH_PROFILE, WITHOUT_PROFILE
from learnstream.training.posttest.targets import make_targets
from learnstream.training.posttest.topics import records_of
from learnstream.training.posttest.vocabulary import read_play
from tests.training.posttest.classes import make_class, numbers, serve


def examples_of(work):
    return Examples(work.prefixes, work.targets, work.token_rows, work.context, work.offsets)


def as_read(plays):
    return list(map(read_play, plays.values(), mastery_along(plays, Bundle()).values()))


def untrained(events, sheet, loss, attention, *, members=1, with_linear_path=False):
    plays = match_plays(events, sheet).plays
    targets = make_targets(sheet, [sheet.results[student] for student in plays], loss)
    read, folds = as_read(plays), np.arange(len(plays)) % 5
    groundwork = lay_groundwork(read, targets, folds, {}, with_paths=with_linear_path)
    examples = examples_of(groundwork)
    torch.manual_seed(0)
    sizes = examples.inputs, examples.context.shape[-1], examples.offsets.shape[-1]
    modules = [PostTestModule(*sizes, Shape(8, 6, 0.5), attention).eval() for _ in range(members)]
    for module in modules:
        for weights in module.parameters():
            torch.nn.init.normal_(weights, std=0.4)
        if loss == "single-task":
            # Keeps the linear output inside the scale, where clipping hides nothing.
            torch.nn.init.normal_(module.output.weight, std=0.05)
            torch.nn.init.constant_(module.output.bias, 0.5)
    return plays, groundwork, modules


@torch.no_grad()
def outputs_in_torch(modules, examples, version):
    batch = examples.batch(np.arange(len(examples.targets.scores)), version)
    return np.mean([module(*batch[:3]).numpy() for module in modules], axis=0)


def shares_served(groundwork, modules, plays, trust=1.0):
    """Students by stages by outputs: the last forecast before each prefix's next move."""
    stages = len(groundwork.prefixes.stages)
    network = export_network(modules, groundwork.token_rows, trust)
    model = groundwork.model(network, np.zeros((2 * stages, 2), np.float32))
    shares = []
    for play, lengths in zip(plays.values(), groundwork.prefixes.lengths, strict=True):
        (forecasts,) = serve(model, play, batch=1).values()
        rows = numbers([*model.read(model.start()[None]), *filter(None, forecasts)])
        moves = [event.type != "profile" for event in play if event.type != "resume"]
        rows = rows[np.cumsum([0, *moves]).searchsorted(lengths, "right") - 1]
        shares.append(rows[:, 3:] if model.items else rows[:, :1] / model.marking.highest)
    return np.array(shares)


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_serves_what_torch_computes_on_every_prefix(name):
    plays, groundwork, modules = untrained(*make_class(10), *VARIANTS[name])
    examples = examples_of(groundwork)
    expected = examples.targets.marking.shares(outputs_in_torch(modules, examples, WITH_PROFILE))
    assert expected.std(axis=1).min() > 1e-3
    np.testing.assert_allclose(
        shares_served(groundwork, modules, plays), expected, atol=1e-5, rtol=0
    )


def test_resumes_and_later_profiles_are_trained_as_they_are_served():
    events, sheet = make_class(10)
    mixed = []
    for event in events:
        names = {"student_id": event.student_id, "timestamp": event.timestamp}
        if event.event_id == "e3":
            mixed.append(ResumeStruct(event_id="resume", skills=("slope",), **names))
        if event.event_id == "e7":
            mixed.append(
                ProfileStruct(event_id="later", values={"pretest": len(mixed) % 5}, **names)
            )
        mixed.append(event)
    plays, groundwork, modules = untrained(mixed, sheet, "multi-task", "matrix")
    examples = examples_of(groundwork)
    expected = examples.targets.marking.shares(outputs_in_torch(modules, examples, WITH_PROFILE))
    np.testing.assert_allclose(
        shares_served(groundwork, modules, plays), expected, atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("version", [WITHOUT_PROFILE, WITH_PROFILE])
def test_the_default_serves_its_two_paths_plus_the_mean_of_its_members(version):
    # With plays of one length, every prefix ends exactly at its stage.
    events, sheet = make_class(20, moves=(16, 16))
    plays, groundwork, modules = untrained(
        events, sheet, "multi-task", "none", members=2, with_linear_path=True
    )
    if version == WITHOUT_PROFILE:
        plays = {student: play[1:] for student, play in plays.items()}
    examples, path = examples_of(groundwork), groundwork.linear
    weights, intercepts, slopes = (
        np.split(table, 2)[version] for table in (path.weights, path.intercepts, path.slopes)
    )
    abilities = (examples.context[version, ..., :-1] * weights).sum(axis=-1, keepdims=True)
    logits = intercepts + slopes * abilities + 0.5 * outputs_in_torch(modules, examples, version)
    topics = groundwork.topics
    records = records_of(as_read(plays), examples.prefixes, topics.topics)
    weights, usual = (np.split(table, 2)[version] for table in (topics.weights, topics.usual))
    logits += (np.vecdot(records, weights) - usual) @ topics.links
    served = shares_served(groundwork, modules, plays, trust=0.5)
    np.testing.assert_allclose(served, examples.targets.marking.shares(logits), atol=1e-5, rtol=0)
