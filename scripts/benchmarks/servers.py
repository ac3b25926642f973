"""Servers on loopback that live only as long as a measurement does."""

import asyncio
import os
import secrets
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from idpr.profiles import load_profile

MODEL = load_profile("local").workers["fast"].model
KEY = f"sk-{secrets.token_hex(16)}"
IDPR = Path(sys.executable).with_name("idpr")


@dataclass(frozen=True)
class Server:
    url: str
    process: psutil.Process
    ready_after: float  # seconds

    @property
    def cpu(self) -> float:
        return sum(sum(each.cpu_times()[:2]) for each in self._family())

    @property
    def megabytes(self) -> float:
        return sum(each.memory_info().rss for each in self._family()) / 1e6

    @property
    def peak_megabytes(self) -> float:
        """The sum of each process's own peak; Linux only."""
        statuses = (Path(f"/proc/{each.pid}/status").read_text() for each in self._family())
        return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) * 1024 / 1e6

    def _family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]


@dataclass(frozen=True)
class Usage:
    cpu: float  # seconds
    peak_megabytes: float

    def __str__(self) -> str:
        return f"{self.cpu:.3g} s, {self.peak_megabytes:.0f} MB"


def usage_of(*arguments: object) -> Usage:
    """Run an `idpr` command to its end."""
    # A child's peak starts at its parent's size, so a small process starts it.
    starter = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(*resource.getrusage(resource.RUSAGE_CHILDREN)[:3])"
    )
    output = subprocess.check_output([sys.executable, "-c", starter, IDPR, *map(str, arguments)])
    user, system, kilobytes = map(float, output.split())
    return Usage(user + system, kilobytes * 1024 / 1e6)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def running(command: list[object], ready: str, port: int = 0, **variables: str) -> Iterator[Server]:
    """Run a command that takes `--port`, and wait until its path `ready` answers."""
    port, started = port or free_port(), time.monotonic()
    process = psutil.Popen(
        [*map(str, command), "--port", str(port)],
        env={**os.environ, **variables},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        while not _answers(f"http://127.0.0.1:{port}{ready}"):
            if process.poll() is not None or time.monotonic() - started > 600:
                raise SystemExit(f"{command[0]} did not start.")
            time.sleep(0.02)
        yield Server(f"http://127.0.0.1:{port}", process, time.monotonic() - started)
    finally:
        if process.poll() is None:
            process.kill()
        process.wait()


async def started(stack: ExitStack, server: AbstractContextManager[Server]) -> Server:
    """Start a server without holding up this loop, in which its worker may have to answer."""
    return await asyncio.to_thread(stack.enter_context, server)


def worker(*flags: object, port: int = 0):
    command = [sys.executable, "-m", "tests.scripted_server", "--model", MODEL, *flags]
    return running(command, "/health", port)


def gateway(folder: Path, *flags: object):
    command = [IDPR, "serve", "--data-dir", folder / "data", *flags]
    return running(command, "/readyz", IDPR_API_KEY=KEY, IDPR_ADMIN_KEY=f"{KEY}-admin")


def remote(fast: Server, slow: Server) -> list[str]:
    return ["--profile", "local", "--fast-url", f"{fast.url}/v1", "--slow-url", f"{slow.url}/v1"]


def litellm(program: Path, folder: Path, **upstreams: tuple[str, str]):
    """LiteLLM, set to read its bundled tables and to call nothing but these servers."""
    (config := folder / "litellm.yaml").write_text(
        "model_list:\n"
        + "".join(
            f"- model_name: {name}\n  litellm_params:\n    model: hosted_vllm/{model}\n"
            f"    api_base: {url}\n    api_key: {KEY}\n"
            "    use_chat_completions_api: true\n"
            for name, (model, url) in upstreams.items()
        )
    )
    tables = ["MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS"]
    tables += ["AUTOROUTER_PRESETS", "POLICY_TEMPLATES"]
    local = {f"LITELLM_LOCAL_{table}": "True" for table in tables}
    command = [program, "--config", config, "--host", "127.0.0.1", "--telemetry", "False"]
    return running(command, "/health/liveliness", LITELLM_MASTER_KEY=KEY, **local)


def _answers(url: str) -> bool:
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
            return True
    except OSError:
        return False
