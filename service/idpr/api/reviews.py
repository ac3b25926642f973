"""GET /reviews and POST /feedback."""

from typing import Annotated, Self

from fastapi import FastAPI, Query, Request, Response
from pydantic import Field, model_validator

from idpr.api.recordings import flush, once_recorded
from idpr.api.wire import Body, JsonResponse, parse, read_body, takes
from idpr.gateway.service import Service
from idpr.pools.reviews import RightSide

Gold = Annotated[str, Field(max_length=32_000)] | int | Annotated[float, Field(allow_inf_nan=False)]


class Feedback(Body):
    request_id: Annotated[str, Field(max_length=64)]
    right: Annotated[RightSide | None, Field(description="Which of a review's replies.")] = None
    gold: Annotated[Gold | None, Field(description="The right answer itself.")] = None

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if (self.right is None) == (self.gold is None):
            raise ValueError("Give either right or gold")
        return self


def install(app: FastAPI, service: Service) -> None:
    reviews = service.reviews

    @app.get("/reviews")
    async def list_reviews(
        workload: str | None = None,
        limit: Annotated[int, Query(ge=0, le=1000)] = 50,
        everything: Annotated[
            bool, Query(alias="all", description="Add those that help no policy within reach.")
        ] = False,
    ) -> Response:
        """List the disagreements that wait for a verdict, the most useful first."""
        await flush(service)
        return JsonResponse(await reviews.listed(workload, limit, everything))

    @app.post("/feedback", openapi_extra=takes(Feedback))
    async def feedback(request: Request) -> dict[str, str]:
        """Say which reply to a recorded request was right, or attach the right answer."""
        body = parse(await read_body(request), Feedback)
        request_id, right = body.request_id, body.right
        if right is None:
            await once_recorded(service, lambda: reviews.grade(request_id, str(body.gold)))
        elif not await once_recorded(service, lambda: reviews.judge(request_id, right)):
            detail = "The recording holds no two answers that differ, so it needs no verdict."
            return {"request_id": request_id, "status": "unused", "detail": detail}
        return {"request_id": request_id, "status": "recorded"}
