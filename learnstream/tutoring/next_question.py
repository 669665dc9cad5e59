"""Choosing the question to ask next: first a skill, and then one of its items.

It keeps nothing between calls. Like a stopping policy, it knows nothing of the model.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from operator import itemgetter
from typing import Literal, Protocol

from learnstream.models.vocabulary import item_key, item_keys
from learnstream.schemas.errors import InputError, option
from learnstream.schemas.questions import NextQuestion, NextRequest
from learnstream.tutoring import life
from learnstream.tutoring.curriculum import Bank, Candidate, Curriculum, bank_of, named
from learnstream.tutoring.placement import NOTHING_PLACED, place

_BLOCK = 10
"""After this many questions on a skill, another open one gets its turn."""
_MOST_SKILLS = 4
"""A sitting that has practised so many skills stays with them while one is open."""
_GOING_WELL = 3
"""So many right answers in a row end the day's turn of a skill that has taken a while."""
_RECOVERING, _RECOVERING_REST = 2, 3.5 * 24 * 3600
"""After so many, a lapsed skill gives way for this long: spaced, its answers serve as reviews."""
_ROUND, _REVIEW_TURNS = 5, 3
"""Beside practice, reviews get at most so many questions of each round."""
_SHARE_OF_ITS_AGE = 0.6
"""Beside practice, a skill that is holding rests for this share of the time since its mastery.
A slow learner's spans stay short, and reviews that followed them would crowd out new skills."""
_CHECK_EVERY, _PLACED_REST = 10, 7 * 24 * 3600
"""One question in so many checks a placed skill that has rested for this long."""
_MOST_EARLY = 20
"""How many questions of a sitting may be early reviews, so that a loop over `next` ends."""
_NEW = 3
"""The best rank that a skill can have before it is begun."""
_EASY_TARGET = 0.9
_PROBE_TARGET = 0.4
"""An easy item is also solved by those who do not know its skill, and places them too high."""
_LONGEST_CHAIN = 5
"""Skills are ranked by the chain that waits for them, up to this length."""

# Each is added to an item's distance from the target.
_JUST_ASKED = (9.0, 6.0, 3.0)
"""For a skill's latest items, newest first: they come again only if there is nothing else."""
_ASKED_LATELY = 0.4
_ANOTHER_SKILL = 0.5
"""For each further skill that it needs and that is not mastered."""
_ALIKE = 0.1
"""Items this near the best take turns, since only a skill's latest items are remembered."""

_AS_IF_MASTERED: dict[life.Stage, life.Stage] = {"set_aside": "mastered", "retry": "due"}

_Purpose = Literal["practice", "probe", "review", "again", "early", "easy", "check"]
_PURPOSES: dict[_Purpose, tuple[Literal["practice", "review", "placement"], str]] = {
    "practice": ("practice", "Practises {!r}"),
    "probe": ("placement", "Finds out whether {!r} is known"),
    "review": ("review", "Reviews {!r}, now due"),
    "again": ("review", "Reviews {!r} again after a wrong answer"),
    "early": ("review", "Reviews {!r} early, while another skill is set aside"),
    "easy": ("practice", "Eases back into {!r}, which is set aside, as there is nothing else"),
    "check": ("review", "Checks {!r}, which placement took as known"),
}


class SkillRecord(life.Life, Protocol):
    """A student's record on one skill: the engine's `SkillState`."""

    attempts: int
    practised_at: float | None
    items: bytes


class StudentRecord(life.EarlyAnswers, Protocol):
    """What is kept of a student as a whole: the engine's `StudentState`."""

    attempts: int
    practised_at: float | None


class Student(Protocol):
    """What the choice needs to know of a student. The engine's `View` is one."""

    @property
    def state(self) -> StudentRecord: ...
    @property
    def skills(self) -> Mapping[str, SkillRecord]: ...
    @property
    def old_answer_came_at(self) -> float | None:
        """When the latest answer arrived, if it was dated long before that."""

    def chances(self, candidates: Sequence[Candidate]) -> list[tuple[float, bool]]:
        """Each question's chance, and whether its item and skills are known."""


def next_question(
    student: Student, curriculum: Curriculum, request: NextRequest, at: datetime
) -> NextQuestion:
    """A question on the first skill of the sitting's plan that has one to ask."""
    sitting = _Sitting(student, curriculum, request, at.timestamp())
    for purpose, skill in sitting.plan():
        if items := sitting.askable(skill, purpose):
            targets = {"easy": max(request.target, _EASY_TARGET), "probe": _PROBE_TARGET}
            target = targets.get(purpose, request.target)
            item, skills, chance = _choose_item(student, skill, items, target)
            kind, aim = _PURPOSES[purpose]
            return NextQuestion(
                item=item,
                skills=list(skills),
                predicted=chance,
                kind=kind,
                why=f"{aim.format(skill)}, at a chance of {chance:.0%} "
                f"against a target of {target:.0%}.",
                placed=sitting.placed,
            )
    return _what_remains(sitting)


