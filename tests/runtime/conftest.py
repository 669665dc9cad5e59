"""The gateway tests' fixtures: a cluster with one worker, a fresh course, and a trained engine."""

from tests.web.conftest import cluster, course, demo_engine

__all__ = ["cluster", "course", "demo_engine"]
