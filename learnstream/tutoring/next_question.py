"""Choosing the question to ask next. Like a stopping policy, it knows nothing of the model."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Protocol

from learnstream.models.vocabulary import item_key
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.outputs import Reason
from learnstream.schemas.questions import NextQuestion, NextRequest
from learnstream.tutoring.curriculum import BySkills, Candidate, Curriculum, by_skills
from learnstream.tutoring.policies.policy import Policy

# Each is added to an item's distance from the target.
_JUST_ASKED = (9.0, 6.0, 3.0)
"""For the latest items, newest first: they come again only if there is nothing else."""
_ASKED_LATELY = 0.2
"""Without variety, a strong student meets only a skill's hardest items, and is mastered late."""
_NOT_YET_KNOWN = -0.1
"""A new item gets turns ahead of a slightly better one, so that its ease is learnt."""
_RESTED = -1.0
"""Every open skill gets a question in each sitting: practice that is spread over days lasts."""
_FOR_EACH_SKILL_AHEAD = -0.15
"""For an unmastered skill, and again for each in the chain that waits for it, up to a limit."""
_MOST_AHEAD = 5

_ENOUGH_ITEMS = 200
"""In a large course, only the most pressing skills that have this many items are weighed.
Reviews have as many again: they press less than new skills, which would crowd them out for good."""
_REST_SECONDS = 6 * 3600
_NAMES_SHOWN = 5


class SkillProgress(Protocol):
    """Where a student stands on one skill. Times are Unix times."""

    @property
    def reason(self) -> Reason | None: ...
    @property
    def review_at(self) -> float | None: ...
    @property
    def practised_at(self) -> float | None: ...
    @property
    def is_practised(self) -> bool: ...


class Student(Protocol):
    """What the choice needs to know of a student. The engine's `View` is one."""

    @property
    def policy(self) -> Policy: ...
    @property
    def skills(self) -> Mapping[str, SkillProgress]: ...
    @property
    def recent_items(self) -> Sequence[int]:
        """The `item_key` of the latest different items, newest first."""

    def chances(self, candidates: Sequence[Candidate]) -> list[tuple[float, bool]]:
        """Each question's chance, and whether its item and skills are known."""


def next_question(
    student: Student, curriculum: Curriculum, request: NextRequest, at: datetime
) -> NextQuestion:
    """Among open skills and due reviews, the item whose chance is nearest the target."""
    questions = _offered(curriculum, request)
    asked_for = request.skills
    if asked_for is None:
        asked_for = [name for skills in questions for name in skills]
    progress = _Progress(student, curriculum, at)
    wanted = set(filter(progress.needs_practice, set(asked_for)))
    haste = {name: progress.haste(name) for name in wanted}
    askable = {
        skills: min([haste.get(name, 0) for name in skills])
        for skills in questions
        if not wanted.isdisjoint(skills) and not progress.obstacles(skills)
    }
    if not askable:
        return _what_remains(progress, dict.fromkeys(asked_for), questions)
    shortlist: list[Candidate] = []
    due, taken = set(filter(progress.is_due, wanted)), {True: 0, False: 0}
    for skills in sorted(askable, key=askable.__getitem__):
        if taken[is_review := not due.isdisjoint(skills)] < _ENOUGH_ITEMS:
            taken[is_review] += len(questions[skills])
            shortlist += [(item, skills) for item in questions[skills]]
    recent = student.recent_items
    penalties = dict.fromkeys(recent, _ASKED_LATELY)
    penalties.update(zip(recent, _JUST_ASKED, strict=False))

    def distance(choice: tuple[Candidate, tuple[float, bool]]) -> float:
        (item, skills), (chance, known) = choice
        return (
            abs(chance - request.target)
            + penalties.get(item_key(item), 0)
            + (0 if known else _NOT_YET_KNOWN)
            + askable[skills]
        )

    options = zip(shortlist, student.chances(shortlist), strict=True)
    (item, skills), (chance, _) = min(options, key=distance)
    own = [name for name in skills if name in wanted]
    practised = [name for name in own if not progress.is_due(name)]
    purpose = f"Practises {_named(practised)}" if practised else f"Reviews {_named(own)}, now due"
    return NextQuestion(
        item=item,
        skills=list(skills),
        predicted=chance,
        kind="practice" if practised else "review",
        why=f"{purpose}, at a chance of {chance:.0%} against a target of {request.target:.0%}.",
    )


