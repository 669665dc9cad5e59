"""The class page in headless Chromium, less what Safari 15.0 lacks, on both hosts."""

import csv
import re
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.hosts.hosts import opened
from tests.support.courses import items
from tests.web.classroom.lessons import ago, dated, simulated
from tests.web.gateways import SAFARI_15, Caller, answer, answers, embedded, roster_of, serving

MARKUP = '<img src=x onerror="alert(1)">  &amp; </td>'
STUCK = "0" * 10


@pytest.fixture
def page(page):
    page.add_init_script(SAFARI_15)
    return page


@pytest.fixture(scope="module")
def school_address(new_host, tmp_path_factory):
    roster = roster_of(
        tmp_path_factory.mktemp("roster"), ["s1,José Álvarez", "s2,=Bo", "e1,Emma", "e2,Emma"]
    )
    with serving(new_host(), roster=roster) as address:
        yield address


@pytest.fixture
def school(school_address, course):
    with Caller(school_address, course) as caller:
        # Not by flags, which would stay in the cluster for every other test's course.
        table = {"items": items(q1="slope", q2="slope")}
        caller.put(f"/v1/courses/{course}", json=table).raise_for_status()
        yield caller


@pytest.fixture
def wait_days(monkeypatch):
    """Moves on the clock by which the gateway reads a class. The page follows the gateway's."""
    waited = []
    monkeypatch.setattr(
        "learnstream.web.routes.classroom._now", lambda: datetime.now(UTC) + timedelta(sum(waited))
    )
    return waited.append


def next_refresh(page):
    """Skips the wait for it, on a page whose clock is installed."""
    expect(page.locator("#connection")).to_have_text("Live")
    page.clock.fast_forward(2000)


def visit(page, api, rest=""):
    page.goto(f"{api.address}/#course={api.course}{rest}")


def names(page):
    return page.locator("#students tbody th")


def stops(api, student):
    return {name for name, skill in api.student(student).json()["skills"].items() if skill["stop"]}


def test_the_page_answers_the_teachers_three_questions(page, school):
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    visit(page, school)
    expect(page.get_by_text("No students yet")).to_be_visible()

    school.publish(
        dated(answers(STUCK, "s2", skills=["area"]), days=34)
        + dated(answers("1" * 12, "s3", skills=["area"]), days=300)
        + answers(STUCK, "s1", item="q1")
        + answers("00000", "s4", item="q1")
    )
    expect(page.locator("#help li")).to_have_text(
        [re.compile("José.*just now.*Stuck on slope"), re.compile("Stuck for over a week on area")]
    )
    expect(page.locator("#reteach li").first).to_contain_text("slope2 of 2 behind")
    expect(page.locator("#questions li")).to_have_text(["q1 slope2 of 2 wrong"])
    expect(page.locator("#reviews li")).to_have_text(
        [re.compile(r"area · 1\sstudent\d+% today, was \d+%")]
    )
    school.publish(answer("s3", item="q1"))
    expect(page.locator("#questions li")).to_have_text(["q1 slope2 of 3 wrong"])
    assert not re.search(r"\btest|score", page.locator("main").inner_text().lower())
    with page.expect_download() as download:
        page.get_by_role("button", name="Download gradebook").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [row["name"] for row in rows] == ["'=Bo", "José Álvarez", "", ""]

    page.locator("#reteach").get_by_role("link", name="slope").click()
    expect(page.locator("#behind li")).to_have_text(
        [re.compile("José Álvarez.*Stuck"), re.compile("s4.*Struggling")]
    )
    page.get_by_role("link", name="José").click()
    expect(page.locator("#attention .verdict")).to_contain_text("of the last 10")
    assert len(re.findall(r"\d+%", page.locator("#attention").inner_text())) <= 1
    assert complaints == []