class _Sitting:
    """Where a student stands at one moment, on the skills and items that the request allows."""

    def __init__(
        self, student: Student, curriculum: Curriculum, request: NextRequest, at: float
    ) -> None:
        self.curriculum, self.bank = curriculum, _offered(curriculum, request)
        self.state, self.skills = student.state, student.skills
        self.at = _students_time(student, at)
        self.excluded, self.request = set(request.exclude), request
        self.requires = {} if request.prerequisites == "ignore" else curriculum.requires
        placement = place(curriculum, self.skills) if curriculum.placement else NOTHING_PLACED
        self.placed, self.probes = placement
        self.met = {name for name, skill in self.skills.items() if skill.earned or _is_met(skill)}
        self.met.update(self.placed)
        wanted = self.bank if request.skills is None else request.skills
        if request.prerequisites == "include":
            wanted = curriculum.with_prerequisites(wanted, down_to=self.met)
        self.stages: dict[str, life.Stage] = dict.fromkeys(wanted, "new")
        self.begun = [*filter(self.skills.__contains__, self.stages)]
        """Those that have a record. Most choices are made without a look at the others."""
        for name in self.begun:
            self.stages[name] = _stage(self.skills[name], self.at)

    def plan(self) -> Iterator[tuple[_Purpose, str]]:
        """The skills to ask about, most pressing first."""
        skills, stages, turn = self.skills, self.stages, self.state.attempts
        due = [name for name in self.begun if stages[name] == "due"]
        for name in due:
            if life.review_failed(skills[name]) and self._asked_today_at(name):
                yield "again", name
        if self.placed and turn % _CHECK_EVERY == _CHECK_EVERY - 1:
            yield from self._checks()
        overdue = self._overdue(due) if due else {}
        if turn % _ROUND < _REVIEW_TURNS:
            yield from (("review", name) for name in overdue if overdue[name] >= 1)
        yield from self._practice()
        yield from (("review", name) for name in overdue)
        yield from self._checks()
        if self.state.early_answers < _MOST_EARLY or not self._is_today(self.state.early_at):
            yield from self._meanwhile([name for name in stages if stages[name] == "set_aside"])

    def askable(self, skill: str, purpose: _Purpose) -> list[tuple[str, tuple[str, ...], float]]:
        """The skill's items that may be asked, with their skills and what counts against them."""
        found, known = [], self.skills.get
        waived = {skill} if purpose == "easy" else set()
        for skills, items in self.bank.get(skill, {}).items():
            if purpose == "probe" or waived.issuperset(self.obstacles(skills)):
                unmet = [one for one in skills if one != skill and not life.is_met(known(one))]
                against = _ANOTHER_SKILL * len(unmet)
                found += [(item, skills, against) for item in items if item not in self.excluded]
        return found

    def obstacles(self, skills: tuple[str, ...]) -> list[str]:
        """What keeps an item from being asked: its skills set aside, and unmet prerequisites."""
        return [name for name in skills if self.is_set_aside(name)] + [
            needed
            for name in skills
            if name not in self.met
            for needed in self.requires.get(name, ())
            if needed not in self.met
        ]

    def is_set_aside(self, name: str) -> bool:
        return _stage(self.skills.get(name), self.at) == "set_aside"

    def _overdue(self, due: list[str]) -> dict[str, float]:
        """Each one's rest so far over the rest that it should have, the highest first."""
        built_on = {
            needed
            for name, stage in self.stages.items()
            if stage != "new" and name not in self.met
            for needed in self.requires.get(name, ())
        }
        found = {}
        for name in due:
            skill = self.skills[name]
            since = skill.practised_at or 0
            rest = (life.comes_back_at(skill) or 0) - since
            if skill.mastered_at and life.is_holding(skill, since) and name not in built_on:
                rest = max(rest, _SHARE_OF_ITS_AGE * (since - skill.mastered_at))
            found[name] = max(self.at - since, 0) / max(rest, 1)
        return dict(sorted(found.items(), key=lambda one: -one[1]))

    def _checks(self) -> Iterator[tuple[_Purpose, str]]:
        checks = self.check_times()
        due = [name for name in checks if checks[name] <= self.at]
        return (("check", name) for name in sorted(due, key=checks.__getitem__))

    def check_times(self) -> dict[str, float]:
        """When each placed skill is due. One with no answers rests from the student's start."""
        if not self.placed:
            return {}
        skills = self.skills
        start = min(one.mastered_at or one.practised_at or self.at for one in skills.values())
        return {
            name: ((name in skills and skills[name].practised_at) or start) + _PLACED_REST
            for name in self.placed
            if name in self.stages
        }

    def _practice(self) -> Iterator[tuple[_Purpose, str]]:
        """The block under way; then skills begun on other days; then new ones; then probes.

        Probes wait while there is something to learn, but not those that doubt a placement.
        """
        placed, practised_today = set(self.placed), None
        probes = [name for name in self.probes if self.stages.get(name) in ("new", "practising")]

        def rank(name: str) -> tuple[int, float]:
            nonlocal practised_today
            ahead = -min(self.curriculum.chain_after.get(name, 0), _LONGEST_CHAIN)
            if name in probes:
                return (-1 if name in placed else 5), probes.index(name)
            if self.stages[name] == "new":
                # A skill that requires nothing is open though placement has not got that far.
                return (6 if probes and not self.requires.get(name) else _NEW), ahead
            skill = self.skills[name]
            is_recovering = name in self.met and _ends_right(skill, _RECOVERING)
            if is_recovering and (skill.practised_at or 0) > self.at - _RECOVERING_REST:
                return 6, ahead
            if not (asked_at := self._asked_today_at(name)):
                return 2, ahead
            has_had_turn = skill.attempts > _BLOCK and _ends_right(skill, _GOING_WELL)
            run = skill.attempts - skill.run_from
            if has_had_turn or (run and run % _BLOCK == 0):
                practised_today = practised_today or self._practised_today()
                return (1 if practised_today >= _MOST_SKILLS else 4), asked_at
            return 0, -asked_at

        def ranked(names: Iterable[str]) -> list[tuple[tuple[int, float], str]]:
            open_skills = [
                name
                for name in names
                if self.stages[name] in ("new", "practising", "retry")
                and name not in placed
                and (name in self.met or self.met.issuperset(self.requires.get(name, ())))
            ]
            unique = dict.fromkeys(open_skills + probes)
            return sorted(zip(map(rank, unique), unique, strict=True), key=itemgetter(0))

        for names, is_pressing in (self.begun, True), (self.stages, False):
            for (turn, _), name in ranked(names):
                if (turn < _NEW) == is_pressing:
                    yield "probe" if name in probes else "practice", name

    def _practised_today(self) -> int:
        return sum(
            self._is_today(skill.decided_at if skill.reason else skill.practised_at)
            for skill in self.skills.values()
        )

    def _meanwhile(self, aside: list[str]) -> Iterator[tuple[_Purpose, str]]:
        """While skills are set aside: their prerequisites, other reviews, then themselves."""
        needed = {one for name in aside for one in self.curriculum.requires.get(name, ())}
        resting = [name for name in self.stages if aside and name in self.met]
        resting.sort(key=lambda name: (name in self.skills and self.skills[name].review_at) or 0)
        for name in sorted(resting, key=lambda one: (self._asked_today_at(one), one not in needed)):
            yield "early", name
        for name in aside:
            has_a_foothold = self.skills[name].history & ((1 << _BLOCK) - 1)
            if has_a_foothold and self.obstacles((name,)) == [name]:
                yield "easy", name

    def _asked_today_at(self, name: str) -> float:
        asked_at = (name in self.skills and self.skills[name].practised_at) or 0
        return asked_at if self._is_today(asked_at) else 0

    def _is_today(self, moment: float | None) -> bool:
        return moment is not None and moment > self.at - life.SITTING


