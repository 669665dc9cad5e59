import json
from dataclasses import replace

import pytest

from learnstream.models.bundle_files import (
    MANIFEST,
    WEIGHTS,
    bundle_id,
    load_bundle,
    save_bundle,
)
from learnstream.schemas.errors import InputError
from tests.engine.helpers import answers, bkt_bundle, engine_for, outcomes

BUNDLE = bkt_bundle(0.2, 0.1, 0.3, 0.05)


@pytest.fixture
def folder(tmp_path):
    save_bundle(BUNDLE, tmp_path)
    return tmp_path


def test_a_saved_bundle_gives_the_same_outputs(folder):
    events = answers("10111")
    assert outcomes(engine_for(load_bundle(folder)), events) == outcomes(engine_for(BUNDLE), events)


def test_the_id_follows_the_parameters_and_not_the_provenance():
    assert bundle_id(replace(BUNDLE, provenance={"seed": 7})) == bundle_id(BUNDLE)
    assert bundle_id(bkt_bundle(0.2, 0.1, 0.3, 0.06)) != bundle_id(BUNDLE)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        (WEIGHTS, lambda content: content[:-1] + bytes([content[-1] ^ 1])),
        (WEIGHTS, lambda content: content[:-8]),
        (WEIGHTS, lambda content: b""),
        (MANIFEST, lambda content: content[:40]),
        (MANIFEST, lambda content: content.replace(b"slope", b"slant")),
        (MANIFEST, lambda content: b"[]"),
        (MANIFEST, lambda content: b"\xff\xfe\xfd"),
    ],
)
def test_a_damaged_bundle_is_refused(folder, name, damage):
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        load_bundle(folder)


def test_a_missing_file_is_named(folder):
    (folder / WEIGHTS).unlink()
    with pytest.raises(InputError, match=WEIGHTS):
        load_bundle(folder)


def test_a_bundle_of_a_later_format_asks_for_an_upgrade(folder):
    manifest = json.loads((folder / MANIFEST).read_text())
    (folder / MANIFEST).write_text(json.dumps(manifest | {"format": 99}))
    with pytest.raises(InputError, match="upgrade"):
        load_bundle(folder)


def test_parameters_that_are_not_finite_are_never_written(tmp_path):
    with pytest.raises(InputError, match="not finite"):
        save_bundle(bkt_bundle("nan", 0.1, 0.2, 0.1), tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()
