"""Bundles that an earlier release wrote, from an invented class. Never write them again."""

import json
from pathlib import Path

import numpy as np
import pytest

from learnstream.models.bundle_files import load_bundle
from learnstream.schemas.canonical import as_struct
from learnstream.schemas.events import parse_event
from tests.training.posttest.classes import numbers, serve

FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.mark.parametrize("name", ["default", "uncertainty-matrix"])
def test_a_stored_model_still_gives_its_scores_and_intervals(name):
    lines = (FORMAT_1 / "play.jsonl").read_bytes().splitlines()
    play = [as_struct(parse_event(line)) for line in lines]
    (forecasts,) = serve(load_bundle(FORMAT_1 / name).posttest, play).values()
    then = json.loads((FORMAT_1 / "forecasts.json").read_bytes())[name]
    np.testing.assert_allclose(numbers(forecasts)[:, :3], then, atol=1e-4, rtol=0)
