import asyncio
import logging
import socket

import httpx
import pytest
from fastapi import HTTPException
from prometheus_client import CollectorRegistry, Counter

from floorcast.cli.settings import load_settings
from floorcast.eventlog import FloorcastError
from floorcast.stream.web.probes import probe_app
from floorcast.stream.web.serving import serving
from floorcast.stream.web.settings import WebSettings

TOKEN = "a-long-random-text"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
BOARD_TOKEN = "the-planners-password"


def make_app(healthy=True, ready=True):
    registry = CollectorRegistry()
    Counter("bookings", "Bookings.", registry=registry).inc(3)
    app = probe_app(registry, lambda: healthy, lambda: ready)
    app.get("/orders")(lambda: ["WO-1"])
    app.post("/orders")(lambda: "posted")
    return app


def ask(*requests, app=None, **settings):
    """The answers of a real server to (method, path, options) requests."""

    async def run():
        async with serving(app or make_app(), WebSettings(**settings), default_port=0) as url:
            local = url.replace("0.0.0.0", "127.0.0.1")
            async with httpx.AsyncClient(base_url=local, trust_env=False, timeout=60) as client:
                return [await client.request(m, path, **options) for m, path, options in requests]

    return asyncio.run(run())


def statuses(*requests, **settings):
    return [answer.status_code for answer in ask(*requests, **settings)]


def get(path, headers=None, **options):
    return "GET", path, {"headers": headers, **options}


def post(path, headers=None):
    return "POST", path, {"headers": headers}


@pytest.mark.parametrize(("healthy", "ready"), [(True, False), (False, True)])
def test_probes_follow_their_callables(healthy, ready):
    found = statuses(get("/healthz"), get("/readyz"), app=make_app(healthy, ready))
    assert found == [200 if healthy else 503, 200 if ready else 503]


def test_metrics_come_from_the_registry():
    assert "bookings_total 3.0" in ask(get("/metrics"))[0].text


@pytest.mark.parametrize("token", [None, "", " "])
def test_an_address_that_others_can_reach_needs_a_token(token):
    with pytest.raises(FloorcastError, match="FLOORCAST_TOKEN"):
        ask(host="0.0.0.0", token=token)


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_a_token_guards_everything_but_the_probes(host):
    wrong = [None, {"Authorization": "Bearer no"}, {"Authorization": b"Basic \xe9="}]
    refused = [get("/openapi.json"), post("/orders"), *(get("/orders", h) for h in wrong)]
    allowed = [get("/healthz"), get("/readyz"), get("/metrics"), post("/orders", BEARER)]
    allowed += [get("/orders", auth=("anyone", TOKEN)), get("/orders", BEARER | {"Host": "mes"})]
    found = statuses(*refused, *allowed, host=host, token=TOKEN)
    assert found == [401] * len(refused) + [200] * len(allowed)


def test_a_person_gets_an_error_as_a_page_and_a_program_as_json():
    app, browser = make_app(), {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}

    @app.get("/order")
    def order(name: str):
        raise HTTPException(404, f"There is no order {name}.")

    wrong, missing, invalid, nowhere, fine, program = ask(
        get("/", browser, auth=("", "wrong")),
        *(
            get(path, browser | BEARER)
            for path in ("/order?name=<b>", "/order", "/a/b/c", "/orders")
        ),
        get("/order?name=x", BEARER),
        app=app,
        token=TOKEN,
    )
    assert (wrong.status_code, wrong.headers["www-authenticate"]) == (
        401,
        'Basic realm="floorcast"',
    )
    assert wrong.headers["content-type"].startswith("text/html")
    assert "<h1>The password is missing or wrong</h1>" in wrong.text
    assert "<p>There is no order &lt;b&gt;.</p>" in missing.text
    assert "<p>name: Field required.</p>" in invalid.text
    assert nowhere.status_code == 404 and 'href="./../../"' in nowhere.text
    assert (fine.json(), program.json()) == (["WO-1"], {"detail": "There is no order x."})


