import hashlib
import json
import sys

import pytest

from learnstream.schemas.canonical import canonical_json
from tests.support.processes import run_cli
from tests.training.answers import simulated_answers

EXTRA = ("torch", "scipy", "sklearn", "matplotlib")


def without(*libraries):
    """Runs the command as if these were not installed."""
    hide = f"import sys; sys.modules.update(dict.fromkeys({libraries}))"
    return sys.executable, "-c", f"{hide}; from learnstream.cli.app import main; main()"


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "log.jsonl"
    path.write_bytes(b"\n".join(map(canonical_json, simulated_answers(6))))
    return path


def test_classic_models_train_without_torch_and_their_table_without_the_extra(log, tmp_path):
    fitted, copied, table = tmp_path / "new/fitted", tmp_path / "copied", tmp_path / "bkt.csv"
    done = run_cli("train", log, "--only", "bkt,pfm", "--out", fitted, launcher=without("torch"))
    assert not done.stdout
    assert "100%" in done.stderr and "baseline" in done.stderr
    manifest = (fitted / "bundle.json").read_text()
    digests = json.loads(manifest)["provenance"]["files_sha256"]
    assert digests == [hashlib.sha256(log.read_bytes()).hexdigest()]
    assert "log.jsonl" not in manifest

    table.write_text(run_cli("parameters", "--model", fitted, launcher=without(*EXTRA)).stdout)
    run_cli("train", "--bkt-params", table, "--out", copied, launcher=without(*EXTRA))
    assert run_cli("parameters", "--model", copied).stdout == table.read_text()


def test_without_the_extra_the_message_says_what_to_install(log, tmp_path):
    done = run_cli("train", log, "--out", tmp_path / "b", launcher=without(*EXTRA), exits=1)
    assert "pip install 'learnstream[fit]'" in done.stderr
    assert not (tmp_path / "b").exists()


def test_mistaken_arguments_are_refused_before_any_work(log, tmp_path):
    for arguments, cause in [
        (["--out", tmp_path], "give logs"),
        ([log, "--bkt-params", log, "--out", tmp_path], "without logs"),
        ([log, "--out", log / "bundle"], "cannot write"),
    ]:
        assert cause in run_cli("train", *arguments, exits=2).stderr
