"""The board's page, and the routes that it reads."""

import asyncio
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from msgspec import Struct
from pydantic import BaseModel, Field

from floorcast.eventlog import Acknowledge, FloorcastError
from floorcast.stream.board.accuracy import Accuracy, accuracy
from floorcast.stream.board.availability import availability_routes
from floorcast.stream.board.explanations import explanation_routes
from floorcast.stream.board.export import CsvOptions, as_csv, as_workbook
from floorcast.stream.board.follower import RankingFollower
from floorcast.stream.board.listing import Listing, PagedOrderFilter, listing, moment
from floorcast.stream.board.order import OrderView, inferred_end, order_view
from floorcast.stream.board.planner_follower import PlannerFollower
from floorcast.stream.board.planning import planning_routes
from floorcast.stream.board.question_queue import QuestionQueue
from floorcast.stream.board.ranking import Ranking
from floorcast.stream.board.records import CaseRecords, NotNow, stored_case
from floorcast.stream.board.selection import OrderFilter
from floorcast.stream.board.settings import BoardSettings
from floorcast.stream.dates.frame import as_parquet
from floorcast.stream.web.openapi import Schemas
from floorcast.stream.web.replies import RETRY_SOON, json_reply

STATIC = Path(__file__).with_name("static")
# These are not guessed, since some systems call a script plain text, which a browser will not run.
MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
WORKBOOK_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-cache",
}


class PlantStatus(Struct):
    clock: datetime
    timezone: str
    model: str | None
    """The version that explains forecasts, if the board has one."""
    trouble: str | None
    inferred_end: str | None
    """The end rule that the model has inferred, in a sentence, unless one is set."""


class AlertAnswer(BaseModel, extra="forbid"):
    case_id: str
    """The work order."""
    alert_id: str
    """The open alert."""
    snooze_hours: float | None = Field(default=None, gt=0, le=24 * 366)
    """Puts the alert off for so many hours of event time."""


@contextmanager
def board_on(
    app: FastAPI, schemas: Schemas, records: CaseRecords, settings: BoardSettings
) -> Iterator[RankingFollower]:
    """Adds the board to the app, and yields what ranks its orders. Leaving stops its work."""
    follower, questions = RankingFollower(records, settings.late_threshold), QuestionQueue()
    planners, zone = PlannerFollower(records, follower, questions), settings.timezone
    with closing(follower), closing(questions):
        app.include_router(_page_routes())
        app.include_router(_plant_routes(records, follower, settings, schemas))
        app.include_router(_order_routes(records, settings, schemas))
        app.include_router(availability_routes(records, zone, schemas))
        app.include_router(planning_routes(records, planners, questions, zone, schemas))
        app.include_router(explanation_routes(records, questions, schemas))
        app.add_exception_handler(NotNow, _try_later)
        app.add_exception_handler(FloorcastError, _refuse)
        yield follower


def _page_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    files = {path.name: path for path in STATIC.iterdir() if path.suffix in MEDIA_TYPES}

    @router.get("/")
    async def page() -> Response:
        return FileResponse(STATIC / "index.html", media_type="text/html", headers=PAGE_HEADERS)

    @router.get("/static/{name}")
    async def static_file(name: str) -> Response:
        if not (path := files.get(name)):
            raise HTTPException(404)
        return FileResponse(path, media_type=MEDIA_TYPES[path.suffix], headers=PAGE_HEADERS)

    return router


def _plant_routes(
    records: CaseRecords, follower: RankingFollower, settings: BoardSettings, schemas: Schemas
) -> APIRouter:
    router, zone = APIRouter(prefix="/board", tags=["board"]), settings.timezone

    @router.get("/plant", responses=schemas.gives(PlantStatus))
    async def plant() -> Response:
        """The clock, the time zone, the model's version and its inferred end rule."""
        engine, clock = records.engine(), moment(records.clock())
        version = engine.model.version if engine else None
        end = str(inferred) if engine and (inferred := inferred_end(engine)) else None
        return json_reply(PlantStatus(clock, zone, version, records.trouble(), end))

    @router.get("/orders", responses=schemas.gives(Listing))
    async def orders(asked: Annotated[PagedOrderFilter, Query()]) -> Response:
        """A page of the list of orders. Quiet and finished ones come by their last booking."""
        ranking = await follower.ranking(asked.pause)
        return json_reply(await asyncio.to_thread(listing, ranking, asked))

    async def as_shown(asked: OrderFilter) -> Ranking:
        if asked.pause is not None and not follower.has_pause(asked.pause):
            raise HTTPException(409, "The paused list is no longer kept. Resume, and export again.")
        return await follower.ranking(asked.pause)

    @router.get("/orders.csv", response_class=Response)
    async def csv_export(asked: Annotated[CsvOptions, Query()]) -> Response:
        """Every order of a selection, with times in the plant's zone."""
        table = await asyncio.to_thread(as_csv, await as_shown(asked), asked, zone)
        return _download(table, f"{asked.group}-orders.csv", "text/csv")

    @router.get("/orders.xlsx", response_class=Response)
    async def workbook_export(asked: Annotated[OrderFilter, Query()]) -> Response:
        """The same as an Excel workbook, in which dates are dates and ids stay text."""
        workbook = await asyncio.to_thread(as_workbook, await as_shown(asked), asked, zone)
        return _download(workbook, f"{asked.group}-orders.xlsx", WORKBOOK_TYPE)

    @router.get("/orders.parquet", response_class=Response)
    async def frame_export() -> Response:
        """The open orders for programs, under the column names of the dates table."""
        content = await asyncio.to_thread(as_parquet, await follower.ranking(), zone)
        return _download(content, "open-orders.parquet", "application/vnd.apache.parquet")

    @router.get("/accuracy", responses=schemas.gives(Accuracy))
    async def recent_accuracy() -> Response:
        """The figures of the Accuracy page."""
        ranking, engine = await follower.ranking(), records.engine()
        return json_reply(await asyncio.to_thread(accuracy, ranking, settings, engine))

    return router


def _order_routes(records: CaseRecords, settings: BoardSettings, schemas: Schemas) -> APIRouter:
    router = APIRouter(prefix="/board", tags=["board"])

    @router.get("/order", responses=schemas.gives(OrderView))
    async def order(case_id: str) -> Response:
        """An order's page: its forecast, route, steps, alerts and rules."""
        clock, case = moment(records.clock()), stored_case(records, case_id)
        floor = records.floor()
        return json_reply(order_view(case, clock, floor, settings, records.engine()))

    @router.post("/acknowledge", status_code=202, response_class=Response)
    async def acknowledge(seen: AlertAnswer) -> Response:
        """Marks an open alert as seen, or puts it off for so many hours of event time."""
        clock, case = moment(records.clock()), stored_case(records, seen.case_id)
        if all(alert.id != seen.alert_id for alert in case.alerts.values()):
            raise HTTPException(409, "That alert is no longer open.")
        until = clock + timedelta(hours=seen.snooze_hours) if seen.snooze_hours else None
        await records.send(Acknowledge(case.id, datetime.now(UTC), seen.alert_id, until))
        return Response(status_code=202)

    return router


def _download(content: bytes, name: str, media_type: str) -> Response:
    saving = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type=media_type, headers=saving)


async def _try_later(_: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, 503, RETRY_SOON)


async def _refuse(_: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, 422)
