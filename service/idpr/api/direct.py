"""A short way to the routes that answer requests."""

from fastapi import FastAPI, Request
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

PATHS = ("/answer", "/v1/chat/completions", "/v1/responses", "/classify")


class DirectRoutes:
    """These endpoints read their own requests, so FastAPI has nothing to resolve for them."""

    def __init__(self, app: ASGIApp, api: FastAPI) -> None:
        self._app = app
        routes = (route for route in api.routes if isinstance(route, APIRoute))
        self._routes = {route.path: route for route in routes if route.path in PATHS}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = self._routes.get(scope["path"]) if scope.get("method") == "POST" else None
        if route is None:
            await self._app(scope, receive, send)
            return
        scope["route"] = route
        response = await route.endpoint(Request(scope, receive))
        await response(scope, receive, send)
