"""The game: find out why a river's fish are dying.

Its sizes follow the game of Geden et al. (AAAI 2020): 8 action types, about 100 targets,
24 locations and a test of 17 items. Its content is invented.
"""

from typing import NamedTuple


class Item(NamedTuple):
    """A question. Difficulty is on the logit scale of a student's level."""

    name: str
    skill: str
    difficulty: float


class Activity(NamedTuple):
    """Something to do. With no skill it is a distraction, and teaches nothing."""

    action: str
    target: str
    location: str
    skill: str | None
    usual_seconds: float


_PLACES: dict[str | None, tuple[str, ...]] = {
    "water cycle": ("spring", "weather station", "reservoir"),
    "food webs": ("reed bed", "hatchery", "bird hide"),
    "microbes": ("laboratory", "clinic", "sewage works"),
    "acids and bases": ("quarry", "dye works", "greenhouse"),
    "reading graphs": ("library", "gauge house", "town hall"),
    "fair tests": ("workshop", "test ponds", "school"),
    None: ("camp", "bridge", "market", "boat shed", "meadow", "cafe"),
}
_LESSONS = (
    ("read", "book", 40.0),
    ("talk", "guide", 25.0),
    ("examine", "exhibit", 15.0),
    ("test", "kit", 30.0),
    ("note", "worksheet", 20.0),
)
_DISTRACTIONS = (("play", "toy", 12.0), ("pick_up", "crate", 4.0))
_ITEMS_PER_SKILL = 8
_TEST_LENGTH = 17

MOVE = "move"
SKILLS = tuple(skill for skill in _PLACES if skill)


def _activities(skill: str | None) -> tuple[Activity, ...]:
    return tuple(
        Activity(action, f"{place} {thing}", place, skill, seconds)
        for place in _PLACES[skill]
        for action, thing, seconds in (_LESSONS if skill else _DISTRACTIONS)
    )


def _difficulty(skill: str, rank: float) -> float:
    """Later skills are harder, and so are items of higher rank, from 0 to 1."""
    return 0.2 * SKILLS.index(skill) - 0.5 + 1.6 * (rank - 0.5)


def _practice_items(skill: str) -> tuple[Item, ...]:
    return tuple(
        Item(f"{skill} {number + 1}", skill, _difficulty(skill, number / (_ITEMS_PER_SKILL - 1)))
        for number in range(_ITEMS_PER_SKILL)
    )


def _test_item(number: int) -> Item:
    turn, place = divmod(number, len(SKILLS))
    skill = SKILLS[place]
    # Test questions ask for transfer, so they are harder than the game's.
    return Item(f"q{number + 1}", skill, _difficulty(skill, turn / 2) + 0.6)


ACTIVITIES = {skill: _activities(skill) for skill in _PLACES}
PRACTICE = {skill: _practice_items(skill) for skill in SKILLS}
ITEMS = {skill: tuple(item.name for item in items) for skill, items in PRACTICE.items()}
TEST = tuple(_test_item(number) for number in range(_TEST_LENGTH))
