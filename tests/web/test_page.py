"""The class page in headless Chromium."""

import json
import re
import shutil
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect, sync_playwright

from learnstream.schemas.events import dump_event
from learnstream.simulation import simulate_class
from tests.web.gateways import SECRET, Caller, answer, answers, embedded, token

MARKUP = '<img src=x onerror="alert(1)">  &amp; </td>'


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need Chromium on the PATH"
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        # Chromium's sandbox cannot start as root, which is how containers run tests.
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-sandbox"])


@pytest.fixture
def page(browser):
    """Fails its test on a script error, or on a request that leaves this machine."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(120_000)
    page.on("pageerror", faults.append)
    page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def api(tmp_path):
    with embedded(tmp_path) as caller:
        yield caller


class _Blank(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def another_site():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Blank) as server:
        Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def names(page):
    return page.locator("#grid tbody .name")


def test_the_page_follows_a_class_from_empty_to_a_stop_and_a_resume(page, api):
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(api.address)
    expect(page.get_by_text("No students yet")).to_be_visible()

    api.publish(answers("0" * 10, "ada") + answers("1111", "bo"))
    expect(page.locator("#help li")).to_have_text([re.compile("ada.*Stuck on slope")])
    expect(page.locator("#grid td")).to_have_text(
        [re.compile(r"Stuck\d+%"), re.compile("Mastered")]
    )
    skill = api.student("bo").json()["skills"]["slope"]
    for figure in ("p_mastery", "p_correct"):
        page.locator("#figure").select_option(figure)
        expect(page.locator("#grid .share").last).to_have_text(f"{skill[figure]:.0%}")
    assert "test" not in page.locator("main").inner_text().lower()

    page.locator("#help").get_by_role("button", name="ada").click()
    expect(page.get_by_role("dialog")).to_contain_text("at most 4 of the last 10 were right")
    page.get_by_role("button", name="Resume practice").click()
    expect(page.get_by_role("dialog")).to_contain_text("Practice was resumed")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.locator("#help")).to_have_text("Nobody, at the moment.")
    assert complaints == []


def test_any_id_is_shown_as_text(page, api):
    for name in (MARKUP, "..", "__proto__"):
        api.publish(answers("0" * 10, name, group=name, skills=[name], course=MARKUP))
    page.goto(api.address)
    expect(names(page)).to_have_count(3)
    assert names(page).all_text_contents() == ["..", MARKUP, "__proto__"]
    expect(page.locator("#grid .unmet")).to_have_count(6)

    for name in (MARKUP, "..", "__proto__"):
        page.locator("#group").select_option(value=name)
        expect(names(page)).to_have_text([name])
        names(page).click()
        expect(page.get_by_role("dialog").locator("h2, h4")).to_have_text([name, name])
        page.get_by_role("button", name="Close").click()
    assert page.locator("main img, dialog img").count() == 0


def test_a_thousand_students_are_paged_searched_and_ordered_by_need(page, tmp_path, demo_engine):
    events = [json.loads(dump_event(event)) for event in simulate_class(1000, steps=1).events]
    with embedded(tmp_path, demo_engine, notice="Simulated") as api:
        api.publish(events + answers("0" * 10, "sim-777", skills=["microbes"]))
        page.goto(api.address)
        expect(page.locator("#position")).to_have_text("1,000 students, page 1 of 20")
        expect(page.locator("#notice")).to_have_text("Simulated")
        expect(page.locator("#help li").first).to_contain_text("sim-777")
        expect(page.locator("#items tr")).to_have_count(8)

        page.get_by_role("button", name="Next").click()
        expect(names(page).first).to_have_text("sim-051")
        page.locator("#order").select_option("need")
        expect(names(page).first).to_have_text("sim-777")
        page.locator("#search").fill("SIM-1000")
        expect(names(page)).to_have_text(["sim-1000"])
        names(page).click()
        expect(page.get_by_role("img", name="Expected score, from")).to_be_visible()
    expect(page.locator("#connection")).to_contain_text("Not live")


def test_a_teacher_signs_in_and_the_token_leaves_the_address(page, tmp_path):
    with embedded(tmp_path, token_secret=SECRET) as nobody:
        with Caller(nobody.address, token=token("server", "default")) as server:
            server.publish([answer("ada", group="7a"), answer("cy", group="7b")])
        page.goto(nobody.address)
        page.get_by_label("Token").fill(token("teacher", "default", groups=["7a"]))
        page.get_by_role("button", name="Open the class").click()
        expect(names(page)).to_have_text(["ada"])

        page.goto(f"{nobody.address}/#token={token('teacher', 'default', groups=['7b'])}")
        expect(names(page)).to_have_text(["cy"])
        assert "token" not in page.url
        page.goto(f"{nobody.address}/#token={token('server', 'default', seconds=-5)}")
        expect(page.get_by_text("the token has expired")).to_be_visible()
        expect(names(page)).to_be_hidden()


def test_only_an_allowed_site_can_post_or_listen_and_none_can_frame(page, tmp_path):
    try_everything = """async ([gateway, events]) => {
        await fetch(`${gateway}/v1/events`, {method: "POST", mode: "no-cors", body: events})
            .catch(() => {});
        const read = await fetch(`${gateway}/v1/class?course=default`)
            .then(() => true, () => false);
        const stream = new EventSource(`${gateway}/v1/courses/default/decisions`);
        const heard = await new Promise((done) => {
            stream.onmessage = () => done(true);
            stream.onerror = () => done(false);
        });
        const frame = Object.assign(document.createElement("iframe"), {src: gateway});
        await new Promise((done) => { frame.onload = done; document.body.append(frame); });
        return [read, heard];
    }"""
    with (
        another_site() as game,
        another_site() as other,
        embedded(tmp_path, allow_origin=[game]) as api,
    ):
        for site, allowed in [(game, True), (other, False)]:
            page.goto(site)
            events = json.dumps(answers("1111", site))
            assert page.evaluate(try_everything, [api.address, events]) == [allowed, allowed]
            assert api.student(site).is_success == allowed
            assert page.frames[1].locator("#connection").count() == 0


def test_the_api_page_shows_every_route_and_the_types_that_they_name(page, api):
    document = api.get("/openapi.json")
    page.goto(f"{api.address}/docs")
    for path in document.json()["paths"]:
        expect(page.locator("main")).to_contain_text(path)
    named = set(re.findall(r'"\$ref":"#/components/schemas/([^"]+)"', document.text))
    assert {"Response", "Candidate", "Decision"} <= named
    assert named <= set(page.eval_on_selector_all("section", "all => all.map((one) => one.id)"))
