"""The application, made from a service's parts."""

from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from idpr.api import answer, batches, classify, learned, operations, pages, recordings, reviews
from idpr.api.access import OPEN
from idpr.api.chat import routes as chat
from idpr.api.forwarding import Forwarding
from idpr.api.middleware import RequestMiddleware
from idpr.api.responses import routes as responses
from idpr.api.wire import ErrorReply, Invalid, error_response
from idpr.errors import BadInput, explain
from idpr.gateway.service import Service


class App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        spec = super().openapi()
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path, operations_at in spec["paths"].items():
            for operation in operations_at.values():
                operation["security"] = [] if path in OPEN else [{"key": []}, {}]
        return spec


def create_app(service: Service) -> FastAPI:
    """The caller runs `service.running()` around the app."""
    app = App(
        title="idpr",
        version=version("idpr"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={
            "4XX": {"model": ErrorReply},
            "5XX": {"description": "No worker or no storage."},
        },
        exception_handlers={HTTPException: _no_route, RequestValidationError: _bad_parameter},
    )
    answer.install(app, service.gateway)
    chat.install(app, service.gateway)
    responses.install(app, service.gateway)
    classify.install(app, service)
    batches.install(app, service.batches)
    recordings.install(app, service)
    reviews.install(app, service)
    learned.install(app, service)
    operations.install(app, service)
    pages.install(app)
    if service.owner:
        app.add_middleware(Forwarding, owner=service.owner, recording_queue=service.recording_queue)
    app.add_middleware(RequestMiddleware, service=service)
    return app


async def _no_route(request: Request, cause: HTTPException) -> Response:
    status = HTTPStatus(cause.status_code)
    error = BadInput(f"{status.phrase}: /docs lists the routes and their methods.")
    error.status, error.code = status.value, status.name.lower()
    return error_response(error, cause.headers)


async def _bad_parameter(request: Request, cause: RequestValidationError) -> Response:
    return error_response(Invalid(f"{explain(cause.errors())}."))
