"""Shows an error as a page to a person who has opened an address. Programs get it as JSON."""

import json
from html import escape
from http import HTTPStatus

from fastapi.responses import HTMLResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

TITLES = {
    401: "The password is missing or wrong",
    404: "There is no such page",
    503: "floorcast is not ready",
}
ADVICE = {
    401: "Load this page again, and give the board's token as the password. Any user name will do.",
    404: "The bookmark may be old, or mistyped.",
}
KEPT_HEADERS = ("www-authenticate", "retry-after", "allow")
POLICY = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
# The style is inline, since the style sheets need the password.
PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · floorcast</title>
<body style="max-width: 36em; margin: 15vh auto; padding: 0 16px; font: 16px/1.5 system-ui, \
sans-serif; color: #1b2433; overflow-wrap: anywhere">
<h1>{title}</h1>
<p>{advice}</p>
<p><a href="{home}">Open the board</a></p>
"""


class ErrorPages:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not Headers(scope=scope).get("accept", "").startswith("text/html"):
            await self._app(scope, receive, send)
            return
        held: list[Message] = []

        async def hold_errors(message: Message) -> None:
            if held or _starts_an_error(message):
                held.append(message)
            else:
                await send(message)

        await self._app(scope, receive, hold_errors)
        if held:
            await _page(scope, *held)(scope, receive, send)


def _starts_an_error(message: Message) -> bool:
    if message.get("status", 0) < 400:
        return False
    return Headers(raw=message["headers"]).get("content-type") == "application/json"


def _page(scope: Scope, start: Message, *parts: Message) -> HTMLResponse:
    status, headers = HTTPStatus(start["status"]), Headers(raw=start["headers"])
    detail = json.loads(b"".join(part["body"] for part in parts)).get("detail", status.phrase)
    if isinstance(detail, list):
        detail = " ".join(f"{fault['loc'][-1]}: {fault['msg']}." for fault in detail)
    is_generic = detail == status.phrase or status == HTTPStatus.UNAUTHORIZED
    page = PAGE.format(
        title=TITLES.get(status, "That did not work"),
        advice=escape(ADVICE.get(status, detail) if is_generic else detail),
        # This is relative, so that it also works under a proxy's prefix.
        home="./" + "../" * (scope["raw_path"].count(b"/") - 1),
    )
    kept = {name: headers[name] for name in KEPT_HEADERS if name in headers}
    return HTMLResponse(page, status, kept | POLICY)