def _stage(skill: SkillRecord | None, at: float) -> life.Stage:
    """A stop that came while all was going well is planned for like a mastery."""
    stage = life.stage(skill, at)
    return stage if stage not in _AS_IF_MASTERED or life.is_stuck(skill) else _AS_IF_MASTERED[stage]


def _ends_right(skill: SkillRecord | None, answers: int) -> bool:
    return skill is not None and ~skill.history & ((1 << answers) - 1) == 0


def _is_met(skill: SkillRecord) -> bool:
    return life.is_met(skill) or (skill.reason is not None and not life.is_stuck(skill))


def _students_time(student: Student, at: float) -> float:
    """The moment to plan for: `at`, unless the student is playing now on a clock that is slow.

    The engine corrects a lag only if it is steady. Otherwise every skill looks due again at once,
    so answers that are early by their own dates pile up beyond those that `next` asks for.
    """
    state, came = student.state, student.old_answer_came_at
    is_playing = came is not None and abs(at - came) < life.SITTING
    if is_playing and state.early_answers > _MOST_EARLY and state.practised_at:
        return min(at, state.practised_at)
    return at


def _offered(curriculum: Curriculum, request: NextRequest) -> Bank:
    if request.candidates is None:
        if not (curriculum.items or curriculum.retired):
            raise InputError(
                f"there are no items to choose from; give candidates, or {option('item_skills')}"
            )
        return curriculum.bank
    questions = []
    for number, (item, skills) in enumerate(curriculum.questions(request.candidates)):
        if not item or not skills:
            raise InputError(
                f"candidates.{number}: needs an item, and skills unless {option('item_skills')} "
                "gives them"
            )
        if item not in curriculum.retired:
            questions.append((item, skills))
    return bank_of(questions)


