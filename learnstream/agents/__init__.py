"""The Faust app that a worker runs: its agents, their feed, and its health."""
