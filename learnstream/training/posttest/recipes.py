"""From settings to the networks that are tried."""

from itertools import product

from learnstream.schemas.posttest_settings import DEFAULT_MODEL, VARIANTS, PostTestSettings
from learnstream.training.posttest.descent import Recipe
from learnstream.training.posttest.module import Shape

ENSEMBLE = 2
PAPER_GRID = [Shape(*sizes) for sizes in product((32, 64, 128), (32, 64, 128), (0.33, 0.66))]

_PAPER_PATIENCE = 15
_LEAST_PATIENCE = 5
_PATIENCE_IN_EVENTS = 400_000


def recipes_for(settings: PostTestSettings, events: int) -> list[Recipe]:
    """One recipe, or one for each point of the grid. `events` is the size of an epoch."""
    recipe = Recipe(
        loss="multi-task",
        attention="none",
        shape=Shape(units=24, dense=32, dropout=0.2),
        corrects=True,
        whole_play=settings.posttest_whole_play,
        epochs=settings.posttest_epochs,
        patience=min(max(_PATIENCE_IN_EVENTS // events, _LEAST_PATIENCE), _PAPER_PATIENCE),
        learning_rate=8e-3,
        weight_decay=0.5,
        averaged_epochs=1.5,
    )
    if settings.posttest_model != DEFAULT_MODEL:
        loss, attention = VARIANTS[settings.posttest_model]
        recipe = recipe._replace(
            loss=loss,
            attention=attention,
            shape=Shape(units=32, dense=64, dropout=0.33),
            corrects=False,
            patience=_PAPER_PATIENCE,
            learning_rate=2e-3,
            weight_decay=0.0,
            averaged_epochs=0.0,
        )
    shapes = PAPER_GRID if settings.posttest_grid else [recipe.shape]
    return [recipe._replace(shape=shape) for shape in shapes]
