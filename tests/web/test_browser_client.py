"""The JavaScript client and /docs in headless Chromium, on both hosts."""

import json
import re
import time
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

import jwt
import pytest
from fastapi.middleware.cors import CORSMiddleware
from playwright.sync_api import expect

from deploy.stack.server import free_port
from learnstream.engine.engine import Engine
from learnstream.hosts.opening import open_host
from learnstream.schemas.outputs import Reason
from learnstream.web.tokens import verify
from tests.hosts.hosts import opened
from tests.support.waiting import wait_until
from tests.web.gateways import SECRET, Caller, embedded, mastering, serving, token
from tests.web.proxy import Nginx, another_site

USUAL_ADDRESS = "http://127.0.0.1:8000"
CONNECT = """async ([gateway, options]) => {
    const { Learnstream } = await import(`${gateway}/client/learnstream.js`);
    Object.assign(window, { heard: [], errors: [] });
    const onError = (error) => errors.push(error.status ?? 0);
    window.client = new Learnstream({ token: window.fetchToken, onError, ...options });
    client.follow(
        ({ student_id, skill, reason }) => heard.push([student_id, skill, reason]),
        { onErasure: (student) => heard.push([student, "erased"]) },
    );
}"""
ANSWER = """(marks) => {
    for (const mark of marks) client.answer({ skills: ["slope"], correct: mark === "1" });
}"""


@pytest.fixture(scope="module")
def site():
    with another_site() as address:
        yield address


@pytest.fixture
def gateway(place, site, course):
    """`with gateway() as api` runs it, always on the same port and with the same students."""

    @contextmanager
    def run(**settings):
        with (
            serving(
                open_host(place, Engine()), port=run.port, allow_origin=[site], **settings
            ) as address,
            Caller(address, course, token("server", course)) as api,
        ):
            yield api

    run.port = free_port()
    return run


def resume(student):
    return {"type": "resume", "event_id": "r", "student_id": student, "skills": ["slope"]}


def heard(page, count):
    wait_until(lambda: page.evaluate("heard.length") >= count, lambda: page.evaluate("heard"))
    return page.evaluate("heard")


def listening(api, streams=1):
    wait_until(lambda: f"learnstream_gateway_streams {streams}.0" in api.get("/metrics").text)


def erase(place, course, student):
    with opened(place) as host:
        host.erase([(course, student)])


def marks_of(place, api, student):
    with opened(place) as host:
        history = host.history((api.course, student))
    return "".join("01"[arrival.event.correct] for arrival in history)


def test_the_client_has_a_wrong_clock_corrected_at_each_try(page, gateway, site, place):
    with gateway() as api:
        page.goto(site)
        page.clock.set_system_time(time.time() - 86_400)
        page.evaluate(CONNECT, [api.address, {"course": api.course, "student": "s1"}])
        tries = []
        page.on("request", lambda sent: "v1/events" in sent.url and tries.append(sent))
        page.route("**/v1/events", lambda route: route.abort(), times=1)
        page.evaluate(ANSWER, "1")
        assert page.evaluate("client.state()")["seq"] == 1
        with opened(place) as host:
            ((event, arrived_at),) = host.history((api.course, "s1"))
    assert len({sent.headers["sent-at"] for sent in tries}) == 2
    assert event.timestamp.timestamp() == pytest.approx(arrived_at, abs=120)


def test_turns_from_another_site_share_one_preflight(page, tmp_path, site, monkeypatch):
    def counted(self, request_headers):
        asked.append(request_headers["access-control-request-method"])
        return allow(self, request_headers)

    allow, asked = CORSMiddleware.preflight_response, []
    monkeypatch.setattr(CORSMiddleware, "preflight_response", counted)
    with embedded(tmp_path, allow_origin=[site]) as api:
        page.goto(site)
        page.evaluate(CONNECT, [api.address, {"student": "ada"}])
        page.evaluate("""async () => {
            for (const item of "abcde") {
                client.answer({ item, correct: true });
                await client.next({ candidates: [{ item: "q", skills: ["slope"] }] });
            }
        }""")
        assert (api.student("ada").json()["seq"], asked.count("POST")) == (5, 1)


