"""The steps that a case has yet to take."""

from msgspec import Struct


class RouteStep(Struct, frozen=True, gc=False):
    activity: str
    resource: str | None


Route = tuple[RouteStep, ...]
