"""On a replica, hand what needs durable state to the owner instance."""

from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from idpr.api.batches import MAX_UPLOAD
from idpr.api.wire import MAX_BODY, limited, read_body
from idpr.errors import WorkerError
from idpr.gateway.owner import HOP, Owner
from idpr.gateway.recording_queue import RecordingQueue
from idpr.gateway.replica_sync import SERVING_PLANS

OWNED = ("/batches", "/recordings", "/feedback", "/reviews", SERVING_PLANS)
_SENT = ("authorization", "content-type")
_RETURNED = ("content-type", "content-disposition", "retry-after", "www-authenticate", "allow")


class Forwarding:
    """The caller's own key goes along, so the owner grants no more than the caller may have."""

    def __init__(self, app: ASGIApp, owner: Owner, recording_queue: RecordingQueue | None) -> None:
        self._app = app
        self._owner = owner
        self._recording_queue = recording_queue

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(OWNED):
            await self._app(scope, receive, send)
            return
        request = Request(scope, receive)
        if HOP in request.headers:
            raise WorkerError("--owner-url names an instance that is not an owner.")
        if self._recording_queue:
            await self._recording_queue.flush()
        target = scope["raw_path"].decode("latin-1") + "?" + scope["query_string"].decode("latin-1")
        headers = {name: request.headers[name] for name in _SENT if name in request.headers}
        uploads = (request.method, scope["path"]) == ("POST", "/batches")
        body = limited(request, MAX_UPLOAD) if uploads else await read_body(request, MAX_BODY)
        async with self._owner.call(request.method, target, headers, body or None) as reply:
            kept = {name: reply.headers[name] for name in _RETURNED if name in reply.headers}
            response = StreamingResponse(reply.content.iter_any(), reply.status, kept)
            await response.stream_response(send)
