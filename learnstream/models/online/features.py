"""The online model's features, with the priors of their weights.

A new feature is one function, and one line in `FEATURES`. Numba compiles the function, so it may
use arithmetic, `math`, and helpers that are marked `@arithmetic`.
"""

# mypy: disable-error-code="no-any-return"

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from learnstream.models.arrays import Row
from learnstream.models.compiled import arithmetic
from learnstream.models.online.memory import FIRST_SPAN, HOUR, MINUTE, fading, freshness

ANY, RAISES, LOWERS = (-math.inf, math.inf), (0.0, math.inf), (-math.inf, 0.0)


class Prior(NamedTuple):
    """The Gaussian prior of a feature's weight."""

    mean: float
    deviation: float
    deviation_on_trained: float
    """On top of a trained model, where the mean is 0 and there are no bounds."""
    bounds: tuple[float, float] = ANY
    """They keep a right answer from ever counting for less than a wrong one."""


class QuestionContext(NamedTuple):
    """What a `QuestionFeature` reads."""

    student: Row
    """A `rows.STUDENT`, before this answer."""
    trained_logit: float
    skill_ability: float
    """The student's mean ability on the question's skills."""
    unpractised: float
    """The share of those skills that the student has never answered."""
    fresh: float
    """The mean `freshness` of those skills."""
    skills: int
    unseen: bool
    """Whether training never saw the question."""
    has_item: bool
    item_ease: float
    item_answers: float
    repeat: float
    """1 or -1 if the student lately got this item right or wrong."""


class SkillContext(NamedTuple):
    """What a `SkillFeature` reads."""

    student: Row
    skill: Row
    """A `rows.STUDENT_SKILL`, before this answer."""
    rest: float
    """Seconds since the student last answered the skill; NaN if unknown."""
    tuning: Row


@dataclass(frozen=True)
class Feature:
    """A function, whose name is the feature's, and the prior of its weight."""

    function: Callable[[Any], float]
    prior: Prior
    role: Literal["item", "recency", "fading"] | None = None
    """`item`: it varies among a skill's questions, so a typical one gets the skill's average.
    `recency`: it passes within a few answers, so the forecast discounts it.
    `fading`: it keeps its own prior on top of a trained model that does not read time."""

    @property
    def name(self) -> str:
        return self.function.__name__


class QuestionFeature(Feature):
    """A feature of a `QuestionContext`."""


class SkillFeature(Feature):
    """A feature of a `SkillContext`, averaged over a question's skills; 0 for unpractised ones."""


@arithmetic
def _faded(c: SkillContext) -> float:
    """Answers begin to suffer later than the span begins to gain from a review."""
    return fading(c.rest, 2 * c.skill.span)


@arithmetic
def strength(skill: Row) -> float:
    """How much of the student's recent record on the skill is good, from 0 to 1."""
    return skill.credit / (skill.credit + skill.blame + 0.5)


@arithmetic
def saturated(count: float, half: float) -> float:
    """A count on a scale from -1 to 1, so that no amount of practice outweighs all else."""
    return (count - half) / (count + half)


def constant(c: QuestionContext) -> float:
    return 1.0


def trained_logit(c: QuestionContext) -> float:
    return c.trained_logit


def trained_logit_on_unseen(c: QuestionContext) -> float:
    return c.trained_logit * c.unseen


def new_item(c: QuestionContext) -> float:
    return c.unseen / (1 + c.item_answers) if c.has_item else 0.0


def item_ease(c: QuestionContext) -> float:
    return c.item_ease


LARGEST_SQUARE = 9.0


def ease_squared(c: QuestionContext) -> float:
    return min(c.item_ease**2, LARGEST_SQUARE)


def several_skills(c: QuestionContext) -> float:
    return 1 - 1 / max(c.skills, 1)


def skill_left_aside(c: SkillContext) -> float:
    since = abs(c.student.answers - c.skill.place)
    return since / (since + c.tuning.half_aside)


def no_skill(c: QuestionContext) -> float:
    return c.skills == 0


def ease_by_ability(c: QuestionContext) -> float:
    return c.item_ease * math.tanh(c.student.ability + c.skill_ability)


def student_ability(c: QuestionContext) -> float:
    return c.student.ability * c.fresh


def student_ability_after_rest(c: QuestionContext) -> float:
    return c.student.ability * (1 - c.fresh)


def student_last_few(c: QuestionContext) -> float:
    return c.student.last_few * c.fresh


def student_lately(c: QuestionContext) -> float:
    return c.student.lately * c.fresh


def student_answers(c: QuestionContext) -> float:
    return saturated(c.student.answers, 50.0)


def student_streak(c: QuestionContext) -> float:
    return c.student.streak / (c.student.streak + 5) * c.fresh


def skill_ability(c: SkillContext) -> float:
    return c.skill.ability


def skill_last_few(c: SkillContext) -> float:
    return c.skill.last_few


def skill_just_answered(c: SkillContext) -> float:
    return c.skill.last / math.sqrt(1 + abs(c.student.answers - c.skill.place))


def skill_streak(c: SkillContext) -> float:
    return c.skill.streak / (c.skill.streak + 3) * freshness(c.rest)


def skill_credit(c: SkillContext) -> float:
    return saturated(c.skill.credit, c.tuning.half_credit)


def skill_blame(c: SkillContext) -> float:
    return saturated(c.skill.blame, c.tuning.half_credit)


