"""All of the model that is fitted before its network."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from learnstream.engine.arrays import Floats
from learnstream.engine.posttest.encoding import FIRST_TOKEN, Encoder
from learnstream.engine.posttest.linear import LinearPath
from learnstream.engine.posttest.model import PostTestModel
from learnstream.engine.posttest.profile import ProfileEncoder
from learnstream.engine.posttest.tallies import Tallies
from learnstream.training.posttest.batches import Examples
from learnstream.training.posttest.export import export_network
from learnstream.training.posttest.linear import fit_linear
from learnstream.training.posttest.module import PostTestModule
from learnstream.training.posttest.prefixes import make_prefixes
from learnstream.training.posttest.tallies import fit_tallies, of_answers, play_counter
from learnstream.training.posttest.targets import Targets
from learnstream.training.posttest.vocabulary import Play, fit_encoder, fit_profile_encoder


class Groundwork(NamedTuple):
    """The parts around the network, and the examples to train it on."""

    encoder: Encoder
    profile: ProfileEncoder
    tallies: Tallies
    linear: LinearPath | None
    examples: Examples

    def model(
        self, modules: Sequence[PostTestModule], trust: float, margins: Floats
    ) -> PostTestModel:
        """The finished model, with `trust` times the modules' mean as its network."""
        return PostTestModel(
            encoder=self.encoder,
            profile=self.profile,
            tallies=self.tallies,
            linear=self.linear,
            network=export_network(modules, self.examples.token_rows, trust),
            marking=self.examples.targets.marking,
            stages=self.examples.prefixes.stages,
            margins=margins,
        )


def lay_groundwork(plays: Sequence[Play], targets: Targets, with_linear_path: bool) -> Groundwork:
    """The network is joined to the linear path's features, or without one to the profile."""
    encoder, profile = fit_encoder(plays), fit_profile_encoder(plays)
    prefixes = make_prefixes(plays, encoder, profile)
    if with_linear_path:
        tallies, totals = fit_tallies(encoder, prefixes)
        linear, known, offsets = fit_linear(totals, of_answers(encoder, tallies), prefixes, targets)
    else:
        tallies, linear = play_counter(encoder), None
        known = np.stack([np.zeros_like(prefixes.profiles), prefixes.profiles])
        offsets = np.zeros((*known.shape[:-1], targets.shares.shape[1]), np.float32)
    completeness = np.stack([np.zeros_like(prefixes.completeness), prefixes.completeness])
    context = np.concatenate([known, completeness], axis=-1)
    examples = Examples(prefixes, targets, FIRST_TOKEN + len(encoder.tokens), context, offsets)
    return Groundwork(encoder, profile, tallies, linear, examples)
