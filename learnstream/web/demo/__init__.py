"""A simulated class that plays live. docs/class-page.md gives the commands that make its bundle."""

from pathlib import Path

from pydantic import ConfigDict

from learnstream.simulation import ITEMS
from learnstream.simulation.game import TEST
from learnstream.web.settings import GatewaySettings

BUNDLE = Path(__file__).parent / "bundle"
ITEM_SKILLS = {item: (skill,) for skill, items in ITEMS.items() for item in items}
UNIT_TEST = {"test": "unit-1", "items": [{"item": x.name, "skills": [x.skill]} for x in TEST]}
LESSON_OVER = (
    "The simulated lesson is over: every student has finished or is stuck. "
    "Resume a student's practice, and they play on."
)


class DemoSettings(GatewaySettings):
    """The demo's own gateway, whose notice changes when the lesson ends."""

    model_config = ConfigDict(frozen=False)

    notice: str | None = "Simulated class: none of these students is real."
    game_link: str | None = "game/"
