"""Health, metrics and the controller's state."""

from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from idpr.api.wire import JsonResponse
from idpr.gateway.overview import overview
from idpr.gateway.service import Service
from idpr.pools.runner import header_of


def install(app: FastAPI, service: Service) -> None:
    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        """Whether the process is alive."""
        return {"status": "ok"}

    @app.get("/readyz")
    async def readyz() -> Response:
        """Whether some request can be answered, and which controller is in force or why none is."""
        return JsonResponse(_readiness(service), 200 if service.ready else 503)

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/status")
    async def status(load: bool = False) -> Response:
        """This instance's stages, controller and totals, as the console shows them.

        `load` first loads a model that has not been needed yet, so that `recording` is known.
        """
        if load and service.deferred:
            await service.deferred.load()
        totals, controller = service.metrics, service.workloads.main.status.controller
        return JsonResponse(
            {
                **_readiness(service),
                "outages": service.health.outages,
                "profile": service.stage_list.profile.name,
                "recording": header_of(service.stage_list) if service.stage_list.known else None,
                "deadline": service.stage_list.deadline,
                "threshold": service.threshold,
                "measure": controller and controller.measure,
                "curve": controller.curve if controller else [],
                "requests": totals.seen,
                "slow_rate": totals.slow_rate,
                "generated_tokens": totals.generated,
                "always_slow_tokens": totals.baseline,
                "cost": totals.spent,
                "workloads": overview(service.workloads),
            }
        )

    @app.post("/controller/reload")
    async def reload_controller() -> Response:
        """Load the controllers' folders now; a bad controller is refused and the old one stays."""
        await service.workloads.reload()
        return JsonResponse(_readiness(service))


def _readiness(service: Service) -> dict[str, Any]:
    status = service.workloads.main.status
    return {
        "ready": service.ready,
        "workers": {
            n: "down" if n in service.health.outages else "up" for n in service.stage_list.workers
        },
        "controller": status.state,
        "certified": status.state == "certified",
        "detail": status.detail,
    }
