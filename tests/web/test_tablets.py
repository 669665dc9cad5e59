"""The client and the example game on a shared tablet, on both hosts.

Its pages lack what Safari 15.0 lacks, and what no page has over plain HTTP.
"""

import json
import math
import re
from contextlib import contextmanager
from functools import partial
from itertools import count
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from deploy.stack.server import free_port
from learnstream.engine.engine import Engine
from learnstream.hosts.opening import open_host
from tests.hosts.hosts import opened
from tests.support.waiting import wait_until
from tests.web.gateways import SAFARI_15, Caller, answer, embedded, mastering, serving, token

PLAIN_HTTP = """
    delete Navigator.prototype.serviceWorker; delete Navigator.prototype.locks;
    delete Crypto.prototype.randomUUID; delete window.caches;
"""
FULL_STORAGE = "void (Storage.prototype.setItem = () => { throw new DOMException('full') })"
CONNECT = """async (options) => {
    const { Learnstream } = await import("/client/learnstream.js");
    Object.assign(window, { heard: [], errors: [] });
    window.client = new Learnstream({ onError: ({ message }) => errors.push(message), ...options });
}"""
ANSWER = """(items) => {
    for (const item of items) client.answer({ item, correct: true }).catch(() => {});
}"""
FLUSH = "client.flush().then(() => 'sent', ({ status }) => status)"


class Tablet:
    """One browser's tabs, with their storage. Its clock runs, and a test can move it on."""

    def __init__(self, browser, lacking):
        self.context, self.faults = browser.new_context(), []
        self.context.set_default_timeout(120_000)
        self.context.add_init_script(lacking)
        self.context.on("weberror", lambda fault: self.faults.append(fault.error))
        self.context.clock.install()

    def tab(self, address):
        page = self.context.new_page()
        page.goto(address)
        return page

    def client(self, address, **options):
        page = self.tab(f"{address}/healthz")
        page.evaluate(CONNECT, options)
        return page

    @contextmanager
    def away(self):
        """The gateway's API is out of reach, and no `online` event says when it is back."""
        self.context.route("**/v1/**", lambda route: route.fulfill(status=502, body="Bad Gateway"))
        yield
        self.context.unroute("**/v1/**")

    def until(self, condition):
        """Moves the clock past every pause until it holds: ever more rarely, to let replies in."""
        looks = count()

        def moved_on():
            if math.sqrt(next(looks)).is_integer():
                self.context.clock.fast_forward(16_000)
            return condition()

        wait_until(moved_on)


@pytest.fixture
def tablet(browser, request):
    tablet = Tablet(browser, getattr(request, "param", SAFARI_15 + PLAIN_HTTP))
    yield tablet
    tablet.context.close()
    assert tablet.faults == []


@pytest.fixture
def played(place, course):
    """A gateway, and a function that gives the items of a student's history."""

    def items(student):
        with opened(place) as host:
            return "".join(arrival.event.item for arrival in host.history((course, student)))

    with serving(open_host(place, Engine(learn=False))) as address:
        yield address, items


def seq(api, student):
    return api.student(student).json().get("seq", 0)


def test_an_open_client_sends_what_closed_tabs_left_in_order_days_later(tablet, played, course):
    address, items = played
    names = ["anna", "ben", "ben"]
    anna, ben, second = (tablet.client(address, course=course, student=one) for one in names)
    with tablet.away():
        for tab, own in [(anna, "abcde"), (ben, "p"), (second, "q"), (ben, "r"), (second, "s")]:
            tab.evaluate(ANSWER, own)
            tablet.context.clock.fast_forward(60_000)
        anna.close()
        second.close()
        tablet.context.clock.fast_forward(3 * 86_400_000)
        wait_until(lambda: ben.evaluate("client.waiting") == 9)
        assert ben.evaluate("Object.fromEntries(client.waitingByStudent)") == {"anna": 5, "ben": 4}
    tablet.until(lambda: ben.evaluate("client.waiting + localStorage.length") == 0)
    assert (items("anna"), items("ben")) == ("abcde", "pqrs")


