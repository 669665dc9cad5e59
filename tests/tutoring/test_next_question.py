"""How `next` plans a sitting."""

from datetime import timedelta
from itertools import cycle, groupby
from random import Random

import polars as pl
import pytest

import learnstream
from tests.tutoring.sittings import Player, engine_for, skills_of

MANY = [f"k{number}" for number in range(30)]
CHAIN = [("b", "a"), ("c", "b")]


def marks(text):
    """Answers in this cycle, whatever is asked."""
    coming = cycle(text)
    return lambda skill: next(coming) == "1"


def with_backlog(skills=MANY):
    player = Player(engine_for([*skills, "new"]))
    player.play(skills=skills)
    player.wait(days=40)
    return player


@pytest.mark.parametrize("answers", ["0111111", "110", "10", "0"])
def test_twenty_questions_stay_on_a_few_skills_each_in_one_block(answers):
    asked = skills_of(Player(engine_for(MANY)).play(marks(answers), most=20), "practice")
    assert len(set(asked)) == len(list(groupby(asked))) <= 4


def test_many_skills_that_are_under_way_are_not_all_taken_up_in_one_sitting():
    player = Player(engine_for(MANY))
    for skill in MANY[:8]:
        player.play(marks("10"), most=9, skills=[skill])
    player.wait(days=1)
    assert len(set(skills_of(player.play(marks("110"), most=20)))) == 4


def test_a_skill_that_was_begun_is_taken_up_again_before_a_new_one():
    player = Player(engine_for(MANY))
    player.play(marks("0"), most=2, skills=["k7"])
    player.wait(days=1)
    assert player.next().skills == ["k7"]


@pytest.mark.parametrize("items", [10, 15, 40])
def test_no_item_comes_again_while_like_ones_are_unseen(items):
    asked = Player(engine_for(["a"], items=items)).play(marks("110"), most=min(items, 30))
    assert len({question.item for question in asked}) == len(asked) >= 10


def test_excluded_items_are_passed_over_until_none_is_left():
    player, skipped = Player(engine_for("ab", items=2)), []
    while (question := player.next(exclude=skipped)).item:
        skipped.append(question.item)
    assert (skipped, question.kind) == (["a-0", "a-1", "b-0", "b-1"], "blocked")


def test_a_backlog_of_reviews_shares_the_sitting_with_practice():
    asked = with_backlog().play(lambda skill: skill != "new", most=15)
    assert 5 <= len(skills_of(asked, "review")) <= 10


def slowly_learnt_and_well_reviewed():
    """`a` is due, after a rest that is short against the time since it was mastered."""
    player = Player(engine_for("abx", [("b", "a")]))
    for mark in "0100100" + "1" * 20:
        player.answer(f"a-{player.now.minute % 6}", mark == "1")
    for _ in range(7):
        player.now = player.status()["a"].review_at
        player.play(most=1, skills=["a"])
    player.now = player.status()["a"].review_at
    return player


def test_a_due_skill_that_is_holding_waits_for_practice_but_not_for_long():
    player = slowly_learnt_and_well_reviewed()
    assert player.next(skills=["a"]).kind == "review"
    assert skills_of(player.play(marks("10"), most=5, skills=["a", "x"])) == ["x"] * 5
    player.now += 0.6 * (player.now - player.status()["a"].mastered_at)
    assert "a" in skills_of(player.play(marks("1"), most=3, skills=["a", "x"]), "review")


def test_a_skill_that_was_wrong_in_its_latest_visit_is_not_holding():
    player = slowly_learnt_and_well_reviewed()
    for item, correct in (("a-0", False), ("a-1", True), ("a-2", True)):
        player.answer(item, correct)
    player.wait(days=1)
    assert "a" in skills_of(player.play(marks("1"), most=3, skills=["a", "x"]), "review")


@pytest.mark.parametrize("is_mastered", [True, False])
def test_an_item_waits_for_its_other_skill_only_until_that_is_mastered(is_mastered):
    skills = ["a"] * 4 + ["b"] * 8 + ["b~~a"]
    player = Player(
        learnstream.live(
            item_skills=pl.DataFrame({"item": list("abcdefghijklm"), "skills": skills})
        )
    )
    player.play(most=None if is_mastered else 0, candidates=[{"item": one} for one in "abcd"])
    asked = player.play(marks("10"), most=9, skills=["b"])
    assert ("m" in {question.item for question in asked}) == is_mastered


