"""Which host a command works on."""

import pytest

from learnstream.cli import status
from learnstream.hosts.opening import Cluster
from learnstream.schemas.errors import InputError


@pytest.mark.parametrize(
    ("flags", "variables", "on_cluster"),
    [
        ([], [], True),
        (["--data", "folder"], [], False),
        ([], ["DATA"], False),
        (["--kafka", "127.0.0.1:1"], ["DATA"], True),
        (["--data", "folder"], ["KAFKA"], False),
        ([], ["DATA", "KAFKA"], True),
    ],
)
def test_a_flag_beats_the_environment_where_kafka_wins(
    run, monkeypatch, flags, variables, on_cluster
):
    chosen = []
    monkeypatch.setattr(status, "operate", lambda settings, _: chosen.append(settings))
    for name in variables:
        monkeypatch.setenv(f"LEARNSTREAM_{name}", "given")
    run("status", "--json", *flags)
    assert isinstance(chosen[0], Cluster) == on_cluster


def test_both_flags_are_refused(run):
    with pytest.raises(InputError, match="not both"):
        run("erase", "s1", "--data", "folder", "--kafka", "127.0.0.1:1")