def skill_practice(c: SkillContext) -> float:
    return saturated(c.skill.answers, c.tuning.half_practice)


def skill_unpractised(c: QuestionContext) -> float:
    return c.unpractised


def item_was_right(c: QuestionContext) -> float:
    return c.repeat > 0


def item_was_wrong(c: QuestionContext) -> float:
    return c.repeat < 0


def fading_in_an_hour(c: SkillContext) -> float:
    return -math.log(min(c.rest, HOUR) / MINUTE) / 4 if c.rest > MINUTE else 0.0


def fading_over_days(c: SkillContext) -> float:
    return -_faded(c)


def fading_of_strength(c: SkillContext) -> float:
    return -_faded(c) * strength(c.skill)


def fading_withstood(c: SkillContext) -> float:
    return math.log(c.skill.span / FIRST_SPAN) if c.skill.span > FIRST_SPAN else 0.0


def fading_not_regained(c: SkillContext) -> float:
    return -c.skill.lost * freshness(c.rest)


FEATURES = (
    QuestionFeature(constant, Prior(0.65, 0.3, 0.1)),
    QuestionFeature(trained_logit, Prior(0.0, 0.0, 0.06)),
    QuestionFeature(trained_logit_on_unseen, Prior(0.0, 0.0, 0.2)),
    QuestionFeature(new_item, Prior(0.0, 0.2, 0.2), "item"),
    QuestionFeature(item_ease, Prior(0.0, 0.2, 0.04), "item"),
    QuestionFeature(ease_squared, Prior(0.0, 0.05, 0.04), "item"),
    QuestionFeature(several_skills, Prior(0.0, 0.3, 0.1), "item"),
    SkillFeature(skill_left_aside, Prior(-0.1, 0.3, 0.04), "item"),
    QuestionFeature(no_skill, Prior(0.0, 0.3, 0.1)),
    QuestionFeature(ease_by_ability, Prior(0.0, 0.1, 0.04)),
    QuestionFeature(student_ability, Prior(0.8, 0.15, 0.1, RAISES)),
    QuestionFeature(student_ability_after_rest, Prior(0.3, 0.6, 0.1, RAISES)),
    QuestionFeature(student_last_few, Prior(0.7, 0.3, 0.1, RAISES), "recency"),
    QuestionFeature(student_lately, Prior(0.5, 0.3, 0.1, RAISES)),
    QuestionFeature(student_answers, Prior(-0.1, 0.1, 0.02)),
    QuestionFeature(student_streak, Prior(0.2, 0.25, 0.06, RAISES), "recency"),
    SkillFeature(skill_ability, Prior(0.3, 0.1, 0.1, RAISES)),
    SkillFeature(skill_last_few, Prior(0.3, 0.5, 0.1, RAISES)),
    SkillFeature(skill_just_answered, Prior(0.1, 0.2, 0.1, RAISES), "recency"),
    SkillFeature(skill_streak, Prior(0.15, 0.2, 0.06, RAISES), "recency"),
    SkillFeature(skill_credit, Prior(0.3, 0.2, 0.04, RAISES)),
    SkillFeature(skill_blame, Prior(-0.2, 0.2, 0.04, LOWERS)),
    SkillFeature(skill_practice, Prior(0.4, 0.2, 0.04)),
    QuestionFeature(skill_unpractised, Prior(-0.85, 0.5, 0.1)),
    QuestionFeature(item_was_right, Prior(0.5, 0.4, 0.2, RAISES)),
    QuestionFeature(item_was_wrong, Prior(0.0, 0.15, 0.2, LOWERS)),
    SkillFeature(fading_in_an_hour, Prior(0.0, 0.3, 0.2, RAISES), "fading"),
    SkillFeature(fading_over_days, Prior(0.5, 0.4, 0.2, RAISES), "fading"),
    SkillFeature(fading_of_strength, Prior(0.5, 0.6, 0.2, RAISES), "fading"),
    SkillFeature(fading_withstood, Prior(0.2, 0.2, 0.1, RAISES), "fading"),
    SkillFeature(fading_not_regained, Prior(0.1, 0.2, 0.2, RAISES), "fading"),
)

NAMES = tuple(feature.name for feature in FEATURES)
WIDTH = len(FEATURES)
ITEM_COLUMNS, RECENCY_COLUMNS = (
    tuple(column for column, feature in enumerate(FEATURES) if feature.role == role)
    for role in ("item", "recency")
)
assert ITEM_COLUMNS[-1] - ITEM_COLUMNS[0] < len(ITEM_COLUMNS), "list the item features together"


def _for_each(kind: type[Feature], arguments: str, line: str) -> Callable[..., None]:
    """A compiled function with that line for each feature of a kind.

    Numba cannot loop over functions, so the loop is written out, as `dataclasses` writes methods.
    """
    own = {column: one for column, one in enumerate(FEATURES) if isinstance(one, kind)}
    scope: dict[str, Any] = {one.name: arithmetic(one.function) for one in own.values()}
    lines = [line.format(column=column, feature=one.name) for column, one in own.items()]
    name, scope["__name__"] = f"each_{kind.__name__}", __name__
    exec("\n    ".join([f"def {name}({arguments}):", *lines]), scope)
    return arithmetic(scope[name])


set_question_features = _for_each(QuestionFeature, "x, c", "x[{column}] = {feature}(c)")
add_skill_features = _for_each(SkillFeature, "x, c, share", "x[{column}] += share * {feature}(c)")