def test_a_childs_page_follows_the_days(page, school, wait_days):
    test = {"test": "exam", "at": ago(days=-20), "items": [{"item": "x", "skills": ["weak"]}]}
    school.put(f"/v1/courses/{school.course}", json={"tests": [test]}).raise_for_status()
    work = {"weak": "0101" + "1" * 20, "hard": STUCK, "lost": "1" * 8 + "00"}
    for skill, pattern in (work | {f"firm {n}": "1" * 12 for n in range(5)}).items():
        school.publish(dated(answers(pattern, skills=[skill]), minutes=1))
    page.clock.install()
    visit(page, school, "&student=s1")
    expect(page.locator(".facts")).to_contain_text(
        "7 of 8 skills mastered (6 not yet due, 1 lapsed)"
    )
    expect(page.locator("#attention")).to_contain_text("Set aside until")
    expected = school.get(f"/v1/courses/{school.course}/students/s1/tests/exam").json()
    expect(page.locator("#tests")).to_contain_text(
        f"expected {expected['expected_score']:.1f} of 1"
    )

    wait_days(17)
    next_refresh(page)
    expect(page.locator(".facts")).to_contain_text("(6 due for review, 1 lapsed)")
    expect(page.locator("#attention")).to_contain_text("Its rest is over")
    today, was = (
        school.student("s1", at=at).json()["skills"]["weak"]["p_correct"]
        for at in (ago(days=-17), ago())
    )
    weakest = page.locator("#due summary").first
    expect(weakest).to_have_text(re.compile(rf"^weak.*{today:.0%} today, was \d+%"))
    assert today < was - 0.05
    weakest.click()
    button, asked = page.locator("#due").get_by_role("button", name="Resume practice"), []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    button.click()
    assert asked[0].startswith("“weak” is mastered.") and button.is_enabled()
    page.once("dialog", lambda dialog: dialog.accept())
    button.click()
    expect(page.locator("#due")).to_contain_text("It still counts as mastered")
    expect(page.locator("#due .changes").first).to_contain_text("Practice was resumed")
    expect(page.locator(".facts")).to_contain_text("7 of 8 skills mastered")

    page.locator(".back").click()
    expect(page.locator("#earlier")).to_contain_text("Stuck for over a week on hard")
    assert page.locator("#reviews a").all_text_contents()[:2] == ["lost", "weak"]


def test_a_new_stop_comes_before_old_ones_on_an_open_page(page, school):
    school.publish(
        dated([x for n in range(6) for x in answers(STUCK, skills=[f"old {n}"])], days=9)
    )
    page.clock.install()
    visit(page, school, "&student=s1")
    expect(page.locator("#attention h3")).to_have_count(5)
    school.publish(answers(STUCK, skills=["today"]))
    next_refresh(page)
    expect(page.locator("#attention h3").first).to_have_text("today")


def test_the_child_under_the_pointer_stays_there(page, school):
    school.publish(dated(answers(STUCK, "e1"), minutes=9) + dated(answers(STUCK, "e2"), minutes=5))
    page.clock.install()
    visit(page, school)
    listed = page.locator("#help li a")
    expect(listed).to_have_text(["Emma (e2)", "Emma (e1)"])
    listed.last.hover()
    box = listed.last.bounding_box()
    resume = {"type": "resume", "event_id": "r", "student_id": "e2", "skills": ["slope"]}
    school.publish([resume, *answers(STUCK, "new")])
    next_refresh(page)
    expect(listed).to_have_text(["Emma (e2)", "Emma (e1)", "new"])
    expect(page.locator("#help .gone")).to_contain_text("e2")
    assert listed.nth(1).bounding_box() == box
    page.mouse.move(0, 0)
    next_refresh(page)
    expect(listed).to_have_text(["new", "Emma (e1)"])


def test_a_tap_on_a_child_who_has_only_just_moved_there_opens_nobody(browser, school):
    school.publish(dated(answers(STUCK, "meant"), minutes=9))
    with browser.new_page(has_touch=True, is_mobile=True) as page:
        page.set_default_timeout(120_000)
        page.clock.install()
        visit(page, school)
        expect(page.locator("#help li a")).to_have_text(["meant"])
        page.evaluate("() => { window.at = performance.now(); performance.now = () => window.at }")
        school.publish(answers(STUCK, "new"))
        next_refresh(page)
        expect(page.locator("#help li").first).to_contain_text("10 of the last 10")
        page.locator("#help").get_by_role("link", name="new").tap()
        assert "student" not in page.evaluate("location.hash")
        page.evaluate("window.at += 1000")
        page.locator("#help").get_by_role("link", name="meant").tap()
        expect(page.locator("#screen h1")).to_have_text("meant")


