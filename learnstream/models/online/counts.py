"""Kernels that keep the counts which need no model: attempts, times, and the latest items."""

from learnstream.models.arrays import Row
from learnstream.models.compiled import arithmetic, compiled
from learnstream.models.online import rows
from learnstream.models.online.memory import update_memory
from learnstream.models.practice import remember


@compiled
def count_answers(buffers: rows.BatchBuffers) -> None:
    """Count each question into its student's rows, and note on it what the models need of those."""
    batch, last = rows.open_batch(buffers), 0
    for number in range(len(batch.questions)):
        question = batch.questions[number]
        first, last = last, last + question.skills
        for pair in range(first, last):
            _count_pair(batch.skills[batch.pairs[pair].skill_row], question, batch.pairs[pair])
        student = batch.students[question.student_row]
        question.pause = question.now - student.answered_at
        if question.counted:
            _count(student, question)


@compiled
def carry_chances(buffers: rows.BatchBuffers) -> None:
    """Keep each pair's span and `carry_chance`, where no online model runs to do it."""
    batch, last = rows.open_batch(buffers), 0
    for number in range(len(batch.questions)):
        question = batch.questions[number]
        first, last = last, last + question.skills
        for place in range(first, last):
            pair = batch.pairs[place]
            skill = batch.skills[pair.skill_row]
            if question.counted:
                update_memory(skill.online, pair.rest, question.correct)
            pair.reading[rows.SPAN] = skill.online.span
            carry_chance(question, pair, skill)


@arithmetic
def carry_chance(question: Row, pair: Row, skill_row: Row) -> None:
    """Once a pair has its reading: give it the skill's previous `p_correct`, and keep the new."""
    pair.before = skill_row.p_correct
    if question.counted:
        skill_row.p_correct = pair.reading[rows.P_CORRECT]


@arithmetic
def _count_pair(skill: Row, question: Row, pair: Row) -> None:
    if question.resumes:
        skill.attempts = skill.history = skill.items_kept = 0
        skill.items.fill(0)
    pair.skill, pair.resumes = skill.skill, question.resumes
    pair.rest = question.now - skill.answered_at
    age = _place_of(skill.items, question.key, skill.items_kept)
    if question.key and age < skill.items_kept:
        question.repeat = 1 if skill.history >> age & 1 else -1
    if question.counted:
        _count(skill, question)
        _put_first(skill, question.key)
    elif question.tested:
        skill.answered_at = question.now
    pair.attempts, pair.history = skill.attempts, skill.history
    _count_different_items(skill, pair)


@arithmetic
def _count_different_items(skill: Row, pair: Row) -> None:
    for age in range(min(skill.attempts, rows.SKILL_ITEMS)):
        key = skill.items[age]
        pair.met += key != 0 and _place_of(skill.items, key, age) == age
        # A right answer whose item is not known counts as a different one.
        is_solved = skill.history >> age & 1
        for later in range(age if key and is_solved else 0):
            is_solved &= not (skill.items[later] == key and skill.history >> later & 1)
        pair.solved += is_solved


@arithmetic
def _count(counts: Row, question: Row) -> None:
    counts.answered_at, counts.practised_at = question.now, question.at
    counts.attempts, counts.history = (
        counts.attempts + 1,
        remember(counts.history, question.correct),
    )


@arithmetic
def _place_of(keys: Row, key: int, among: int) -> int:
    """The key's first place among that many keys, or `among` if it has none."""
    place = 0
    while place < among and keys[place] != key:
        place += 1
    return place


@arithmetic
def _put_first(skill: Row, key: int) -> None:
    """Put a key first among the latest items, and drop the oldest if they are full."""
    skill.items_kept = min(skill.items_kept + 1, rows.SKILL_ITEMS)
    for place in range(skill.items_kept - 1, 0, -1):
        skill.items[place] = skill.items[place - 1]
    skill.items[0] = key
