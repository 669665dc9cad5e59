"""Sign-in links and sign-out, on both hosts."""

import time
from urllib.parse import urlsplit

import httpx
import jwt
import pytest
from playwright.sync_api import expect

from tests.support.processes import run_cli
from tests.web.gateways import SECRET, Caller, answer, answers, token
from tests.web.proxy import Nginx

FROM_THE_PAGE = {"X-Class-Page": "1"}


@pytest.fixture
def link(holder, guarded_address, course):
    """Makes links to a course that has ada in 7a, and cy in 7b."""
    holder("server").publish([answer("ada", group="7a"), answer("cy", group="7b")])

    def make(*groups, role="teacher", **options):
        return f"{guarded_address}/#token={token(role, course, groups=groups, **options)}"

    return make


def names(page):
    return page.locator("#students tbody th")


def test_a_link_works_once_and_signing_out_leaves_no_way_back(page, link):
    first = link("7a")
    page.goto(first)
    expect(names(page)).to_have_text(["ada"])
    expect(page.locator("#viewer")).to_have_text("Signed in as the teacher of 7a")
    assert "token" not in page.url
    page.goto(first)
    page.reload()
    names(page).get_by_role("link").click()
    expect(page.locator("h1:visible")).to_have_text("ada")

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_text("You are signed out")).to_be_visible()
    page.go_back()
    page.reload()
    expect(page.locator("h1:visible")).to_have_text("Sign in to see your class")
    page.goto(first)
    expect(page.get_by_text("This link has already been used")).to_be_visible()
    assert "ada" not in page.locator("body").text_content()


def test_a_pasted_link_signs_in_and_a_bad_one_is_refused_in_a_teachers_words(page, link):
    page.goto(link("7a"))
    expect(names(page)).to_have_text(["ada"])
    page.goto(link("7b", seconds=-5))
    expect(page.get_by_text("This link has expired")).to_be_visible()
    expect(names(page)).to_have_count(0)
    # The form must not pass for a signed-out browser, which she would walk away from.
    assert page.get_by_text("still signed in").is_visible()
    assert page.get_by_role("button", name="Sign out").is_visible()
    for pasted, shown in [
        (link("7b")[:-9], "Check that you have copied all of it"),
        (link(role="player", student="cy"), "This link is a student's"),
        (f" {link('7b')}&group=7b ", "Signed in as the teacher of 7b"),
    ]:
        page.get_by_label("Paste your sign-in link").fill(pasted)
        page.keyboard.press("Enter")
        expect(page.get_by_text(shown)).to_be_visible()
    expect(names(page)).to_have_text(["cy"])


def test_behind_nginx_a_teacher_signs_in_resumes_and_downloads_by_keyboard(
    page, holder, guarded_address, course, tmp_path
):
    server = holder("server")
    server.publish(answers("0" * 10, "ada", group="7a"))
    options = ["teacher", "--course", course, "--group", "7a", "--link"]

    def tab_to_and_press(text):
        expect(page.locator("#screen").get_by_text(text).first).to_be_visible()
        for _ in range(9):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == text:
                return page.keyboard.press("Enter")
        pytest.fail(f"Tab does not reach {text}")

    with Nginx(tmp_path, urlsplit(guarded_address).port) as nginx:
        env = {"LEARNSTREAM_TOKEN_SECRET": SECRET}
        page.goto(run_cli("token", *options, nginx.address, env=env).stdout.strip())
        with page.expect_download() as download:
            tab_to_and_press("Download gradebook")
        assert "stuck" in download.value.path().read_text("utf-8").splitlines()[1]
        tab_to_and_press("ada")
        tab_to_and_press("Resume practice")
        expect(page.get_by_text("Practice is resumed")).to_be_visible()
        assert not server.student("ada").json()["skills"]["slope"]["stop"]
    expect(page.locator("#connection")).to_contain_text("Not live")


def test_a_used_token_and_a_signed_out_cookie_open_nothing(guarded_address, course):
    # As a school's own server signs it: with none of the claims that only learnstream adds.
    claims = {"aud": "learnstream", "role": "teacher", "course": course, "groups": ["7a"]}
    own = jwt.encode(claims | {"exp": time.time() + 600}, SECRET)
    with Caller(guarded_address, course, own) as program, Caller(guarded_address) as browser:
        assert program.overview().status_code == 200
        assert browser.post("/v1/session", content=own).status_code == 204
        assert program.overview().status_code == 401
        assert program.post("/v1/session", content=own + "=").status_code == 401

        (cookie,) = browser.cookies.jar
        copy = {"Cookie": f"{cookie.name}={cookie.value}"}

        def status(headers):
            address = f"{guarded_address}/v1/class/groups"
            return httpx.get(address, headers=headers, trust_env=False, verify=False).status_code

        assert (status(copy | FROM_THE_PAGE), status(copy)) == (200, 401)
        assert status({"Authorization": f"Bearer {cookie.value}"}) == 401
        assert program.post("/v1/session", content=cookie.value).status_code == 401
        browser.delete("/v1/session", headers=FROM_THE_PAGE)
        assert status(copy | FROM_THE_PAGE) == 401


def test_looking_at_the_page_with_a_servers_token_does_not_stop_the_server(holder):
    server = holder("server")
    own = server.headers["Authorization"].removeprefix("Bearer ")
    assert server.post("/v1/session", content=own).status_code == 204
    server.cookies.clear()
    assert server.post("/v1/session", content=own).status_code == 401
    assert server.statuses(answer()) == ["applied"]