def test_placed_skills_are_shown_and_never_as_mastered(page, school):
    chain = [f"k{n}" for n in range(12)]
    parts = {
        "items": items(**{f"{name}-q": name for name in chain}),
        "prerequisites": [{"skill": b, "requires": a} for a, b in pairwise(chain)],
        "placement": True,
    }
    school.put(f"/v1/courses/{school.course}", json=parts).raise_for_status()
    school.publish([one for name in chain[7:] for one in answers("11", skills=[name])])
    book = school.get("/v1/class.csv", params={"course": school.course}).text
    (row,) = csv.DictReader(book.splitlines())
    assert ({row[name] for name in chain[:7]}, row["skills_mastered"]) == ({"placed"}, "0")
    placed = [*row.values()].count("placed")
    visit(page, school)
    expect(page.locator("#students .tally")).to_contain_text(f"{placed} placed")
    names(page).get_by_role("link").click()
    expect(page.locator("#placed h2")).to_have_text(f"Placed, so taken as known: {placed} skills")


def test_a_list_that_is_cut_off_says_so(page, school):
    school.publish([answer(skills=[f"{n}-{m}" for m in range(10)]) for n in range(21)])
    visit(page, school, "&all=skills")
    expect(page.locator("#reteach .cut")).to_have_text("These are the first 200 of 210.")


@pytest.mark.parametrize("press", ["double click", "Enter twice"])
def test_pressing_resume_twice_lifts_one_stop_and_says_so(page, school, press):
    for skill, pattern in {"a": STUCK, "b": STUCK, "c": "1" * 12}.items():
        school.publish(answers(pattern, skills=[skill]))
    visit(page, school, "&student=s1")
    button = page.locator("#attention button").first
    skill, box = button.get_attribute("data-resume"), button.bounding_box()

    def once():
        if press == "double click":
            page.mouse.dblclick(box["x"] + 9, box["y"] + 9)
        else:
            page.keyboard.press("Enter")

    button.focus()
    once()
    expect(page.get_by_text("Practice is resumed")).to_be_in_viewport()
    expect(page.locator("#attention .troubled").first).to_contain_text("Practice was resumed")
    seq = school.student("s1").json()["seq"]
    once()
    expect(page.locator(":focus")).to_have_text("Resumed ✓")
    assert page.locator(":focus").bounding_box() == box
    expect(page.locator("#attention .badge")).to_have_text(["·Practising", "!Stuck"])
    assert (stops(school, "s1"), seq) == ({"a", "b", "c"} - {skill}, 33)


def test_a_resume_that_fails_says_so_beside_its_button_and_can_be_tried_again(page, school):
    school.publish([one for n in range(9) for one in answers(STUCK, skills=[f"skill {n}"])])
    visit(page, school, "&student=s1&all=attention")
    page.route("**/v1/events", lambda route: route.fulfill(status=502, body="<html>"), times=1)
    last = page.locator("#attention li.troubled").last
    last.get_by_role("button").click()
    expect(last.get_by_text("may not have been resumed")).to_be_in_viewport()
    last.get_by_role("button").click()
    expect(last).to_contain_text("Practice is resumed")
    assert len(stops(school, "s1")) == 8


def test_a_student_who_came_back_after_an_erasure_can_be_resumed(page, tmp_path):
    with embedded(tmp_path) as api:
        api.publish(answer())
        with opened(tmp_path) as host:
            host.erase([(api.course, "s1")])
        api.publish(dated(answers(STUCK), seconds=-5))
        visit(page, api, "&student=s1")
        page.get_by_role("button", name="Resume practice").click()
        expect(page.locator("#attention [role=status]")).to_contain_text("resumed")
        assert stops(api, "s1") == set()


