"""Which requests are let in."""

import base64
import hmac
from fnmatch import fnmatchcase
from ipaddress import ip_address
from math import inf

from fastapi import Response
from fastapi.responses import JSONResponse
from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from floorcast.eventlog import FloorcastError
from floorcast.eventlog.messages.schema import MAX_MESSAGE_BYTES
from floorcast.stream.web.settings import WebSettings

OPEN_PATHS = frozenset({"/healthz", "/readyz", "/metrics"})
# The board's token opens these and no others, so a new route is closed to it until it is listed.
BOARD_ROUTES = (
    "GET /",
    "GET /static/*",
    "GET /board/plant",
    "GET /board/orders",
    "GET /board/orders.csv",
    "GET /board/orders.xlsx",
    "GET /board/orders.parquet",
    "GET /board/order",
    "GET /board/accuracy",
    "POST /board/acknowledge",
    "GET /board/availability",
    # These three touch only entries that were made on the board, and each can be undone there.
    "POST /board/availability",
    "PUT /board/availability",
    "DELETE /board/availability",
    "GET /capacity",
    "GET /waits",
    "POST /quote",
    "POST /scenario",
    "GET /suggestions",
    "GET /explain",
    "POST /what-if",
    "GET /sweep",
    "GET /routes",
    "GET /routes.svg",
    "GET /choices",
    "GET /cases/*",
    "GET /predictions",
    "GET /predictions/stream",
    "GET /alerts",
    "GET /alerts/stream",
    "GET /docs",
    "GET /openapi.json",
    "GET /swagger/*",
)


class Guard:
    """Keeps out other sites' pages and, once a token is set, whoever lacks the right one."""

    def __init__(self, app: ASGIApp, settings: WebSettings) -> None:
        self._app = app
        self._token, self._board_token = settings.token, settings.board_token
        self._needs_token = bool(self._token or self._board_token)
        self._loopback = _is_loopback(settings.host)
        if not (self._loopback or self._needs_token):
            raise FloorcastError(
                f"other machines can reach {settings.host!r}, so listening there needs a token: "
                "set FLOORCAST_TOKEN to a long random text, and FLOORCAST_BOARD_TOKEN to another"
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope) or _oversized(scope) or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers, is_open = Headers(scope=scope), scope["path"] in OPEN_PATHS
        route, offered = f"{scope['method']} {scope['path']}", _offered_token(headers)
        has_token, has_board_token = (
            _matches(offered, self._token),
            _matches(offered, self._board_token),
        )
        if _is_from_another_origin(route, headers, has_token or has_board_token):
            refusal = "pages on other origins may not use this server; behind a proxy, set a token"
            return JSONResponse({"detail": refusal}, 403)
        if has_token:
            return None
        if has_board_token:
            if is_open or any(fnmatchcase(route, pattern) for pattern in BOARD_ROUTES):
                return None
            only = "the board's token may only do what the board does"
            return JSONResponse({"detail": f"{only}; this needs the server's `token`"}, 403)
        if self._needs_token and not is_open:
            return JSONResponse(
                {"detail": "send the token, as 'Authorization: Bearer TOKEN' or as the password"},
                401,
                {"WWW-Authenticate": 'Basic realm="floorcast"'},
            )
        # A page that has pointed its own name at 127.0.0.1 (DNS rebinding) counts as the same
        # origin in a browser. Only that name gives it away.
        if self._loopback and not _is_loopback(_host_name(headers.get("host", "localhost"))):
            return JSONResponse(
                {"detail": "call this server localhost or 127.0.0.1, or set a token and send it"},
                403,
            )
        return None


def _oversized(scope: Scope) -> Response | None:
    """/events counts its body as it comes. FastAPI would read any other route's whole."""
    headers = Headers(scope=scope)
    size = inf if "transfer-encoding" in headers else int(headers.get("content-length", 0))
    if size > MAX_MESSAGE_BYTES and scope["path"] != "/events":
        return JSONResponse(
            {"detail": f"send a Content-Length of {MAX_MESSAGE_BYTES} at most"}, 413
        )
    return None


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _host_name(authority: str) -> str:
    if authority.startswith("["):
        return authority[1:].partition("]")[0]
    return authority.partition(":")[0]


def _is_from_another_origin(route: str, headers: Headers, has_a_token: bool) -> bool:
    if site := headers.get("sec-fetch-site"):
        follows_a_link = route.startswith("GET ") and headers.get("sec-fetch-dest") == "document"
        return site not in ("same-origin", "none") and not follows_a_link
    # Over plain HTTP, browsers send Sec-Fetch-Site to loopback only. They send Origin with a
    # script and with a post, and it differs from Host for our own page too if a proxy changed Host.
    origin = headers.get("origin")
    if origin is None or origin.partition("://")[2] == headers.get("host"):
        return False
    # The scripts are no secret. Another origin's page can add a header only after a preflight,
    # which is refused, and a page that has rebound its name to the proxy has no token.
    is_our_post = has_a_token and headers.get("x-requested-with") == "floorcast"
    return not (is_our_post or route.startswith("GET /static/"))


def _matches(offered: bytes, token: SecretStr | None) -> bool:
    return token is not None and hmac.compare_digest(offered, token.get_secret_value().encode())


def _offered_token(headers: Headers) -> bytes:
    """A bearer token or, since that is what a browser can ask its user for, a Basic password."""
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode("latin-1")
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""
