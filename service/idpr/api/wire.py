"""Read JSON bodies within limits, and write JSON replies and errors in OpenAI's shape."""

import math
from collections.abc import AsyncGenerator, Mapping
from typing import Any, TypeVar

import msgspec
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from starlette.requests import Request
from starlette.responses import Response

from idpr.errors import BadInput, IdprError, TooLarge, explain

Schema = TypeVar("Schema", bound=BaseModel)

MAX_BODY = 1 << 20  # bytes


class Body(BaseModel):
    """A request's body, in which an unknown field or a value of the wrong type is an error."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _stop_at_an_unknown_field(cls, given: Any) -> Any:
        """Leave out all but the first, as pydantic would make an error of each."""
        known = cls.model_fields
        if not isinstance(given, dict) or len(given) <= len(known):
            return given
        if cls.model_config["extra"] != "forbid":
            return given
        unknown = next(name for name in given if name not in known)
        return {name: given[name] for name in (*known, unknown) if name in given}


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: None
    code: str


class ErrorReply(BaseModel):
    error: ErrorDetail


class Invalid(BadInput):
    """A body that does not follow the schema."""

    status = 422
    code = "invalid_body"


class JsonResponse(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)


async def limited(request: Request, limit: int) -> AsyncGenerator[bytes, None]:
    """The body's chunks, refused as soon as they are known to be too many."""
    declared = request.headers.get("content-length", "")
    if declared.isdecimal():
        _check_size(int(declared), limit)
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        _check_size(size, limit)
        yield chunk


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"The body is larger than the limit of {limit:,} bytes.")


async def read_body(request: Request, limit: int = MAX_BODY) -> bytes:
    return b"".join([chunk async for chunk in limited(request, limit)])


def parse(body: bytes, model: type[Schema]) -> Schema:
    """Any content type is read as JSON, so that `curl -d` works as it is."""
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        faults = error.errors(include_url=False, include_input=False)
        if faults[0]["type"] == "json_invalid":
            raise BadInput(f"The body is not JSON that can be read. {explain(faults)}.") from None
        raise Invalid(f"{explain(faults)}.") from None


def takes(model: type[BaseModel], example: dict[str, Any] | None = None) -> dict[str, Any]:
    """OpenAPI's description of a body that its route reads itself.

    The example, unless one is given, holds the fields that have one. With none at all, /docs
    would fill in every field, and so force a route.
    """
    return takes_schema(model.model_json_schema(), example)


def takes_schema(schema: dict[str, Any], example: dict[str, Any] | None = None) -> dict[str, Any]:
    parts = schema.pop("$defs", {})

    def inline(node: Any) -> Any:
        if isinstance(node, dict) and "$ref" in node:
            return inline(parts[node["$ref"].rpartition("/")[2]])
        if isinstance(node, dict):
            return {key: inline(value) for key, value in node.items()}
        return list(map(inline, node)) if isinstance(node, list) else node

    schema = inline(schema)
    fields = schema["properties"].items()
    example = example or {name: each["examples"][0] for name, each in fields if "examples" in each}
    media = {"schema": schema}
    if example:
        media["example"] = example
    return {"requestBody": {"required": True, "content": {"application/json": media}}}


def error_body(error: IdprError) -> dict[str, Any]:
    kinds = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    fault = {"message": str(error), "type": kinds.get(error.status, kind), "code": error.code}
    return {"error": {**fault, "param": None}}


def error_response(error: IdprError, headers: Mapping[str, str] | None = None) -> Response:
    response = JsonResponse(error_body(error), error.status, headers)
    if error.retry_after is not None:
        response.headers["retry-after"] = str(math.ceil(error.retry_after))
    if error.status == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response