def _choose_item(
    student: Student, skill: str, items: list[tuple[str, tuple[str, ...], float]], target: float
) -> tuple[str, tuple[str, ...], float]:
    """The item nearest the target that was not asked lately, with its skills and its chance."""
    record = student.skills.get(skill)
    latest = list(dict.fromkeys(item_keys(record.items))) if record else []
    asked = dict(zip(latest, _against_repeats(len(latest)), strict=False))
    names, skills, counts_against = zip(*items, strict=True)
    keys, chances = [*map(item_key, names)], student.chances([*zip(names, skills, strict=True)])
    distances = [
        abs(chance - target) + against + asked.get(key, 0)
        for against, key, (chance, _) in zip(counts_against, keys, chances, strict=True)
    ]
    best = distances.index(nearest := min(distances))
    if latest and latest[0] in keys:
        last = keys.index(latest[0])
        alike = [place for place, one in enumerate(distances) if one <= nearest + _ALIKE]
        best = alike[bisect_right(alike, last) % len(alike)]
    return *items[best][:2], chances[best][0]


@cache
def _against_repeats(count: int) -> list[float]:
    """What counts against each of so many latest items, newest first."""
    older = range(len(_JUST_ASKED), count)
    return [*_JUST_ASKED, *(_ASKED_LATELY * (1 - age / (2 * count)) for age in older)]


def _what_remains(sitting: _Sitting) -> NextQuestion:
    skills, stages, placed = sitting.skills, sitting.stages, set(sitting.placed)
    left = [name for name in stages if stages[name] != "mastered" and name not in placed]
    resting = [name for name in stages if stages[name] == "mastered"]
    causes = _root_causes(sitting, left)
    stuck = [name for name in causes if sitting.is_set_aside(name)]
    sentences, unasked = [], sitting.bank.keys() - stages - set(stuck)
    request, curriculum = sitting.request, sitting.curriculum
    spent = curriculum.spent if request.skills is None else curriculum.spent & stages.keys()
    retired = sorted(spent) if request.candidates is None else []
    if not stages:
        is_asked = request.skills is None and curriculum.retired
        sentences.append("Every question is retired." if is_asked else "No skill was asked for.")
    elif not left:
        all_mastered = all(
            name not in placed and skills[name].reason == "mastered" for name in stages
        )
        every = "Every skill on offer" if retired else "Every skill"
        sentences.append(f"{every} is mastered{'' if all_mastered else ', or needs no practice'}.")
    if retired and stages:
        sentences.append(f"Every item of {named(retired)} is retired.")
    if stuck:
        sentences.append(
            f"The student is stuck on {named(stuck)} ({skills[stuck[0]].reason}); "
            "a resume event lifts such a stop, and so does a retry when it is due."
        )
    if outside := [name for name in causes if name in unasked]:
        sentences.append(
            f"{named(outside)} must come first; ask with `prerequisites` as `include` or `ignore`."
        )
    if missing := [name for name in causes if name not in (*stuck, *outside)]:
        sentences.append(f"No question on offer can practise {named(missing)}.")
    if waiting := [name for name in left if name not in causes]:
        sentences.append(f"That blocks {named(waiting)}.")

    def soonest(names: list[str], *others: float) -> datetime | None:
        moments = [*(life.comes_back_at(skills[name]) for name in names), *others]
        first = min(filter(None, moments), default=None)
        return datetime.fromtimestamp(first, UTC) if first else None

    return NextQuestion(
        item=None,
        skills=[],
        predicted=None,
        kind="stuck" if stuck else "blocked" if left else "finished",
        why=" ".join(sentences),
        review_at=soonest(resting, *sitting.check_times().values()),
        retry_at=soonest(stuck),
        placed=sitting.placed,
    )


def _root_causes(sitting: _Sitting, left: list[str]) -> list[str]:
    """Of the skills left and those that they wait for, the ones that wait for no other."""
    reached, seen, causes = list(left), set(left), []
    for name in reached:
        groups = [(name,), *sitting.bank.get(name, ())]
        waits_for = {one: None for skills in groups for one in sitting.obstacles(skills)}
        if sitting.is_set_aside(name) or not waits_for.keys() - {name}:
            causes.append(name)
        else:
            reached += [other for other in waits_for if other not in seen]
            seen.update(waits_for)
    return causes or left
