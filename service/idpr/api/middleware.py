"""What every request passes first and last: an id, the access check, errors and the log."""

import logging
import secrets
import time

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from idpr.api.access import Access
from idpr.api.wire import error_response
from idpr.errors import IdprError
from idpr.gateway.replica_sync import SERVING_PLANS
from idpr.gateway.service import Service

log = logging.getLogger("idpr.access")

GONE = 499  # the usual status in logs for a client that left
_POLLED = frozenset(
    ("/healthz", "/readyz", "/metrics", "/status", SERVING_PLANS, SERVING_PLANS + "/{workload}")
)


class RequestMiddleware:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._access = Access(service.keys)
        self._metrics = service.metrics
        self._logs = service.settings.access_log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        scope["request_id"] = request_id = new_request_id()
        status, started = GONE, time.monotonic()

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            self._access.check(scope["path"], dict(scope["headers"]))
            await self._app(scope, receive, stamped)
        except ClientDisconnect:
            pass
        except Exception as error:
            if status == GONE:
                await error_response(sayable(error, request_id))(scope, receive, stamped)
            else:  # too late for a status; the cut connection tells the client
                log.error("A reply was cut short: %s", sayable(error, request_id))
        finally:
            # The route's pattern, since a path is the caller's text.
            path = getattr(scope.get("route"), "path", "other")
            self._metrics.http(path, str(status)).inc()
            if self._logs and (path not in _POLLED or scope["method"] == "DELETE"):
                seconds = round(time.monotonic() - started, 4)
                fields = {"request_id": request_id, "status": status, "seconds": seconds}
                log.info(path, extra={"fields": fields | scope.get("outcome", {})})


def new_request_id() -> str:
    return f"req_{secrets.token_hex(12)}"


def sayable(error: Exception, request_id: str) -> IdprError:
    """The error as the caller may see it; one that we did not foresee is logged."""
    if isinstance(error, IdprError):
        return error
    log.error("Internal error.", exc_info=error, extra={"fields": {"request_id": request_id}})
    return IdprError(f"An internal error ended request {request_id}; the service's log has it.")
