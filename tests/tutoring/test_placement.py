"""Placing a newcomer by her answers and the prerequisites."""

from itertools import pairwise

import polars as pl
import pytest

import learnstream
from tests.tutoring.sittings import Player, engine_for, skills_of

SKILLS = [f"k{number:02}" for number in range(60)]


def newcomer(skills=SKILLS, placement=True, **options):
    chain = [(later, earlier) for earlier, later in pairwise(skills)]
    return Player(engine_for(skills, chain, placement=placement, **options))


def knowing(count):
    return lambda skill: skill in SKILLS[:count]


@pytest.mark.parametrize("known", [20, 30, 40])
def test_a_newcomer_soon_practises_the_first_skill_that_she_does_not_know(known):
    player = newcomer()
    asked = player.play(knowing(known), most=20)
    # Wrong answers there may bring one look at its prerequisite.
    assert skills_of(asked[-5:], "practice") in ([SKILLS[known]] * 4, [SKILLS[known]] * 5)
    assert skills_of(asked[-5:], "placement") in ([SKILLS[known - 1]], [])
    assert sum(map(knowing(known), skills_of(asked))) <= 15
    mastered = {name for name, one in player.status().items() if one.reason == "mastered"}
    assert sorted([*player.next().placed, *mastered]) == SKILLS[:known]
    assert mastered <= set(skills_of(asked))


def test_probes_of_another_strand_wait_while_there_is_something_to_learn():
    strands = [(b, a) for strand in (SKILLS[:30], SKILLS[30:]) for a, b in pairwise(strand)]
    player = Player(engine_for(SKILLS, strands, placement=True))
    known = {*SKILLS[:12], *SKILLS[30:50]}.__contains__
    assert skills_of(player.play(known, most=24)[-2:], "practice") == ["k50"] * 2
    assert player.next(skills=SKILLS[:30]).kind == "placement"
    assert "k12" in skills_of(player.play(known, most=16), "practice")


def test_a_course_without_prerequisites_begins_with_a_probe():
    assert Player(engine_for(SKILLS, placement=True)).next().kind == "placement"


def test_a_barely_placed_skill_is_asked_again_before_practice_builds_on_it():
    player = newcomer()
    player.play(knowing(30), most=12)
    check, after = player.play(knowing(30), most=2)
    assert (check.kind, check.skills[0] in check.placed) == ("placement", True)
    assert (after.kind, after.skills) == ("practice", ["k30"])


def test_a_probe_is_a_harder_item_than_practice_would_take():
    items = [
        {"item": f"{skill}-{name}", "skills": skill, "difficulty": difficulty}
        for skill in SKILLS
        for name, difficulty in (("easy", 0.2), ("hard", 0.7))
    ]
    chain = pl.DataFrame({"skill": SKILLS[1:], "requires": SKILLS[:-1]})
    tables = {"item_skills": pl.DataFrame(items), "prerequisites": chain}
    asked = [learnstream.live(placement=on, **tables).next("s1") for on in (True, False)]
    assert [(one.kind, one.item[4:]) for one in asked] == [
        ("placement", "hard"),
        ("practice", "easy"),
    ]


def test_it_is_off_by_default():
    asked = newcomer(placement=False).play(knowing(30), most=3)
    assert (skills_of(asked, "practice"), asked[-1].placed) == ([SKILLS[0]] * 3, [])


def test_a_beginner_loses_a_few_questions_and_is_not_tested_again_as_she_learns():
    player, seen = newcomer(), []

    def learns(skill):
        seen.append(skill)
        return seen.count(skill) > 3

    asked = player.play(learns, most=150)
    assert len(skills_of(asked, "placement")) == len(skills_of(asked[:10], "placement"))
    assert list(dict.fromkeys(skills_of(asked, "practice")))[:8] == SKILLS[:8]


def test_placed_skills_are_checked_now_and_then_and_are_not_mastered_by_that_alone():
    player = newcomer()
    player.play(knowing(30), most=20)
    player.wait(days=8)
    placed = player.next().placed
    checked = [one for one in player.play(most=20) if one.skills[0] in placed]
    assert (len(skills_of(checked, "review")), len(checked)) == (2, 2)
    assert not any(player.status()[skill].stop for skill in skills_of(checked))


def test_wrong_answers_undo_a_placement():
    player = newcomer()
    player.play(knowing(30), most=20)
    assert "k10" in player.next().placed
    for item in ("k10-0", "k10-1", "k10-2"):
        player.answer(item, False)
    assert "k10" not in player.next().placed
    assert "k10" in skills_of(player.play(knowing(10), most=20), "practice")


@pytest.mark.parametrize("lucky", [12, 14, 16, 20])
def test_a_lucky_start_is_undone_within_a_sitting_when_the_practice_goes_badly(lucky):
    player = newcomer()
    player.play(knowing(40), most=lucky)
    assert len(player.next().placed) > 35
    asked = player.play(knowing(0), most=20)
    assert (player.next().placed, player.status()["k40"].reason) == ([], None)
    assert skills_of(asked[-1:], "practice") == ["k00"]


def test_one_who_knows_it_all_finishes_and_is_told_when_to_come_back():
    player = newcomer()
    assert len(player.play()) < 15
    last = player.next()
    assert (last.kind, last.why) == ("finished", "Every skill is mastered, or needs no practice.")
    player.now = last.review_at
    assert player.next().kind == "review"


def test_true_or_false_answers_prove_less():
    asked = [len(newcomer(choices=choices).play()) for choices in (0, 2)]
    assert asked[0] < asked[1]


def test_a_skill_is_not_placed_on_answers_that_have_nothing_to_do_with_it():
    player = Player(engine_for(SKILLS, placement=True))
    asked = player.play(most=40)
    assert set(player.next().placed) <= set(skills_of(asked))


def test_a_long_course_is_placed_by_halving():
    skills = [f"k{number:04}" for number in range(2000)]
    asked = newcomer(skills, items=3).play(lambda skill: skill < "k1234", most=30)
    assert skills_of(asked[-5:], "practice") == ["k1234"] * 4


def test_a_beginner_who_fails_the_first_question_loses_none():
    asked = newcomer().play(knowing(0), most=6)
    assert set(skills_of(asked)) == {"k00"}


def test_lucky_answers_on_the_first_few_skills_place_nothing():
    player = newcomer()
    for item in ("k00-0", "k01-0", "k02-0", "k02-1", "k02-2"):
        player.answer(item)
    for item in ("k03-0", "k04-0", "k05-0", "k06-0"):
        player.answer(item, False)
    question = player.next()
    assert (question.placed, question.skills) == ([], ["k00"])


def test_a_placed_skill_stays_placed_while_it_is_asked_again():
    player = newcomer()
    player.play(knowing(40), most=15)
    asked = player.play(knowing(40), most=5)
    assert skills_of(asked, "placement") == ["k39"]
    assert all("k39" in one.placed for one in asked)
