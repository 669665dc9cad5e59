"""A simulated class playing an invented science game. No real student's data is in it."""

from learnstream.simulation.classroom import SimulatedClass, enrol, simulate_class
from learnstream.simulation.files import write_class
from learnstream.simulation.game import ITEMS, SKILLS
from learnstream.simulation.student import SimulatedStudent

__all__ = [
    "ITEMS",
    "SKILLS",
    "SimulatedClass",
    "SimulatedStudent",
    "enrol",
    "simulate_class",
    "write_class",
]