def test_answers_given_offline_outlast_a_reload_and_arrive_once_in_order(
    page, gateway, site, place
):
    with gateway() as api:
        options = [api.address, {"course": api.course, "student": "é/1", "group": "7a"}]
        page.goto(site)
        page.evaluate(CONNECT, options)
        page.evaluate(ANSWER, "10")
        assert page.evaluate("client.state()")["seq"] == 2

        def lose_the_reply(route):
            route.fetch()
            route.abort()

        page.route("**/v1/events", lose_the_reply, times=1)
        page.evaluate(ANSWER, "0")
        assert page.evaluate("client.state()")["seq"] == 3

        page.context.set_offline(True)
        page.evaluate(ANSWER, "1101" * 60)
        wait_until(lambda: len(page.evaluate("errors")) > 2)
        assert page.evaluate("client.waiting") == 240
        page.goto("about:blank")
        page.context.set_offline(False)

        page.goto(site)
        page.evaluate(CONNECT, options)
        page.evaluate(ANSWER, "0")
        state = page.evaluate("client.state()")
        assert (state["seq"], state["group"]) == (244, "7a")
        assert page.evaluate("[client.waiting, localStorage.length]") == [0, 0]
    assert marks_of(place, api, "é/1") == "100" + "1101" * 60 + "0"


def test_a_refused_event_fails_alone_and_names_the_cause(page, gateway, site):
    with gateway(token_secret=SECRET) as api:
        page.goto(site)
        options = {"course": api.course, "student": "ada"}
        page.evaluate(
            CONNECT, [api.address, options | {"token": token("player", api.course, "ada")}]
        )
        results = page.evaluate("""() => Promise.all([
            client.answer({ correct: true }),
            client.answer({ correct: true, skill: "misspelt" }),
            client.send({ type: "void", target: "e1" }),
            client.action({ action: "read" }),
        ].map((sent) => sent.then(
            ({ status }) => status,
            ({ status, message }) => `${status} ${message.split(":")[0]}`,
        )))""")
    assert results == ["applied", "422 skill", "403 type", "applied"]
    assert page.evaluate("[client.waiting, localStorage.length]") == [0, 0]


def test_the_client_waits_out_a_rate_limit(page, tmp_path, site):
    with embedded(tmp_path, token_secret=SECRET, rate_limit=1, allow_origin=[site]) as api:
        held = token("player", "default", "ada")
        page.goto(site)
        page.evaluate(CONNECT, [api.address, {"student": "ada", "token": held}])
        seq = page.evaluate("""async () => {
            while (!errors.length) await client.action({ action: "read" });
            return (await client.state()).seq;
        }""")
        assert seq >= 59 and set(page.evaluate("errors")) == {429}


def test_a_signal_ends_the_wait_for_a_token_and_undefined_fields_are_filled(page, tmp_path, site):
    with embedded(tmp_path, allow_origin=[site]) as api:
        page.goto(site)
        page.evaluate(CONNECT, [api.address, {"student": "ada"}])
        outcomes = page.evaluate("""async () => {
            const token = () => new Promise(() => {});
            const hung = new client.constructor({ student: "bo", token });
            const read = hung.state({ signal: AbortSignal.timeout(10) }).catch(({ name }) => name);
            const fields = { correct: true, event_id: undefined, student_id: undefined };
            const sent = await client.answer(fields).then(({ status }) => status, String);
            const later = new Promise((resolve) => setTimeout(resolve, 5000, "still waiting"));
            return [sent, await Promise.race([read, later])];
        }""")
    assert outcomes == ["applied", "TimeoutError"]


def test_behind_nginx_the_client_outlasts_a_restart_and_its_token(
    page, gateway, site, course, tmp_path
):
    given = []

    def fetch_token():
        given.append(token("player", course, "ada", seconds=600 if given else 4))
        return given[-1]

    with Nginx(tmp_path / "nginx", gateway.port, shipped=False) as nginx:
        page.expose_function("fetchToken", fetch_token)
        page.goto(site)
        with gateway(token_secret=SECRET) as api:
            page.evaluate(CONNECT, [nginx.address, {"course": course, "student": "ada"}])
            api.publish(mastering("ada"))
            heard(page, 1)
            wait_until(lambda: page.evaluate("errors").count(401))
            api.publish(mastering("ada", "area"))
            heard(page, 2)

        page.evaluate("void client.send({ type: 'resume', skills: ['slope'] })")
        wait_until(lambda: page.evaluate("errors").count(0) > 1)
        with gateway(token_secret=SECRET) as api:
            page.evaluate("client.flush()")
            heard(page, 3)
            api.publish(mastering("ada", "volume"))
            assert [one[1:] for one in heard(page, 4)] == [
                ["slope", "mastered"],
                ["area", "mastered"],
                ["slope", None],
                ["volume", "mastered"],
            ]
    assert len(given) == 2


