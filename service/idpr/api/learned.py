"""What the owner has learnt: for its replicas to take, and for an operator to drop."""

import asyncio

from fastapi import FastAPI, Response

from idpr.api.wire import JsonResponse
from idpr.errors import NotFound
from idpr.gateway.learning import Learning
from idpr.gateway.replica_sync import SERVING_PLANS
from idpr.gateway.service import Service


def install(app: FastAPI, service: Service) -> None:
    def learning() -> Learning:
        if service.learning is None:
            raise NotFound("This instance learns nothing: start it with --learn.")
        return service.learning

    @app.get(SERVING_PLANS, include_in_schema=False)
    async def stamps() -> Response:
        """A stamp for each learning workload, which changes with its serving plan."""
        learning()
        return JsonResponse(
            {each.name: each.stamp for each in service.workloads if each.serving_plan}
        )

    @app.get(SERVING_PLANS + "/{workload}", include_in_schema=False)
    async def serving_plan(workload: str) -> Response:
        found = service.workloads.named(workload).serving_plan
        if found is None:
            raise NotFound("This workload learns nothing.")
        return Response(await asyncio.to_thread(found.packed))

    @app.delete(SERVING_PLANS + "/{workload}")
    async def forget(workload: str) -> dict[str, str]:
        """Have a workload learn afresh, from the requests that come after this."""
        await learning().forget(service.workloads.named(workload))
        return {"workload": workload, "status": "learning"}
