"""Listen, serve, and drain on SIGTERM."""

import asyncio
import contextlib
import gc
import logging
import math
import socket
import sys
from collections.abc import Iterator

import uvicorn

from idpr.api import connections
from idpr.api.app import create_app
from idpr.api.direct import DirectRoutes
from idpr.errors import BadInput
from idpr.gateway.service import Service
from idpr.settings import is_loopback

log = logging.getLogger(__name__)

CHECK_EVERY = 0.25  # seconds, for stalled clients


class Server(uvicorn.Server):
    """On a signal, takes no new connection and lets running requests end."""

    def __init__(self, service: Service) -> None:
        super().__init__(
            uvicorn.Config(
                DirectRoutes(create_app(service), service),
                http=connections.Connection,
                lifespan="off",
                ws="none",
                log_config=None,
                log_level="warning",
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=75,  # longer than the idle time of the usual proxies
                timeout_graceful_shutdown=math.ceil(service.stage_list.deadline),
            )
        )

    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        watcher = asyncio.create_task(self._drop_stalled_clients())
        try:
            await super().serve(sockets)
        finally:
            watcher.cancel()

    async def _drop_stalled_clients(self) -> None:
        while True:
            await asyncio.sleep(CHECK_EVERY)
            patience = connections.DRAIN_PATIENCE if self.should_exit else connections.PATIENCE
            for connection in list(self.server_state.connections):
                assert isinstance(connection, connections.Connection)
                # Not by the clock: time in which the gateway itself was busy is not the client's.
                connection.check(CHECK_EVERY, patience)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        # uvicorn raises the signal again when it has drained, which would skip our own closing.
        with super().capture_signals():
            yield
            self._captured_signals.clear()


def bind(host: str, port: int) -> socket.socket:
    """Claim the port before a model is loaded, so that a clash shows at once."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise BadInput(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    return listener


async def serve(service: Service) -> None:
    host = service.settings.host
    if not is_loopback(host) and service.keys.api_key is None:
        raise BadInput(f"Listening on {host or 'every address'} needs a key: set IDPR_API_KEY.")
    with bind(host, service.settings.port) as listener:
        server = Server(service)
        async with service.running():
            gc.freeze()  # start-up's objects need never be looked at again
            # Each generator is closed by its reader, so the loop need not keep a list of them.
            sys.set_asyncgen_hooks(firstiter=None)
            name = f"[{host}]" if ":" in host else host
            listener.listen(server.config.backlog)
            log.info("Serving at http://%s:%d", name, listener.getsockname()[1])
            await server.serve([listener])