def test_a_due_prerequisite_of_the_skill_in_hand_does_not_wait():
    player = slowly_learnt_and_well_reviewed()
    player.answer("b-0", False)
    assert "a" in skills_of(player.play(most=3, skills=["a", "b"]), "review")


def test_a_failed_review_comes_back_at_once_with_another_item():
    failed, again, other = with_backlog().play(marks("011"), most=3, skills=MANY)
    assert failed.skills == again.skills != other.skills
    assert (again.kind, again.item != failed.item) == ("review", True)


def test_a_lapsed_skill_is_practised_until_it_recovers_and_then_waits_a_few_days():
    player = with_backlog(["a"])
    assert skills_of(player.play(marks("001100"), most=6)) == [*"aaaa", "new", "new"]
    player.wait(days=4)
    assert "a" in skills_of(player.play(most=2), "practice")


def test_reviews_go_round_a_skills_items():
    player, asked = with_backlog(["a"]), []
    for _ in range(4):
        asked += player.play(most=1, skills=["a"])
        player.wait(days=400)
    assert len({question.item for question in asked}) == 4


def test_a_skill_that_is_set_aside_gives_way_to_others_then_to_reviews_and_comes_back():
    player = Player(engine_for("xabcy", CHAIN))
    asked = player.play(lambda skill: skill != "b")
    practised = [skill for skill, _ in groupby(skills_of(asked, "practice"))]
    assert (sorted(practised), skills_of(asked, "review")[0]) == (list("abxy"), "a")
    assert len(skills_of(asked, "review")) == 20
    last = player.next()
    assert (last.kind, last.retry_at) == ("stuck", player.status()["b"].retry_at)
    player.now = last.retry_at
    assert list(dict.fromkeys(skills_of(player.play(), "practice"))) == ["b", "c"]


@pytest.mark.parametrize(("answers", "asked"), [("0", 10), ("1000000000", 30)])
def test_with_nothing_else_to_do_a_child_who_has_a_foothold_gets_easy_items(answers, asked):
    player = Player(engine_for("abc", CHAIN))
    assert skills_of(player.play(marks(answers))) == ["a"] * asked
    assert player.next().kind == "stuck"


def test_a_child_who_is_stuck_for_weeks_has_a_full_sitting_every_day():
    player = Player(engine_for("abc", CHAIN))
    for _ in range(15):
        assert len(player.play(lambda skill: skill == "a", most=20)) == 20
        player.wait(days=1)


@pytest.mark.parametrize(
    ("prerequisites", "practised", "kind"),
    [("require", "", "blocked"), ("include", "abc", "finished"), ("ignore", "c", "finished")],
)
def test_this_weeks_skills_may_wait_for_include_or_ignore_their_prerequisites(
    prerequisites, practised, kind
):
    player, choice = Player(engine_for("xabc", CHAIN)), {"prerequisites": prerequisites}
    asked = skills_of(player.play(skills=["c"], **choice))
    assert "".join(skill for skill, _ in groupby(asked)) == practised
    assert player.next(skills=["c"], **choice).kind == kind


def test_including_prerequisites_goes_no_further_down_than_what_is_met():
    player = Player(engine_for("abc", CHAIN))
    player.play(skills=["b"], prerequisites="ignore")
    assert set(skills_of(player.play(skills=["c"], prerequisites="include"))) == {"c"}


def test_a_prerequisite_that_names_no_items_skill_is_noted():
    with pytest.warns(UserWarning, match="name 'Times', which no item has") as caught:
        engine_for(["times", "add"], [("Times", "add")])
    assert caught[0].filename.endswith("sittings.py")


def test_a_child_who_is_always_right_finishes_though_some_items_are_locked():
    skills = ["add", "add", "add~~times", "add~~times", "times", "times", "times"]
    engine = learnstream.live(
        item_skills=pl.DataFrame({"item": list("abcdefg"), "skills": skills}),
        prerequisites=pl.DataFrame({"skill": ["times"], "requires": ["add"]}),
    )
    player = Player(engine)
    assert (len(player.play()) < 25, player.next().kind) == (True, "finished")
    assert {status.reason for status in player.status().values()} == {"mastered"}


