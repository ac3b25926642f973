"""A real Prometheus scrapes two live gateways, and every shipped query finds data."""

import asyncio
import json
import math
import re
import socket
import time
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace

import httpx2
import pytest
from prometheus_client import CollectorRegistry, Counter, Gauge, start_http_server

from tests.deploy import shipped
from tests.harness import EASY, HARD, gateway, serving

pytestmark = pytest.mark.anyio


@contextmanager
def engine_metrics():
    """Stand in for vLLM's own /metrics; test_vllm.py holds the names to its source."""
    registry = CollectorRegistry()
    for name in ("num_requests_waiting", "num_requests_running", "kv_cache_usage_perc"):
        Gauge(f"vllm:{name}", name, registry=registry)
    Counter("vllm:num_preemptions", "num_preemptions", registry=registry)
    server, thread = start_http_server(0, "127.0.0.1", registry)
    with server:
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()


@asynccontextmanager
async def prometheus(program, folder, targets):
    """Run the Compose configuration, but for its addresses and its pace."""
    config = shipped.read("deploy/prometheus/compose.yaml")
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config["rule_files"] = [str(shipped.DEPLOY / "prometheus" / n) for n in config["rule_files"]]
    for job in config["scrape_configs"]:
        job["static_configs"] = [{"targets": targets[job["job_name"]]}]
    (file := folder / "prometheus.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    process = await asyncio.create_subprocess_exec(
        program,
        f"--config.file={file}",
        f"--storage.tsdb.path={folder / 'series'}",
        f"--web.listen-address={address}",
    )
    try:
        async with httpx2.AsyncClient(base_url=f"http://{address}/api/v1", timeout=60) as client:
            yield client
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def numbers(client, query):
    with suppress(httpx2.ConnectError):
        reply = await client.get("/query", params={"query": query})
        if reply.status_code != 503:  # while it starts
            assert reply.is_success, (query, reply.text)
            found = [float(each["value"][1]) for each in reply.json()["data"]["result"]]
            return list(filter(math.isfinite, found))
    return []


async def test_every_query_returns_data(tmp_path):
    program = shipped.program("prometheus")
    panels = [re.sub(r"\$__(rate_interval|range)", "5m", each) for each in shipped.panel_queries()]
    # An alert is empty while all is well, so any number is let past its limits.
    limitless = [re.sub(r"[<>] -?[\d.]+", "> -Inf", a["expr"]) for a in shipped.alerts().values()]
    records = [r["record"] for g in shipped.rule_groups() for r in g["rules"] if "record" in r]
    empty = [*panels, *limitless, *records, *shipped.scaling_queries()]

    async with gateway(tmp_path, audit=1, slow_output_price=2) as owner:
        budget = {"budget_slow_rate": 0, "budget_burst": 1, "audit": 0}
        settings = replace(owner.service.settings, owner_url=owner.url, **budget)
        with engine_metrics() as engine:
            async with serving(settings) as replica:
                sites = [each.url.removeprefix("http://") for each in (owner, replica)]
                targets = {"gateway": sites, "fast": [engine], "slow": [engine]}
                async with prometheus(program, tmp_path, targets) as client:
                    give_up = time.monotonic() + 120
                    while empty and time.monotonic() < give_up:
                        await traffic(owner, replica)
                        await asyncio.sleep(0.5)
                        if await numbers(client, 'sum(up{job="gateway"})') == [2]:
                            empty = [each for each in empty if not await numbers(client, each)]
                    assert not empty
                    groups = (await client.get("/rules")).json()["data"]["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}


async def traffic(owner, replica):
    owner.slow.fault = "garbage"
    assert (await owner.ask(HARD)).status_code == 503
    owner.slow.fault = None
    for question in (EASY, HARD):
        await owner.reply(question)
        await replica.ask(question, route="slow")  # past its budget
        await replica.ask(question)
