"""Explanations, what-ifs and key routes over HTTP."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from msgspec import Struct
from pydantic import BaseModel, Field

from floorcast import models
from floorcast.eventlog import FloorcastError
from floorcast.eventlog.messages.schema import MAX_ATTRIBUTES
from floorcast.models import Model
from floorcast.stream.board.attributes import MAX_VALUES_OFFERED
from floorcast.stream.board.listing import moment
from floorcast.stream.board.question_queue import QuestionQueue
from floorcast.stream.board.questions import OrderQuestions
from floorcast.stream.board.records import CaseRecords, model_engine, stored_case
from floorcast.stream.web.openapi import Schemas
from floorcast.stream.web.replies import json_reply

KEPT_ROUTES = 16

Given = Annotated[list[str], Query(default_factory=list, description="Each as NAME=VALUE.")]


class WhatIf(BaseModel, extra="forbid"):
    case_id: str
    """The work order."""
    changes: dict[str, str | float] = Field(min_length=1, max_length=MAX_ATTRIBUTES)
    """New values by attribute, and the next machine as `resource`."""


class AttributeChoice(Struct):
    name: str
    values: list[str] | None
    """These are the commonest values. A number has none."""
    describes_order: bool


class Choices(Struct):
    attributes: list[AttributeChoice]
    resources: list[str]
    activities: list[str]


def explanation_routes(
    records: CaseRecords, questions: QuestionQueue, schemas: Schemas
) -> APIRouter:
    router, key_routes = APIRouter(tags=["explanations"]), lru_cache(KEPT_ROUTES)(_key_routes)

    async def about(case_id: str, ask: Callable[..., Struct], *arguments: Any) -> Response:
        engine, case = model_engine(records), stored_case(records, case_id)
        if case.has_ended:
            raise HTTPException(409, f"{case.id} has ended, so it has no forecast to look into.")
        clock, floor = moment(records.clock()), records.floor()

        def answer() -> Struct:
            return ask(OrderQuestions(engine, case, clock, floor), *arguments)

        return json_reply(await questions.answer(answer))

    async def routes_for(given: list[str]) -> "models.Routes":
        return await questions.answer(key_routes, model_engine(records).model, tuple(given))

    @router.get("/explain", responses=schemas.gives(models.Explanation))
    async def explain(case_id: str) -> Response:
        """An order's forecast, where it has lost time, and what pushes the rest."""
        return await about(case_id, OrderQuestions.explain)

    @router.post("/what-if", responses=schemas.gives(models.Comparison))
    async def what_if(asked: WhatIf) -> Response:
        """The forecast with these changes, beside the order's own. Nothing is stored."""
        return await about(asked.case_id, OrderQuestions.what_if, asked.changes)

    @router.get("/sweep", responses=schemas.gives(models.Comparison))
    async def sweep(case_id: str, attribute: str) -> Response:
        """A what-if for each usual value of an attribute, or with `resource` each machine."""
        return await about(case_id, OrderQuestions.sweep, attribute)

    @router.get("/routes", responses=schemas.gives(models.Routes))
    async def routes(given: Given) -> Response:
        """The key routes of any order, or of one with the given attributes."""
        return json_reply(await routes_for(given))

    @router.get("/routes.svg", response_class=Response)
    async def graph(given: Given) -> Response:
        """The same routes as a drawing."""
        drawing = await questions.answer(models.routes_svg, await routes_for(given))
        inert = {"Content-Security-Policy": "default-src 'none'"}
        return Response(drawing, media_type="image/svg+xml", headers=inert)

    @router.get("/choices", responses=schemas.gives(Choices))
    async def choices() -> Response:
        """What the model knows, and so what can be asked about."""
        return json_reply(_choices(model_engine(records).model))

    return router


def _key_routes(model: Model, given: tuple[str, ...]) -> "models.Routes":
    pairs = [text.partition("=") for text in given]
    if any(not value for _, _, value in pairs):
        raise FloorcastError("write each `given` as NAME=VALUE")
    return models.key_routes(model, {name: value for name, _, value in pairs})


def _choices(model: Model) -> Choices:
    known, most = model.card.vocabulary, MAX_VALUES_OFFERED
    values = {name: sorted(seen[:most]) for name, seen in known.categories.items()}
    attributes = [
        AttributeChoice(name, values.get(name), name in known.steady) for name in known.attributes
    ]
    return Choices(attributes, sorted(known.resources[:most]), sorted(known.activities[:most]))