def test_a_later_answer_does_not_overtake_those_that_were_refused(tablet, played, course):
    address, items = played
    tablet.context.route("**/v1/**", lambda route: route.fulfill(status=404))
    anna, ben = (tablet.client(address, course=course, student=one) for one in ("anna", "ben"))
    for item in "ab":
        anna.evaluate(ANSWER, item)
        assert anna.evaluate(FLUSH) == 404
    tablet.until(lambda: ben.evaluate("errors"))
    anna.evaluate("client.close()")
    tablet.context.unroute("**/v1/**")
    anna.evaluate(ANSWER, "c")
    with Caller(address, course) as api:
        tablet.until(lambda: seq(api, "anna") == 3)
    assert items("anna") == "abc"


def test_an_idle_client_sends_what_version_0_2_0_stored(tablet, played, course):
    address, items = played
    idle, student = tablet.client(address, student="ben"), 'é"]:1:\\'
    owner = json.dumps([f"{address}/", course, student], separators=",:", ensure_ascii=False)
    stored = {
        f"learnstream:{owner}:179000000000000{place}:{item}": json.dumps(
            answer(student, course=course, item=item, timestamp="2026-01-31T09:30:00.000Z")
        )
        for place, item in enumerate("zyx")
    }
    elsewhere = {'learnstream:["http://other/","default","ben"]:1:e': json.dumps(answer("ben"))}
    idle.evaluate("(stored) => void Object.assign(localStorage, stored)", stored | elsewhere)
    tablet.until(lambda: idle.evaluate("({ ...localStorage })") == elsewhere)
    assert (items(student), idle.evaluate("client.waiting")) == ("zyx", 0)


def test_answers_wait_in_sight_for_a_token_that_may_send_them(
    tablet, guarded_address, course, holder
):
    def client(student, held, **options):
        return tablet.client(guarded_address, course=course, student=student, token=held, **options)

    server = holder("server")
    anna = client("anna", token("player", course, "anna", ["7a"], seconds=-1), group="7a")
    anna.evaluate(ANSWER, "abcde")
    assert (anna.evaluate(FLUSH), anna.evaluate("client.waiting")) == (401, 5)
    anna.close()

    ben = client("ben", token("player", course, "ben"), group="7a")
    ben.evaluate(ANSWER, "p")
    assert (ben.evaluate(FLUSH), ben.evaluate("client.waiting")) == ("sent", 5)
    (told,) = ben.evaluate("errors")
    assert told.startswith('events of "anna" stay on this device')

    moved = client("anna", token("player", course, "anna", ["7b"]))
    assert moved.evaluate(FLUSH) == "sent"
    wait_until(lambda: ben.evaluate("client.waiting") == 0)
    states = [server.student(one).json() for one in ("anna", "ben")]
    assert [(one["seq"], one.get("group")) for one in states] == [(5, "7b"), (1, None)]


def test_a_teachers_client_does_not_send_a_correction_that_a_child_left(
    tablet, guarded_address, course, holder
):
    holder("player", "anna", ["7a"]).publish(wrong := answer("anna", correct=False))
    anna = tablet.client(guarded_address, course=course, student="anna")
    regrade = {"type": "regrade", "target": wrong["event_id"], "correct": True}
    anna.evaluate("(event) => client.send(event).catch(() => {})", regrade)
    held = token("teacher", course, groups=["7a"])
    teacher = tablet.client(guarded_address, course=course, token=held)
    assert (teacher.evaluate(FLUSH), teacher.evaluate("client.waiting")) == ("sent", 1)


@pytest.mark.parametrize("tablet", [PLAIN_HTTP, SAFARI_15], ids=["today", "old"], indirect=True)
def test_eight_tabs_all_send_and_hear_and_the_class_page_loads(tablet, api):
    tabs = []
    for number in range(8):
        tabs.append(tab := tablet.client(api.address, course=api.course, student=f"s{number}"))
        with tab.expect_response("**/decisions?*"):
            tab.evaluate("void client.follow(({ reason }) => heard.push(reason))")
    for number, tab in enumerate(tabs):
        tab.evaluate(ANSWER, "a")
        assert tab.evaluate(FLUSH) == "sent"
        api.publish(mastering(f"s{number}"))
    tablet.until(lambda: all(tab.evaluate("heard") == ["mastered"] for tab in tabs))
    assert tabs[0].goto(api.address).ok


