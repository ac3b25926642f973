"""A short way to the routes that answer requests."""

from fastapi import FastAPI, Request
from fastapi.routing import APIRoute
from starlette.types import Receive, Scope, Send

from idpr.api.middleware import RequestMiddleware
from idpr.gateway.service import Service

PATHS = ("/answer", "/v1/chat/completions", "/v1/responses", "/classify")


class DirectRoutes:
    """These endpoints read their own requests, so none of FastAPI's layers has a job on them."""

    def __init__(self, app: FastAPI, service: Service) -> None:
        self.app = app
        routes = (route for route in app.routes if isinstance(route, APIRoute))
        self._routes = {route.path: route for route in routes if route.path in PATHS}
        self._direct = RequestMiddleware(self._call_endpoint, service)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_direct = scope.get("method") == "POST" and scope["path"] in self._routes
        await (self._direct if is_direct else self.app)(scope, receive, send)

    async def _call_endpoint(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["route"] = route = self._routes[scope["path"]]
        response = await route.endpoint(Request(scope, receive))
        await response(scope, receive, send)