def test_a_failed_download_and_a_long_search_outlast_a_refresh(page, tmp_path):
    with embedded(tmp_path) as api:
        api.publish(answer())
        visit(page, api)
        page.route("**/v1/class.csv*", lambda route: route.abort(), times=1)
        page.get_by_role("button", name="Download gradebook").click()
        expect(page.get_by_text("could not be downloaded")).to_be_visible()
        page.locator("#search").focus()
        page.keyboard.insert_text("x" * 300)
        expect(page.locator("#screen")).to_contain_text(
            re.compile("Nobody matches|cannot be shown")
        )
        assert page.locator("#search").count() == 1
        assert page.get_by_text("could not be downloaded").is_visible()
        page.get_by_role("button", name="Download gradebook").click()
        expect(page.get_by_text("could not be downloaded")).to_have_count(0)


def test_reload_and_back_keep_the_place_and_a_student_opens_at_the_top(page, school):
    school.publish([answer(f"s{number}") for number in range(1, 131)])
    visit(page, school)
    page.locator("#search").fill("jose ")
    expect(names(page)).to_have_text(["José Álvarez"])
    page.locator("#search").fill("S")
    page.locator("#order").select_option("need")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#position")).to_have_text("130 students, page 2 of 3")
    page.reload()
    expect(page.locator("#position")).to_have_text("130 students, page 2 of 3")
    assert [page.input_value(control) for control in ("#search", "#order")] == ["S", "need"]

    link = names(page).last.get_by_role("link")
    link.focus()
    name, top = link.inner_text(), page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(page.locator("h1:focus")).to_have_text(name)
    assert page.evaluate("scrollY") == 0 < top
    page.go_back()
    expect(page.locator("a:focus")).to_have_text(name)
    assert page.evaluate("scrollY") == top
    page.keyboard.press("Enter")
    page.locator(".back").click()
    expect(page.locator("a:focus")).to_have_text(name)
    assert page.evaluate("scrollY") == top


def test_a_hung_gateway_is_not_live_and_leaves_no_old_class_under_a_new_group(page, school):
    school.publish([answer("ada", group="7a"), answer("cy", group="7b")])
    page.clock.install()
    visit(page, school, "&group=7a")
    expect(page.locator("#connection")).to_have_text("Live")
    held = []
    page.route("**/v1/class**", lambda route: held.append(route))
    page.clock.run_for(7000)
    expect(page.locator("#connection")).to_have_text(re.compile("^Not live since"))
    expect(names(page)).to_have_text(["ada"])
    page.locator("#group").press("ArrowDown")
    expect(page.locator("#screen")).to_have_text("Loading…")

    page.unroute("**/v1/class**")
    expect(names(page)).to_have_text(["cy"])
    expect(page.locator("#group")).to_be_focused()
    expect(page.locator("#connection")).to_have_text("Live")


def test_any_id_is_shown_as_text(page, school):
    odd = ("..", MARKUP, "__proto__")
    for name in odd:
        school.publish(answers(STUCK, name, group=name, skills=[name]))
    visit(page, school)
    expect(names(page)).to_have_count(3)
    assert names(page).all_text_contents() == list(odd)
    for name in odd:
        page.locator("#group").select_option(value=name)
        page.locator("#reteach li > a").click()
        page.locator("#behind a").click()
        expect(page.locator("#screen h1, #attention h3")).to_have_text([name, name])
        assert page.locator("main img").count() == 0


def test_every_screen_fits_a_laptop_a_tablet_and_a_phone(page, tmp_path, demo_engine):
    long = "a skill whose name goes on " + "andon" * 20
    with embedded(tmp_path, demo_engine, notice="Simulated") as api:
        api.publish(simulated(8, steps=60) + answers(STUCK, "sim-001", skills=[long]))
        api.publish(answers("1" * 12, "sim-002", timestamp=ago(days=1), skills=[long]))
        for screen, part in {
            "": "test",
            f"&skill={long}": "behind",
            "&student=sim-001": "forecast",
        }.items():
            visit(page, api, screen)
            expect(page.locator(f"#{part} li").first).to_be_visible()
            for width in (1366, 768, 360):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") == width
        visit(page, api, "&student=sim-001&all=reasons")
        expect(page.locator("#forecast")).to_contain_text("that hardly move it")
        expect(page.get_by_text("Show fewer")).to_be_visible()
        assert not re.search(r"\D0\.0\b", page.locator("#forecast ol").inner_text())
        expect(page.locator("#notice")).to_have_text("Simulated")
        expect(page.get_by_role("img", name="Expected score, from")).to_be_visible()
