import json

import pytest
from pydantic import ValidationError

from learnstream.schemas.errors import InputError
from learnstream.web.settings import GatewaySettings
from tests.web.gateways import SECRET, answer, embedded, token

GAME = "https://game.example"


@pytest.fixture(scope="module", params=[None, SECRET], ids=["no tokens", "tokens"])
def api(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    with embedded(folder, allow_origin=[GAME], token_secret=request.param) as caller:
        caller.headers["Authorization"] = f"Bearer {token('server', 'default')}"
        yield caller


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": f"{GAME}.other.example"},
        {"Origin": "http://game.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
        {"Host": "rebound.example:8000", "Origin": "http://rebound.example:8000"},
        {"Host": "127.0.0.1.rebound.example"},
    ],
    ids=str,
)
def test_another_site_can_neither_post_nor_read(api, headers):
    plain = headers | {"Content-Type": "text/plain"}
    posted = api.post("/v1/events", content=json.dumps(answer("planted")), headers=plain)
    read = api.get("/v1/class?course=default", headers=headers)
    assert (posted.status_code, read.status_code) == (403, 403)
    assert "access-control-allow-origin" not in read.headers
    assert api.student("planted").status_code == 404


def test_the_log_says_once_how_to_allow_a_site_that_was_refused(tmp_path, caplog):
    with embedded(tmp_path) as api:
        for origin in [GAME, GAME, "null", *(f"https://{number}.example" for number in range(50))]:
            api.options("/v1/events", headers={"Origin": origin})
    first, second, *others = caplog.messages
    assert first.endswith(f"--allow-origin '{GAME}'") and "serve it over HTTP" in second
    assert len(others) < 20


def test_an_allowed_site_passes_the_preflight_and_reads_replies_and_errors(api):
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    replies = [
        api.options("/v1/events", headers={"Origin": GAME} | asking),
        api.post("/v1/events", json=answer(), headers={"Origin": GAME}),
        api.post("/v1/events", content=b"{", headers={"Origin": GAME}),
    ]
    assert [reply.status_code for reply in replies] == [200, 200, 422]
    assert {reply.headers["access-control-allow-origin"] for reply in replies} == {GAME}


@pytest.mark.parametrize("host", ["localhost:9000", "127.0.0.1", "[::1]:8000", "[::1]"])
def test_the_gateways_own_page_passes_under_any_loopback_name(api, host):
    own = {"Host": host, "Origin": f"http://{host}"}
    assert api.post("/v1/events", json=answer(), headers=own).status_code == 200


def test_a_link_from_another_site_opens_the_page(api):
    assert api.get(
        "/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    ).is_success


@pytest.mark.parametrize(("secret", "status"), [(SECRET, 200), (None, 403)])
def test_a_proxys_public_name_passes_only_with_tokens(tmp_path, secret, status):
    with embedded(tmp_path, allow_origin=[GAME], token_secret=secret) as api:
        assert api.get("/", headers={"Host": "game.example"}).status_code == status


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "school.example"])
def test_another_address_is_refused_without_tokens(tmp_path, host):
    with pytest.raises(InputError, match="TOKEN_SECRET"), embedded(tmp_path / "data", host=host):
        pass
    assert not (tmp_path / "data").exists()


def test_origins_are_read_as_browsers_write_them():
    given = ["https://Game.Example:443/", "http://localhost:3000", "https://spél.example"]
    assert GatewaySettings(allow_origin=given).allow_origin == [
        GAME,
        "http://localhost:3000",
        "https://xn--spl-cma.example",
    ]
    for origin in ("*", "null", "game.example", "https://*.example", f"{GAME}/play"):
        with pytest.raises(ValidationError, match="scheme, host"):
            GatewaySettings(allow_origin=[origin])
