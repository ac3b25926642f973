"""A replica's line to the instance that holds batches and recordings."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager

import aiohttp
import msgspec
from yarl import URL

from idpr.errors import IdprError, WorkerError
from idpr.pools.recordings import Recording

HOP = "x-idpr-forwarded"
BODY_BYTES = 4 << 20


class Owner:
    def __init__(self, url: str, admin_key: str | None) -> None:
        self._url = url.rstrip("/")
        self._headers = {"authorization": f"Bearer {admin_key}"} if admin_key else {}
        self._session: aiohttp.ClientSession | None = None

    async def store(self, recordings: Sequence[Recording]) -> None:
        for body in _bodies(recordings):
            async with self.call("POST", "/recordings", self._headers, body) as response:
                if not response.ok:
                    raise WorkerError(f"The owner instance answered {response.status}.")

    async def read(self, target: str) -> bytes:
        async with self.call("GET", target, self._headers, None) as response:
            if not response.ok:
                raise WorkerError(
                    f"The owner instance answered {response.status}: it needs --learn, and this "
                    "replica's admin key."
                )
            return await response.read()

    @asynccontextmanager
    async def call(
        self, method: str, target: str, headers: Mapping[str, str], body: object
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        self._session = self._session or aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(sock_connect=5, sock_read=600),
            connector=aiohttp.TCPConnector(keepalive_timeout=4),
        )
        with _reachable():
            async with self._session.request(
                method,
                URL(self._url + target, encoded=True),
                headers={**headers, HOP: "1"},
                data=body,
                allow_redirects=False,
            ) as response:
                yield response

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()


def _bodies(recordings: Sequence[Recording]) -> Iterator[bytes]:
    """Write them as JSON lists, each of which ends once it has passed BODY_BYTES."""
    items, size = [], 0
    for number, recording in enumerate(recordings, 1):
        items.append(msgspec.json.encode(recording))
        size += len(items[-1])
        if size >= BODY_BYTES or number == len(recordings):
            yield b"[%b]" % b",".join(items)
            items, size = [], 0


@contextmanager
def _reachable() -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, TimeoutError) as error:
        if isinstance(error.__cause__, IdprError):  # from the caller's body, on its way through
            raise error.__cause__ from None
        raise WorkerError(f"The owner instance does not answer ({type(error).__name__}).") from None
