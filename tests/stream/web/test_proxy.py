"""The board behind real nginx, in real Chromium.

It is plain HTTP under a name that is not loopback's, where browsers send no Sec-Fetch-Site.
"""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress

import pytest
from chaos.kafka_processes import listening_port
from chaos.server_process import PATIENCE_SECONDS, http_client, sent_events, until
from manual import ROOT, blocks
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=1000 * PATIENCE_SECONDS)

TOKEN, BOARD_TOKEN = "for-programs", "for-planners"
[DOCUMENTED] = (text for kind, text in blocks(ROOT / "docs/guides/deploying.md") if kind == "nginx")
DEFAULT = "location / { proxy_pass http://127.0.0.1:8000; }"
DEFAULT_UNDER_A_PATH = "location /floorcast/ { proxy_pass http://127.0.0.1:8000/; }"
each_setup = pytest.mark.parametrize(
    ("location", "path"),
    [(DEFAULT, "/"), (DEFAULT_UNDER_A_PATH, "/floorcast/"), (DOCUMENTED, "/floorcast/")],
    ids=["default", "default under a path", "documented"],
)
CONFIG = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    server {
        listen 127.0.0.1:%d;
        location = /blank { default_type text/html; return 200 ""; }
        %s
    }
}
"""
# Each way in which a page can post. It gives the statuses that the page is allowed to see.
POST_EVERY_WAY = """([url, body]) => Promise.all([
    {mode: "no-cors"},
    {mode: "no-cors", headers: {"X-Requested-With": "floorcast"}},
    {headers: {"Content-Type": "application/json"}},
    {headers: {"Content-Type": "application/json", "X-Requested-With": "floorcast"}},
].map((way) => ({method: "POST", body: JSON.stringify(body), credentials: "include", ...way}))
 .map((request) => fetch(url, request).then((answer) => answer.status, () => 0)))"""


@pytest.fixture
def nginx(tmp_path):
    """Puts nginx in front of a server, and gives its port."""
    if not (program := shutil.which("nginx")):
        pytest.skip("nginx is not installed")
    with ExitStack() as stack:

        def start(http, location):
            port, config = listening_port(), tmp_path / "nginx.conf"
            config.write_text(CONFIG % (port, location.replace(":8000", f":{http.base_url.port}")))
            process = subprocess.Popen([program, "-p", tmp_path, "-c", config, "-e", "stderr"])
            stack.enter_context(process)
            stack.callback(process.kill)
            until(lambda: process.poll() or is_listening(port))
            return port

        yield start


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture(scope="module")
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    flags = ["--host-resolver-rules=MAP *.test 127.0.0.1", "--no-proxy-server"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, chromium_sandbox=os.getuid() != 0, args=flags
        )


@pytest.fixture
def page(chromium):
    with chromium.new_context() as context:
        context.set_default_timeout(1000 * PATIENCE_SECONDS)
        yield context.new_page()


def open_board(page, url, password=None):
    """The browser remembers a password in the address, as it does one that is typed."""
    statuses = set()
    page.on("response", lambda answer: statuses.add(answer.status))
    page.goto(url.replace("//", f"//anna:{password}@") if password else url)
    assert 403 not in statuses
    expect(page.locator("tbody a")).to_have_text(["WO-1"])


def is_cancelled(http):
    return http.get("/board/order?case_id=WO-1").json()["cancelled"]


@each_setup
def test_the_board_and_the_live_stream_work(serve, nginx, page, location, path):
    http = serve(TOKEN, BOARD_TOKEN)
    port = nginx(http, location)
    open_board(page, f"http://plant.test:{port}{path}", BOARD_TOKEN)
    page.get_by_role("link", name="WO-1").click()
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator(".alerts")).to_contain_text("Acknowledged")

    step = {"case_id": "WO-2", "activity": "Order Release", "timestamp": "2026-01-07T10:00:00Z"}
    with (
        http_client(f"http://127.0.0.1:{port}{path}") as proxy,
        proxy.stream("GET", "predictions/stream", auth=("", BOARD_TOKEN)) as stream,
    ):
        proxy.post("events", json=step, auth=("", TOKEN)).raise_for_status()
        assert "WO-2" in next(sent_events(stream))["data"]


def test_the_documented_setup_takes_a_large_batch_and_hides_the_metrics(serve, nginx):
    port = nginx(serve(TOKEN, BOARD_TOKEN), DOCUMENTED)
    with http_client(f"http://127.0.0.1:{port}/floorcast/") as proxy:
        assert proxy.post("events", content=b" " * 2**21 + b"[]", auth=("", TOKEN)).is_success
        assert proxy.get("metrics").status_code == 403


def test_another_sites_page_cannot_use_the_password_that_the_browser_remembers(
    serve, nginx, page, cancel
):
    http = serve(TOKEN, BOARD_TOKEN)
    port = nginx(http, DEFAULT)
    open_board(page, f"http://board.plant.test:{port}/", TOKEN)
    attempt = [f"http://board.plant.test:{port}/events", cancel]
    for site in ("other.test", "wiki.plant.test"):
        page.goto(f"http://{site}:{port}/blank")
        page.evaluate(POST_EVERY_WAY, attempt)
    assert not is_cancelled(http)

    page.goto(f"http://board.plant.test:{port}/blank")
    assert 200 in page.evaluate(POST_EVERY_WAY, attempt)
    assert is_cancelled(http)


def test_without_a_token_the_board_shows_and_no_page_can_post(serve, nginx, page, cancel):
    """nginx hides the name, so the board cannot be told from a page that has rebound its own."""
    http = serve()
    open_board(page, f"http://rebound.test:{nginx(http, DEFAULT)}/")
    assert page.evaluate(POST_EVERY_WAY, ["events", cancel]) == [403] * 4
    assert not is_cancelled(http)
