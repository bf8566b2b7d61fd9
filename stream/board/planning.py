"""Capacity, quotes, scenarios and suggestions over HTTP. None of them stores anything."""

from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import msgspec
from fastapi import APIRouter, HTTPException, Query, Response
from msgspec.structs import replace
from pydantic import BaseModel, Field, model_validator

from floorcast.eventlog import FloorcastError, PlannedStep
from floorcast.eventlog.messages.schema import MAX_ATTRIBUTES, MAX_ROUTE_STEPS
from floorcast.stream.board.listing import moment
from floorcast.stream.board.planner_follower import PlannerFollower
from floorcast.stream.board.question_queue import QuestionQueue
from floorcast.stream.board.records import CaseRecords, stored_case
from floorcast.stream.board.waits import OrderWaits, order_waits
from floorcast.stream.engine.case import Case
from floorcast.stream.planning.answers import Capacity, Quote, ScenarioResult, Suggestions
from floorcast.stream.web.openapi import Schemas
from floorcast.stream.web.replies import json_reply


class QuoteForm(BaseModel, extra="forbid", use_attribute_docstrings=True):
    attributes: dict[str, str | float] = Field(default={}, max_length=MAX_ATTRIBUTES)
    """What is known of the order, such as its part and its quantity."""
    route: list[str | dict[str, Any]] | None = Field(default=None, max_length=MAX_ROUTE_STEPS)
    """As in an order message. Without one, the model predicts it."""
    due: datetime | None = None
    """The date that the customer wants. A time with no offset is in the plant's zone."""

    def steps(self) -> list[str | PlannedStep]:
        try:
            return msgspec.convert(self.route or [], list[str | PlannedStep])
        except msgspec.ValidationError as error:
            raise FloorcastError(f"route: {error}") from None


class ScenarioForm(BaseModel, extra="forbid", use_attribute_docstrings=True):
    messages: list[dict[str, Any]] = Field(min_length=1)
    """Order, availability and event messages, which need no `timestamp` unless they are events,
    `{"type": "rush", "case_id": ID}` and `{"type": "machine", "like": NAME, "count": 1}`."""

    @model_validator(mode="before")
    @classmethod
    def _may_be_a_bare_array(cls, body: object) -> object:
        """`POST /events` takes one, so users expect the same here."""
        return {"messages": body} if isinstance(body, list) else body


def planning_routes(
    records: CaseRecords,
    planners: PlannerFollower,
    questions: QuestionQueue,
    timezone: str,
    schemas: Schemas,
) -> APIRouter:
    router, zone = APIRouter(tags=["planning"]), ZoneInfo(timezone)

    def open_order(case_id: str) -> Case:
        if (case := stored_case(records, case_id)).has_ended:
            raise HTTPException(409, f"{case.id} has ended, so there is nothing to plan for it.")
        return case

    @router.get("/capacity", responses=schemas.gives(Capacity))
    async def capacity(limit: Annotated[int, Query(ge=0)] = 100) -> Response:
        """Each work centre, the bottleneck first, with the first `limit` orders of its queue."""
        whole = (await planners.present()).capacity
        centres = [replace(each, queue=each.queue[:limit]) for each in whole.centres]
        return json_reply(replace(whole, centres=centres))

    @router.get("/waits", responses=schemas.gives(OrderWaits))
    async def waits(case_id: str) -> Response:
        """Where an order will wait, and behind how much work."""
        case = open_order(case_id)
        planner = (await planners.present(case)).planner
        simulated = await questions.answer(planner.waits, case.id)
        return json_reply(order_waits(case, simulated, moment(records.clock()), records.floor()))

    @router.post("/quote", responses=schemas.gives(Quote))
    async def quote(form: QuoteForm) -> Response:
        """The dates of an order that is released now, and the orders that it would make late."""
        route, due = form.steps(), form.due and form.due.replace(tzinfo=form.due.tzinfo or zone)
        planner = (await planners.present()).planner
        return json_reply(await questions.answer(planner.quote, form.attributes, route, due))

    @router.post("/scenario", responses=schemas.gives(ScenarioResult))
    async def scenario(form: ScenarioForm) -> Response:
        """The floor as it is, beside the floor with these messages. An array of them will do."""
        planner = (await planners.present()).planner
        return json_reply(await questions.answer(planner.scenario, form.messages))

    @router.get("/suggestions", responses=schemas.gives(Suggestions))
    async def suggestions(case_id: str | None = None) -> Response:
        """The moves that save this order most days late, or else the whole floor."""
        case = None if case_id is None else open_order(case_id)
        planner = (await planners.present(case)).planner
        return json_reply(await questions.answer(planner.suggestions, case and case.id))

    return router
