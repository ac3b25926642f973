"""The batch endpoint of a running service, as a client sees it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import msgspec

from idpr.errors import BadInput, NotFound, WorkerError
from idpr.pools.headers import Header


class ServiceClient:
    def __init__(self, url: str, key: str | None) -> None:
        self._url = url.rstrip("/")
        self._session = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=600),
        )

    async def header(self) -> Header:
        stages = (await self.json("GET", "/status", params={"load": "true"})).get("recording")
        if stages is None:
            raise WorkerError("The service has not reached its workers yet.")
        return msgspec.convert(stages, Header)

    async def json(self, method: str, path: str, **options: Any) -> Any:
        async with self.call(method, path, **options) as response:
            return await response.json()

    @asynccontextmanager
    async def call(
        self, method: str, path: str, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._session.request(method, self._url + path, **options) as response:
                if not response.ok:
                    cause = (await response.json())["error"]["message"]
                    kind = {404: NotFound, 503: WorkerError}.get(response.status, BadInput)
                    raise kind(f"The service refused: {cause}")
                yield response
        except (aiohttp.ClientError, TimeoutError, KeyError) as error:
            cause = type(error).__name__
            raise WorkerError(f"No idpr service answers at {self._url} ({cause}).") from error

    async def aclose(self) -> None:
        await self._session.close()
