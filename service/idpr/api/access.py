"""Who may call what."""

import hmac
from functools import lru_cache
from urllib.parse import urlsplit

from idpr.errors import BadInput
from idpr.keys import Keys, reveal
from idpr.settings import is_loopback

# Health, metrics and pages that hold no data.
OPEN = frozenset(("/healthz", "/readyz", "/metrics", "/", "/docs", "/openapi.json"))
ADMIN = ("/batches", "/recordings", "/reviews", "/controller")


class Unauthorized(BadInput):
    status = 401
    code = "invalid_api_key"


class Forbidden(BadInput):
    status = 403
    code = "forbidden"


class Access:
    def __init__(self, keys: Keys) -> None:
        self._api = (reveal(keys.api_key) or "").encode()
        self._admin = (reveal(keys.admin_key) or "").encode()

    def check(self, path: str, headers: dict[bytes, bytes]) -> None:
        is_open = path in OPEN or path.startswith("/static/")
        if not self._api:
            _check_origin(headers, is_open)
        if is_open:
            return
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        key = key.strip() if scheme.lower() == b"bearer" else b""
        is_admin, is_app = _matches(key, self._admin), _matches(key, self._api)
        if not path.startswith(ADMIN):
            if self._api and not (is_app or is_admin):
                raise Unauthorized("Send the API key as `Authorization: Bearer KEY`.")
        elif is_app:
            raise Forbidden("This needs the admin key, which the operator sets as IDPR_ADMIN_KEY.")
        elif (self._admin or self._api) and not is_admin:
            raise Unauthorized("Send the admin key as `Authorization: Bearer KEY`.")


def _matches(given: bytes, key: bytes) -> bool:
    return hmac.compare_digest(given, key) and bool(key)


def _check_origin(headers: dict[bytes, bytes], harmless: bool) -> None:
    """With no key, only being on this machine gives access, and a browser's tab is on it too."""
    host = headers.get(b"host", b"localhost").decode("latin-1")
    if not _is_local(host):  # a name that its owner has pointed at loopback
        raise Forbidden("With no API key, the service answers only to localhost.")
    origin = headers.get(b"origin")
    foreign = origin is not None and origin.decode("latin-1").partition("://")[2] != host
    if not harmless and (
        foreign or headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
    ):
        raise Forbidden("With no API key, the service answers no web page but its own.")


@lru_cache(maxsize=16)
def _is_local(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