def test_a_child_who_is_always_right_masters_a_skill_from_two_candidates():
    player = Player(engine_for(["a"], items=30))
    assert len(player.play(candidates=[{"item": "a-0"}, {"item": "a-1"}])) < 20
    assert player.status()["a"].reason == "mastered"


@pytest.mark.parametrize("days", [1, 7])
@pytest.mark.parametrize("answers", ["1", "0", "11110"])
def test_the_questions_end_though_the_students_clock_is_slow(days, answers):
    player = Player(engine_for("abc", CHAIN), slow_by=timedelta(days=days))
    on_time = Player(engine_for("abc", CHAIN)).play(marks(answers))
    assert len(player.play(marks(answers))) < len(on_time) + 100
    player.wait(days=days + 2)
    assert player.next().item


def test_the_questions_end_though_the_lag_is_too_unsteady_to_be_corrected():
    player = Player(engine_for("abc", CHAIN), slow_by=timedelta(days=7))

    def is_right(skill):
        player.slow_by += timedelta(seconds=5)
        return True

    assert len(player.play(is_right)) < 50


@pytest.mark.parametrize("answers", ["1", "0"], ids=["finished", "stuck"])
def test_much_free_play_puts_off_neither_reviews_nor_retries(answers):
    player = Player(engine_for("abc", CHAIN))
    item = player.play(marks(answers))[0].item
    for _ in range(100):
        player.send(type="response", item=item, correct=answers == "1")
    player.wait(days=3)
    assert player.next().item


def test_it_says_how_to_reach_a_skill_whose_prerequisite_was_not_asked_for():
    player = Player(engine_for("abc", CHAIN))
    assert "'a' must come first; ask with `prerequisites`" in player.next(skills=["b"]).why
    assert player.next(skills=[]).why == "No skill was asked for."


def test_a_child_who_does_well_up_to_the_limit_goes_on_and_is_not_stuck():
    player = Player(engine_for("abc", CHAIN))
    assert set(skills_of(player.play(marks("11110")))) == set("abc")
    assert "limit" in {status.reason for status in player.status().values()}
    assert player.next().kind == "finished"


def test_a_renamed_skill_is_still_met_under_the_tables_name():
    player = Player(engine_for("abc", CHAIN, policy="streak"))
    player.play(skills=["a"])
    player.send(type="rename", skill="a", to="counting")
    assert set(skills_of(player.play())) == {"b", "c"}


@pytest.mark.parametrize("seed", range(8))
def test_any_answers_get_only_questions_that_are_open(seed):
    random = Random(seed)
    requires = [(MANY[n], random.choice(MANY[:n])) for n in range(2, 8)]
    player, ability = Player(engine_for(MANY[:8], requires)), random.choice([0.3, 0.5, 0.95])
    for _ in range(6):
        for _ in range(25):
            status, question = player.status(), player.next()
            if question.item is None:
                break
            (skill,) = question.skills
            for needed in (status[one] for name, one in requires if name == skill):
                assert needed.mastered_at or needed.reason in ("limit", "plateau")
            if skill in status and (status[skill].retry_at or player.now) > player.now:
                assert all(one.retry_at for one in status.values()), "there was something else"
            player.answer(question.item, random.random() < ability)
        player.wait(days=random.choice([1, 3]))


@pytest.mark.parametrize("policy", ["calibrated", "mastery", "similarity", "streak"])
@pytest.mark.parametrize("placement", [False, True])
def test_a_loop_over_next_ends_for_any_child_on_any_day(policy, placement):
    random = Random(policy)
    # The published similarity policy never stops a child whose answers keep moving the chance.
    for ability in (1,) if policy == "similarity" else (0.3, 0.6, 0.8, 1):
        player = Player(engine_for("abc", CHAIN, policy=policy, placement=placement))
        for _ in range(3):
            player.play(lambda skill: random.random() < ability)  # noqa: B023
            assert player.next().kind in (("finished",) if ability == 1 else ("finished", "stuck"))
            player.wait(days=2)