def test_an_answer_and_the_next_question_take_one_request(tablet, api):
    turn = """async (request) => {
        const sent = client.answer({ correct: true });
        const next = await client.next(request).then(({ item }) => item, ({ status }) => status);
        return [(await sent).status, next];
    }"""
    tab, asked = tablet.client(api.address, course=api.course, student="ada"), []
    tab.on("request", lambda sent: asked.extend(re.findall(r"/(events|next)\b", sent.url)))
    candidate = {"item": "a & b", "skills": ["slope"]}
    for request, outcome, routes in [
        ({"candidates": [candidate]}, "a & b", ["events"]),
        ({"candidates": [candidate] * 500}, "a & b", ["events", "next"]),
        ({"candidate": "misspelt"}, 422, ["events", "next"]),
    ]:
        assert (tab.evaluate(turn, request), asked) == (["applied", outcome], routes)
        asked.clear()


def start(page, nickname):
    """Gives the guest's id."""
    page.get_by_label("Your nickname").fill(nickname)
    page.keyboard.press("Enter")
    expect(page.locator("#who")).to_contain_text(f"Playing: {nickname.strip()}")
    tag = page.evaluate("JSON.parse(localStorage['lily-pads:tag'])")
    return f"{nickname.strip()} (guest {tag})"


def hop(page):
    """Answers rightly; False if nothing is asked."""
    expect(question := page.locator("#question")).to_have_text(re.compile("Hop to|That is all"))
    if item := question.inner_text().partition("Hop to ")[2]:
        first, *second = map(int, re.findall(r"\d+", item))
        pad = first // 2 if not second else first + second[0] * (1 if "+" in item else -1)
        page.get_by_role("button", name=str(pad), exact=True).press("Enter")
        expect(page.get_by_role("status")).to_have_text(f"Yes! {item} is {pad}.")
    return bool(item)


def test_a_guest_plays_the_game_to_its_end_and_takes_over_no_student(tablet, api):
    api.publish(answer("<b>Zoë</b>", group="7b"))
    page, asked = tablet.tab(f"{api.address}/game/?course={api.course}&group=7a"), []
    guest = start(page, "<b>Zoë</b> ")
    page.on("request", lambda sent: "v1/events" in sent.url and asked.append(sent.url))
    hops = sum(iter(partial(hop, page), False))
    skills = ("adding", "taking away", "halving")
    expect(page.locator("#skills li")).to_have_text([f"{name}: you did it!" for name in skills])
    wait_until(lambda: seq(api, guest) == hops)
    assert asked and all("next=true" in url for url in asked)
    groups = {row["student_id"]: row["group"] for row in api.overview().json()["rows"]}
    assert (groups, seq(api, "<b>Zoë</b>")) == ({guest: "7a", "<b>Zoë</b>": "7b"}, 1)

    api.publish({"type": "resume", "event_id": "r", "student_id": guest, "skills": ["halving"]})
    tablet.until(lambda: "half of" in page.locator("#question").inner_text())
    link = page.get_by_text("the class page").evaluate("link => link.href")
    assert link == f"{api.address}/#course={quote(api.course)}&group=7a"


def test_children_change_places_in_the_game_while_the_gateway_is_away(tablet, api):
    page = tablet.tab(f"{api.address}/game/?course={api.course}")
    anna = start(page, "Anna")
    with tablet.away():
        hop(page)
        page.reload()
        hop(page)
        expect(page.get_by_role("alert")).to_contain_text("keeping 2 answers for you")
        page.get_by_role("button", name="Change player").click()
        ben = start(page, "Ben")
        hop(page)
        expect(page.get_by_role("alert")).to_have_text(
            "We cannot reach your teacher just now. You can keep playing. "
            "This device is keeping 2 answers for Anna. This device is keeping 1 answer for you."
        )
    tablet.until(page.get_by_role("alert").is_hidden)
    assert (seq(api, anna), seq(api, ben)) == (2, 1)


