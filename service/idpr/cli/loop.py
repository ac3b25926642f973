"""Run a command's coroutine."""

import gc
import signal
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run(work: Coroutine[Any, Any, T], *, holds_data: bool = False) -> T:
    """Ctrl-C ends the process at once, even while a model loads, unless it `holds_data` to save."""
    if not holds_data:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Requests in flight are thousands of live objects, which the default would scan over and over.
    # Each failed call leaves a cycle in the older generations, so those come round sooner.
    gc.set_threshold(50_000, 1, 1)
    if sys.platform == "win32":
        import asyncio

        return asyncio.run(work)
    import uvloop

    return uvloop.run(work)
