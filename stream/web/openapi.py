"""OpenAPI documentation from the msgspec structs, on a page that needs no network."""

from typing import Any

import msgspec
from fastapi import FastAPI, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.staticfiles import StaticFiles


class Schemas:
    """FastAPI describes only pydantic models, so routes ask here for a struct's schema."""

    def __init__(self) -> None:
        self._components: dict[str, Any] = {}

    def of(self, struct: Any) -> dict[str, Any]:
        reference = "#/components/schemas/{name}"
        (schema,), components = msgspec.json.schema_components([struct], ref_template=reference)
        self._components |= components
        return schema

    def reply(self, description: str, struct: Any) -> dict[str, Any]:
        return {
            "description": description,
            "content": {"application/json": {"schema": self.of(struct)}},
        }

    def gives(self, struct: Any, status: int = 200) -> dict[int | str, dict[str, Any]]:
        """The `responses` of a route that has one kind of answer."""
        return {status: self.reply("", struct)}

    def add_docs(self, app: FastAPI) -> None:
        describe_routes = app.openapi

        def describe() -> dict[str, Any]:
            document = describe_routes()
            components = document.setdefault("components", {})
            components.setdefault("schemas", {}).update(self._components)
            components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
            return document | {"security": [{}, {"token": []}]}

        app.openapi = describe  # type: ignore[method-assign]  # the way that FastAPI documents
        app.mount("/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))

        @app.get("/docs", include_in_schema=False)
        async def docs() -> Response:
            return get_swagger_ui_html(
                title="floorcast API",
                openapi_url="openapi.json",
                swagger_js_url="swagger/swagger-ui-bundle.js",
                swagger_css_url="swagger/swagger-ui.css",
                swagger_favicon_url="data:,",
            )