@pytest.mark.parametrize("storage", ["", FULL_STORAGE], ids=["room", "full"])
def test_the_game_sends_the_last_childs_answers_with_that_childs_token(
    tablet, guarded_address, course, holder, storage
):
    page, server = tablet.tab(f"{guarded_address}/game/"), holder("server")
    page.evaluate(storage)
    with tablet.away():
        for name in ("Anna", "Ben"):
            page.goto(f"{guarded_address}/game/#token={token('player', course, name)}")
            expect(page.locator("#who")).to_contain_text(name)
            hop(page)
    tablet.until(lambda: (seq(server, "Anna"), seq(server, "Ben")) == (1, 1))


def test_the_game_tells_of_an_outage_only_while_it_keeps_answers(tablet, api):
    page = tablet.tab(f"{api.address}/game/?course={api.course}")
    with tablet.away():
        start(page, "Anna")
        expect(page.locator("#question")).to_contain_text("Hop to")
        assert page.get_by_role("alert").is_hidden()
        hop(page)
        expect(page.get_by_role("alert")).to_contain_text("We cannot reach")


def test_the_game_forgets_an_erased_childs_stops(tablet, tmp_path):
    with embedded(tmp_path) as api:
        ada = start(page := tablet.tab(f"{api.address}/game/"), "ada")
        api.publish(mastering(ada, "adding"))
        chip = page.locator("#skills li").first
        tablet.until(lambda: chip.inner_text() == "adding: you did it!")
        with opened(tmp_path) as host:
            host.erase([(api.course, ada)])
        tablet.until(lambda: chip.inner_text() == "adding")


def test_the_game_outlasts_a_reload_and_its_token(tablet, guarded_address, course, holder):
    game, server = f"{guarded_address}/game/", holder("server")
    page = tablet.tab(f"{game}#token=cut-short")
    expect(page.get_by_text("Ask your teacher for your link")).to_be_visible()

    page.goto(f"{game}#token={token('player', course, 'Zoë', ['7a'], seconds=-1)}")
    hop(page)
    page.reload()
    hop(page)
    assert page.url == game
    expect(page.locator("#who")).to_contain_text("Playing: Zoë")
    expect(page.get_by_role("alert")).to_have_text(
        "Ask your teacher for a new link. You can keep playing. "
        "This device is keeping 2 answers for you."
    )
    page.goto(f"{game}#token={token('player', course, 'Zoë', ['7b'])}")
    wait_until(lambda: seq(server, "Zoë") == 2)
    expect(page.get_by_role("alert")).to_be_hidden()


@pytest.mark.parametrize("tablet", [SAFARI_15], ids=["https"], indirect=True)
def test_the_game_opens_with_no_gateway_once_it_has_been_loaded(tablet, place, course):
    gateway = partial(serving, port=free_port())
    with gateway(open_host(place, Engine(learn=False))) as address:
        first = tablet.tab(f"{address}/game/")
        first.evaluate("navigator.serviceWorker.ready.then(() => {})")
        first.close()
    page = tablet.tab(f"{address}/game/?course={course}")
    anna = start(page, "Anna")
    hop(page)
    assert page.evaluate("getComputedStyle(pond).display") == "grid"
    with gateway(open_host(place, Engine(learn=False))), Caller(address, course) as api:
        tablet.until(lambda: seq(api, anna) == 1)


def test_a_double_click_or_a_held_key_in_the_game_answers_one_question(tablet, tmp_path):
    def click(clicks):
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)

    with embedded(tmp_path) as api:
        ada = start(page := tablet.tab(f"{api.address}/game/"), "ada")
        page.get_by_role("button", name="0", exact=True).hover()
        held_key = [partial(page.keyboard.down, "Enter")] * 2
        for press in [partial(click, 1), partial(click, 2), *held_key]:
            expect(page.locator("#question")).to_contain_text("Hop to")
            press()
        expect(page.locator("#question")).to_contain_text("Hop to")
        wait_until(lambda: not page.evaluate("JSON.stringify(localStorage).includes('response')"))
        assert seq(api, ada) == 2