def test_a_route_that_is_not_listed_is_closed_to_the_boards_token():
    planner = {"Authorization": f"Bearer {BOARD_TOKEN}"}
    requests = [get("/orders", planner), post("/openapi.json", planner)]
    requests += [get("/openapi.json", planner), get("/metrics", planner), get("/orders", BEARER)]
    assert statuses(*requests, token=TOKEN, board_token=BOARD_TOKEN) == [403, 403, 200, 200, 200]


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_a_board_token_alone_leaves_no_way_to_the_other_routes(host):
    logins = [None, ("", ""), ("", BOARD_TOKEN)]
    requests = [get(path, auth=login) for path in ("/orders", "/openapi.json") for login in logins]
    found = statuses(*requests, host=host, token="", board_token=f"{BOARD_TOKEN}\n")
    assert found == [401, 401, 403, 401, 401, 200]


def test_one_token_for_both_is_refused_and_not_shown():
    with pytest.raises(FloorcastError, match=r"board_token.*must differ from token") as refusal:
        load_settings(None, token=TOKEN, board_token=f" {TOKEN}\n")
    assert TOKEN not in str(refusal.value)


def test_prometheus_may_scrape_an_open_address_by_any_name():
    assert statuses(get("/metrics", {"Host": "worker:8001"}), host="0.0.0.0", token=TOKEN) == [200]


def test_a_page_on_another_origin_can_neither_post_nor_read():
    pages = [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example", "Origin": "http://localhost.rebound.example"},
    ]
    requests = [request("/orders", page) for page in pages for request in (get, post)]
    requests += [get("/metrics", page) for page in pages]
    requests += [post("/orders", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})]
    assert set(statuses(*requests)) == {403}


def test_a_password_that_the_browser_remembers_does_not_let_other_pages_in():
    page = BEARER | {"Origin": "https://other.example"}
    assert statuses(post("/orders", page), token=TOKEN) == [403]


def test_a_post_through_a_proxy_that_changes_the_host_needs_our_header_and_a_token():
    proxied, ours = {"Origin": "http://plant.example"}, {"X-Requested-With": "floorcast"}
    refused = [
        post("/orders", proxied | ours),
        post("/orders", proxied | BEARER | {"X-Requested-With": "com.example.webview"}),
        post("/orders", proxied | BEARER | ours | {"Sec-Fetch-Site": "cross-site"}),
        ("OPTIONS", "/orders", {"headers": proxied | {"Access-Control-Request-Method": "POST"}}),
    ]
    found = statuses(post("/orders", proxied | BEARER | ours), *refused, token=TOKEN)
    assert found == [200] + [403] * len(refused)


def test_our_own_pages_and_links_to_them_work():
    answers = ask(
        post("/orders", {"Host": "localhost:8000", "Origin": "http://localhost:8000"}),
        post("/orders", {"Host": "[::1]:8000", "Sec-Fetch-Site": "same-origin"}),
        get("/orders", {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}),
    )
    assert [answer.status_code for answer in answers] == [200, 200, 200]
    assert answers[0].headers["x-frame-options"] == "DENY"


def test_the_token_stays_out_of_logs(caplog):
    caplog.set_level(logging.DEBUG)
    ask(get(f"/orders?token={TOKEN}"), get("/orders", BEARER), token=TOKEN)
    ours = [r.getMessage() for r in caplog.records if not r.name.startswith(("httpx", "httpcore"))]
    assert TOKEN not in " ".join([*ours, repr(WebSettings(token=TOKEN))])


def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(FloorcastError, match=f"port {port}: Address already in use.*--port"):
            ask(port=port)


def test_leaving_finishes_the_requests_under_way():
    async def run():
        app, entered = make_app(), asyncio.Event()

        @app.get("/slow")
        async def slow():
            entered.set()
            await asyncio.sleep(0.5)
            return "done"

        async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
            async with serving(app, WebSettings(), default_port=0) as url:
                answer = asyncio.create_task(client.get(f"{url}/slow"))
                await entered.wait()
            return (await answer).json()

    assert asyncio.run(run()) == "done"


def test_a_large_body_is_refused_unread():
    bodies = [("POST", "/orders", {"content": b"x" * size}) for size in (1000, 70_000)]
    assert statuses(*bodies) == [200, 413]
