"""Run math-verify in a child process, which can be killed when sympy does not come back."""

import atexit
import json
import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

MAX_VERDICTS = 20_000

log = logging.getLogger(__name__)


class Verifier:
    """One child, started at the first question and again after one that killed it."""

    def __init__(self) -> None:
        self._verdicts: dict[tuple[str, str], bool] = {}
        self.disown()

    def disown(self) -> None:
        """Forget the child without ending it, as a forked copy of this process must."""
        self._turn = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None

    def equal(self, a: str, b: str, deadline: float) -> bool:
        """Compare two LaTeX expressions, giving up at `deadline` on the monotonic clock."""
        pair = (min(a, b), max(a, b))
        known = self._verdicts.get(pair)
        if known is not None:
            return known
        patience = deadline - time.monotonic()
        if patience <= 0 or not self._turn.acquire(True, patience):
            return False
        try:
            verdict = self._verdicts.get(pair)
            if verdict is None:
                verdict = self._ask(pair, deadline)
            if verdict is not None:
                if len(self._verdicts) >= MAX_VERDICTS:
                    self._verdicts.clear()
                self._verdicts[pair] = verdict
            return bool(verdict)
        finally:
            self._turn.release()

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            with suppress(OSError), child:
                child.kill()

    def _ask(self, pair: tuple[str, str], deadline: float) -> bool | None:
        """Return None when the failure was not the pair's, so that it is not remembered."""
        taken = verdict = b""
        try:
            child = self._running()
            assert child.stdin
            assert child.stdout
            watchdog = threading.Timer(deadline - time.monotonic(), child.kill)
            watchdog.daemon = True
            watchdog.start()
            try:
                child.stdin.write(json.dumps(pair).encode() + b"\n")
                child.stdin.flush()
                taken, verdict = child.stdout.read(1), child.stdout.read(1)
            finally:
                watchdog.cancel()
        except OSError as error:
            log.warning("math-verify's process failed: %s.", error.strerror)
        finally:
            if not verdict:
                self.close()
        if not taken:
            log.warning("math-verify did not start in time; two answers count as different.")
        if verdict or (taken and time.monotonic() < deadline):
            return verdict == b"1"
        return None

    def _running(self) -> "subprocess.Popen[bytes]":
        if self._child is None or self._child.poll() is not None:
            self.close()
            self._child = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("verifier.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,  # its warnings quote the answers
                start_new_session=True,  # Ctrl-C is for the parent, which may want to drain
            )
        return self._child


_verifier = Verifier()
symbolically_equal = _verifier.equal
atexit.register(_verifier.close)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_verifier.disown)
