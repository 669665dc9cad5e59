"""A simulated class that plays live. docs/gateway.md gives the commands that make its bundle."""

from pathlib import Path

BUNDLE = Path(__file__).parent / "bundle"
NOTICE = "Simulated class: none of these students is real"
