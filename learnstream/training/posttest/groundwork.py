"""All of the post-test model that is fitted before its network, and without torch."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from learnstream.models.arrays import Floats, Ints
from learnstream.models.posttest.encoding import FIRST_TOKEN, Encoder
from learnstream.models.posttest.model import PostTestModel
from learnstream.models.posttest.parts import LinearPath, Network, Tallies, TopicPath
from learnstream.models.posttest.profile import ProfileEncoder
from learnstream.training.posttest.linear import fit_linear
from learnstream.training.posttest.prefixes import Prefixes, make_prefixes
from learnstream.training.posttest.tallies import fit_tallies, of_answers, play_counter
from learnstream.training.posttest.targets import Targets
from learnstream.training.posttest.topics import fit_topics
from learnstream.training.posttest.vocabulary import Play, fit_encoder, fit_profile_encoder


class Groundwork(NamedTuple):
    """The parts around the network, and the examples to train it on."""

    encoder: Encoder
    profile: ProfileEncoder
    tallies: Tallies
    linear: LinearPath | None
    topics: TopicPath | None
    prefixes: Prefixes
    targets: Targets
    context: Floats
    """What is joined to the network's pooled play: versions by students by stages by inputs."""
    offsets: Floats
    """The paths' logits for students as if held out: versions by students by stages by outputs."""

    @property
    def token_rows(self) -> int:
        return FIRST_TOKEN + len(self.encoder.tokens)

    def model(self, network: Network | None, margins: Floats) -> PostTestModel:
        """The finished model."""
        return PostTestModel(
            encoder=self.encoder,
            profile=self.profile,
            tallies=self.tallies,
            linear=self.linear,
            network=network,
            marking=self.targets.marking,
            stages=self.prefixes.stages,
            margins=margins,
            topics=self.topics,
        )


def lay_groundwork(
    plays: Sequence[Play],
    targets: Targets,
    folds: Ints,
    item_skills: Mapping[str, Sequence[str]],
    *,
    with_paths: bool,
) -> Groundwork:
    """Fit the encoders, and the two paths unless the network is to stand alone."""
    encoder, profile = fit_encoder(plays), fit_profile_encoder(plays)
    prefixes = make_prefixes(plays, encoder, profile)
    if with_paths:
        tallies, totals = fit_tallies(encoder, prefixes)
        fit = fit_linear(totals, of_answers(encoder, tallies), prefixes, targets)
        topics, (linear, known, offsets) = fit_topics(
            plays, prefixes, targets, fit, folds, item_skills
        )
    else:
        tallies, linear, topics = play_counter(encoder), None, None
        known = np.stack([np.zeros_like(prefixes.profiles), prefixes.profiles])
        offsets = np.zeros((*known.shape[:-1], targets.shares.shape[1]), np.float32)
    completeness = np.stack([np.zeros_like(prefixes.completeness), prefixes.completeness])
    context = np.concatenate([known, completeness], axis=-1)
    return Groundwork(
        encoder, profile, tallies, linear, topics, prefixes, targets, context, offsets
    )
