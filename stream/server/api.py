"""The routes that take events and show cases."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, HTTPException, Request, Response
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import ClientDisconnect

from floorcast.eventlog import LogFormat, MessageError
from floorcast.eventlog.messages.values import tidy
from floorcast.stream import Case
from floorcast.stream.schemas import INBOUND
from floorcast.stream.server.body import MAX_BODY_BYTES, MAX_BODY_MESSAGES, split_body
from floorcast.stream.server.intake import EngineFault, Intake, Unavailable
from floorcast.stream.server.replies import CaseView, Problem, Receipt
from floorcast.stream.server.store import StateReader
from floorcast.stream.web.openapi import Schemas
from floorcast.stream.web.replies import RETRY_SOON, json_reply

MAX_WAITING_BYTES = 2 * MAX_BODY_BYTES
SMALL_BODY_BYTES = 64 * 2**10
"""Such a body is taken however much waits, so that large ones cannot shut small senders out."""
UPLOAD_SECONDS = 300


class _AnyText(PathConvertor):
    regex = "(?s:.+)"  # a case id may hold slashes and line breaks


register_url_convertor("text", _AnyText())


def case_routes(intake: Intake, reader: StateReader, schemas: Schemas) -> APIRouter:
    router, uploads = APIRouter(tags=["cases"]), _Uploads()
    message = {"anyOf": [schemas.of(kind) for kind in INBOUND.values()]}
    content = {
        "application/json": {"schema": {"anyOf": [message, {"type": "array", "items": message}]}},
        "application/x-ndjson": {"schema": message},
    }

    @router.post(
        "/events",
        openapi_extra={"requestBody": {"required": True, "content": content}},
        responses={
            200: schemas.reply("All were accepted.", Receipt),
            202: schemas.reply("All are on disk, but a stop left some pending.", Receipt),
            422: schemas.reply("Those listed were rejected; the rest were accepted.", Receipt),
            400: schemas.reply("No message could be found in the body.", Problem),
            413: schemas.reply("The request is too large. Nothing was accepted.", Problem),
            503: schemas.reply("Nothing was accepted. Send it again later.", Problem),
        },
    )
    async def post_events(request: Request) -> Response:
        """Takes a JSON object, an array or JSON Lines, and answers once they are on disk."""
        try:
            async with uploads.messages(request) as messages:
                receipt = await intake.submit(messages)
        except MessageError as error:
            raise HTTPException(400, str(error)) from None
        except Unavailable as error:
            raise _try_later(str(error)) from None
        except EngineFault as error:
            raise HTTPException(500, f"nothing was accepted: {error}") from None
        return json_reply(receipt, 422 if receipt.rejected else 202 if receipt.pending else 200)

    @router.get(
        "/cases/{case_id:text}",
        responses={
            200: schemas.reply("Its events in time order, and its latest prediction.", CaseView),
            404: schemas.reply("It never had a message, or is past retention.", Problem),
        },
    )
    async def get_case(case_id: str) -> Response:
        """A case's events, prediction and rule states. Percent-encode the id; slashes may stay."""
        # A sender who had no answer may be asking whether the request was applied.
        if not await intake.resumed():
            raise HTTPException(503, "a large request is yet to be finished", RETRY_SOON)
        if (record := reader.record(tidy(case_id))) is None:
            raise HTTPException(404, f"there is no case {case_id!r}")
        case = Case.load(record)
        return json_reply(CaseView(case.events(), case.prediction, intake.rule_states(case)))

    @router.get("/log-format")
    async def get_log_format() -> LogFormat:
        """How messages are read here. `publish` reads a log in the same way."""
        if not intake.engine:
            raise HTTPException(503, "the cases are being read", RETRY_SOON)
        return intake.engine.log_format.to_keep()

    return router


class _Uploads:
    """Bounds the memory of one request's body, and of all that have no answer yet."""

    def __init__(self) -> None:
        self._waiting_bytes = 0

    @asynccontextmanager
    async def messages(self, request: Request) -> AsyncIterator[list[bytes]]:
        body = bytearray()
        try:
            try:
                async with asyncio.timeout(UPLOAD_SECONDS):
                    await self._read(request, body)
            except (TimeoutError, ClientDisconnect):
                raise HTTPException(408, "nothing was accepted: the body did not arrive") from None
            if len(messages := await _split(body)) > MAX_BODY_MESSAGES:
                raise _too_large(f"{MAX_BODY_MESSAGES:,} messages")
            yield messages
        finally:
            self._waiting_bytes -= len(body)

    async def _read(self, request: Request, body: bytearray) -> None:
        headers, chunks = request.headers, request.stream()
        try:
            if headers.get("content-encoding", "identity") != "identity":
                raise HTTPException(415, "nothing was accepted: send the body uncompressed")
            self._check_size(int(headers.get("content-length", 0)))
            async for chunk in chunks:
                body += chunk
                self._waiting_bytes += len(chunk)
                self._check_size(len(body))
        except HTTPException:
            # Closing on unread input resets the connection, and urllib would never see the reason.
            if headers.get("connection") == "close" and "expect" not in headers:
                async for _ in chunks:
                    pass
            raise

    def _check_size(self, size: int) -> None:
        if size > MAX_BODY_BYTES:
            raise _too_large(f"{MAX_BODY_BYTES // 2**20} MiB")
        if size > SMALL_BODY_BYTES and self._waiting_bytes > MAX_WAITING_BYTES:
            raise _try_later("too much input is waiting")


async def _split(body: bytearray) -> list[bytes]:
    if len(body) <= SMALL_BODY_BYTES:
        return split_body(bytes(body))
    return await asyncio.to_thread(split_body, bytes(body))  # It can take seconds.


def _too_large(limit: str) -> HTTPException:
    return HTTPException(413, f"nothing was accepted: a request holds at most {limit}; split it")


def _try_later(reason: str) -> HTTPException:
    return HTTPException(503, f"nothing was accepted: {reason}; send it again later", RETRY_SOON)