def test_behind_the_shipped_nginx_a_plain_event_source_misses_nothing_across_a_restart(
    page, gateway, site, course, tmp_path, place
):
    listen = """(address) => {
        Object.assign(window, { heard: [], opened: 0 });
        const stream = new EventSource(address);
        stream.onopen = () => opened++;
        stream.onmessage = ({ data }) => heard.push(JSON.parse(data).reason);
    }"""
    with Nginx(tmp_path / "nginx", gateway.port) as nginx:
        held = token("player", course, "ada")
        page.goto(site)
        with gateway(token_secret=SECRET) as api:
            page.evaluate(
                listen, f"{nginx.address}/v1/courses/{course}/decisions?access_token={held}"
            )
            listening(api)
        wait_until(lambda: page.evaluate("opened") > 1)
        with serving(open_host(place, Engine())) as elsewhere, Caller(elsewhere, course) as api:
            api.publish(mastering("ada"))
        with gateway(token_secret=SECRET):
            assert heard(page, 1) == ["mastered"]
        assert held not in nginx.log.read_text()


def test_the_client_hears_of_an_erasure_also_when_away_and_of_a_move(page, gateway, site, place):
    with gateway() as api:
        api.publish(
            [event for name in ("ada", "bo", "cy") for event in mastering(name, group="7a")]
        )
        page.goto(site)
        page.evaluate(CONNECT, [api.address, {"course": api.course, "group": "7a"}])
        heard(page, 3)
        erase(place, api.course, "ada")
        heard(page, 4)
    erase(place, api.course, "bo")
    with gateway() as api:
        heard(page, 5)
        api.publish(resume("cy"))
        assert heard(page, 6)[3:] == [["ada", "erased"], ["bo", "erased"], ["cy", "slope", None]]
        api.publish({"type": "enrol", "event_id": "m", "student_id": "cy", "group": "7b"})
        assert heard(page, 7)[6:] == [["cy", "erased"]]


def test_the_game_in_the_manual_runs_to_mastery(page, tmp_path, site):
    def reply(dialog):
        asked.append(dialog.message)
        dialog.accept(str(sum(map(int, re.findall(r"\d+", dialog.message)))))

    manual, asked = (Path(__file__).parents[2] / "docs/games.md").read_text("utf-8"), []
    code = re.search(r"```js\n(.*?)```", manual, re.DOTALL)[1]
    with embedded(tmp_path, allow_origin=[site]) as api:
        page.on("dialog", reply)
        page.goto(site)
        page.add_script_tag(content=code.replace(USUAL_ADDRESS, api.address), type="module")
        wait_until(lambda: page.title() or "Every skill is mastered." in asked, lambda: asked)


def test_only_an_allowed_site_can_post_or_listen_and_none_can_frame(page, tmp_path, site):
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
    with another_site() as other, embedded(tmp_path, allow_origin=[site]) as api:
        for origin, allowed in [(site, True), (other, False)]:
            page.goto(origin)
            events = json.dumps(mastering(origin))
            assert page.evaluate(try_everything, [api.address, events]) == [allowed, allowed]
            assert api.student(origin).is_success == allowed
            assert page.frames[1].locator("header").count() == 0


def test_the_api_page_shows_every_route_type_and_reason_and_its_example_runs(page, tmp_path, site):
    with embedded(tmp_path, allow_origin=[site]) as api:
        document = api.get("/openapi.json")
        page.goto(f"{api.address}/docs")
        topics = ["--allow-origin", "Authorization: Bearer", "Last-Event-ID", "429: "]
        for text in [*document.json()["paths"], *topics, *(f"{r}: " for r in get_args(Reason))]:
            expect(page.locator("main")).to_contain_text(text)
        named = set(re.findall(r'"\$ref":"#/components/schemas/([^"]+)"', document.text))
        assert {"Response", "Candidate", "Decision", "NextQuestion"} <= named
        shown = page.eval_on_selector_all("section", "all => all.map((one) => one.id)")
        assert named <= set(shown)
        expect(page.locator("#Response code").first).to_have_text("type")
        expect(page.get_by_role("row", name="body NextRequest")).to_be_visible()
        expect(page.get_by_role("row", name="body object")).to_have_count(0)
        expect(page.locator("#NextRequest")).to_contain_text("number, by default 0.7")
        expect(page.locator("main")).to_contain_text("which is default unless")
        claims = json.loads(page.locator("pre", has_text='"aud"').inner_text())
        signed = jwt.encode(claims | {"exp": time.time() + 600}, SECRET)
        assert verify(signed, SECRET).holder == "ada"

        example = page.locator("pre").first.inner_text()
        page.goto(site)
        page.add_script_tag(content=example.replace(USUAL_ADDRESS, api.address), type="module")
        wait_until(lambda: api.student("ada").is_success)