class _Progress:
    """Where a student stands in a curriculum at one moment."""

    def __init__(self, student: Student, curriculum: Curriculum, at: datetime) -> None:
        skills, declares_mastery = student.skills, student.policy.declares_mastery
        self._chain_after = curriculum.chain_after
        self.requires, self._at = curriculum.requires, at.timestamp()
        stops = {name: skill.reason for name, skill in skills.items() if skill.reason}
        # Under a policy that never says `mastered`, a stop is all that a skill can reach.
        self.mastered = {
            name for name in stops if stops[name] == "mastered" or not declares_mastery
        }
        self.stuck = {name: stops[name] for name in stops if name not in self.mastered}
        self.reviews = {name: one.review_at for name, one in skills.items() if one.review_at}
        self._practised_lately = {
            name
            for name, skill in skills.items()
            if skill.is_practised and (skill.practised_at or self._at) > self._at - _REST_SECONDS
        }

    def is_due(self, skill: str) -> bool:
        return skill in self.reviews and self.reviews[skill] <= self._at

    def needs_practice(self, skill: str) -> bool:
        return self.is_due(skill) or not (skill in self.mastered or skill in self.stuck)

    def haste(self, skill: str) -> float:
        """What an open skill takes off the distance of its items."""
        ahead = 0 if skill in self.mastered else 1 + self._chain_after.get(skill, 0)
        rested = 0 if skill in self._practised_lately else _RESTED
        return rested + _FOR_EACH_SKILL_AHEAD * min(ahead, _MOST_AHEAD)

    def obstacles(self, skills: tuple[str, ...]) -> list[str]:
        """What keeps an item from being asked: its stuck skills, and unmastered prerequisites."""
        required = [needed for name in skills for needed in self.requires.get(name, ())]
        return [name for name in skills if name in self.stuck] + [
            name for name in required if name not in self.mastered
        ]


def _offered(curriculum: Curriculum, request: NextRequest) -> BySkills:
    if request.candidates is None:
        if not curriculum.items:
            raise InputError(
                f"there are no items to choose from; give candidates, or {option('item_skills')}"
            )
        return curriculum.by_skills
    questions = []
    for number, (item, skills) in enumerate(curriculum.questions(request.candidates)):
        if not item or not skills:
            raise InputError(
                f"candidates.{number}: needs an item, and skills unless {option('item_skills')} "
                "gives them"
            )
        questions.append((item, skills))
    return by_skills(questions)


def _what_remains(
    progress: _Progress, asked_for: Iterable[str], questions: BySkills
) -> NextQuestion:
    left = [name for name in asked_for if name not in progress.mastered or progress.is_due(name)]
    causes = _root_causes(progress, left, questions)
    stuck = [name for name in causes if name in progress.stuck]
    missing = [name for name in causes if name not in progress.stuck]
    sentences = [] if left else ["Every skill is mastered."]
    if stuck:
        stops = ", ".join(f"{name!r} ({progress.stuck[name]})" for name in stuck[:_NAMES_SHOWN])
        sentences.append(f"The student is stuck on {stops}; a resume event lifts such a stop.")
    if missing:
        sentences.append(f"No question on offer can practise {_named(missing)}.")
    if waiting := [name for name in left if name not in causes]:
        sentences.append(f"That blocks {_named(waiting)}.")
    coming = [progress.reviews.get(name) for name in asked_for if name not in left]
    soonest = min(filter(None, coming), default=None)
    return NextQuestion(
        item=None,
        skills=[],
        predicted=None,
        kind="stuck" if stuck else "blocked" if left else "finished",
        why=" ".join(sentences),
        review_at=datetime.fromtimestamp(soonest, UTC) if soonest else None,
    )


def _root_causes(progress: _Progress, left: list[str], questions: BySkills) -> list[str]:
    """Of the skills left and those that they wait for, the ones that wait for no other."""
    behind = {name: progress.obstacles((name,)) for name in left}
    for skills in questions:
        for name in behind.keys() & skills:
            behind[name] += progress.obstacles(skills)
    reached, causes = list(left), []
    for name in reached:
        waits_for = behind[name] if name in behind else progress.obstacles((name,))
        if name in progress.stuck or not set(waits_for) - {name}:
            causes.append(name)
        else:
            reached += [other for other in dict.fromkeys(waits_for) if other not in reached]
    return causes or left


def _named(skills: list[str]) -> str:
    more = f" and {len(skills) - _NAMES_SHOWN} more" if len(skills) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, skills[:_NAMES_SHOWN])) + more
