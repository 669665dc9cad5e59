"""The OpenAPI document: what FastAPI makes of the routes, and what it cannot see in them."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, TypeAdapter

ERRORS = {
    401: "The token is missing, not valid or expired.",
    403: "The request is beyond the token, or from a site that `--allow-origin` does not name.",
    404: "No model serves the course, or the student has no events.",
    408: "The request took over 30 seconds to arrive.",
    413: "The body is over 1 MiB or 10,000 events.",
    422: "The body or a parameter is bad; `detail` names the field.",
    429: "The token is over its rate. Wait for the seconds in `Retry-After`.",
    503: "The storage is away. Try again.",
}

_SCHEMAS = "#/components/schemas/{model}"
_INTRODUCTION = Path(__file__).with_name("api.md")


class Problem(BaseModel):
    """Why a request was refused, starting with the field at fault where there is one."""

    detail: str


def documented_body(
    adapter: TypeAdapter[Any], example: object, *, required: bool = True
) -> dict[str, Any]:
    """`openapi_extra` for a body that its route reads itself."""
    # Asked for in this way, a model is a link to its definition even when it is the whole body.
    links, definitions = TypeAdapter.json_schemas(
        [("body", "validation", adapter)], ref_template=_SCHEMAS
    )
    content = {"schema": links["body", "validation"] | definitions, "example": example}
    return {"requestBody": {"required": required, "content": {"application/json": content}}}


def api_document(app: FastAPI) -> dict[str, Any]:
    """The document that `/openapi.json` serves and `/docs` shows."""
    errors = "\n".join(f"- `{status}`: {meaning}" for status, meaning in ERRORS.items())
    document = get_openapi(
        title="learnstream",
        version=version("learnstream"),
        summary="Post what students do; read predictions, stop decisions and what to ask next.",
        description=_INTRODUCTION.read_text("utf-8").replace("{errors}", errors),
        routes=app.routes,
    )
    components = document["components"]
    components["securitySchemes"] = {
        "token": {"type": "http", "scheme": "bearer", "description": "From `learnstream token`."}
    }
    schemas = components["schemas"]
    schemas["Problem"] = Problem.model_json_schema()
    for path, operations in document["paths"].items():
        for operation in operations.values():
            for content in operation.get("requestBody", {}).get("content", {}).values():
                schemas |= content.get("schema", {}).pop("$defs", {})
            if not path.startswith(("/healthz", "/readyz", "/metrics")):
                _add_token_and_errors(path, operation)
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    for schema in schemas.values():
        # A model fills in its own `type`, but on the wire that is what tells the models apart.
        if "const" in schema.get("properties", {}).get("type", {}):
            schema["required"] = list(dict.fromkeys(["type", *schema.get("required", ())]))
    return document


def _add_token_and_errors(path: str, operation: dict[str, Any]) -> None:
    operation["security"] = [{"token": []}, {}]
    content = {"application/json": {"schema": {"$ref": _SCHEMAS.format(model="Problem")}}}
    has_body = "requestBody" in operation
    applies = {404: "{course}" in path, 408: has_body, 413: has_body}
    for status, meaning in ERRORS.items():
        if applies.get(status, True):
            operation["responses"][str(status)] = {"description": meaning, "content": content}
