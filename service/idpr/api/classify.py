"""POST /classify."""

import time
from typing import Annotated

from fastapi import FastAPI, Request, Response
from pydantic import Field, RootModel

from idpr.api.streams import WhileConnected
from idpr.api.wire import Body, JsonResponse, parse, read_body, takes
from idpr.errors import BadInput, NotFound
from idpr.exits.records import Decision
from idpr.gateway.service import Service
from idpr.pools.problems import MAX_QUESTION_CHARS
from idpr.stages.admission import Admission
from idpr.stages.limits import EMBEDDED

MAX_TEXTS = 4096

Text = Annotated[str, Field(max_length=MAX_QUESTION_CHARS)]
BOUNDED = Field(min_length=1, max_length=MAX_TEXTS, fail_fast=True)


class ClassifyRequest(Body):
    text: Text | Annotated[list[Text], BOUNDED]
    context: Annotated[Text | None, Field(description="The rule, if it was fitted with one.")] = (
        None
    )


class ClassifyList(RootModel[list[Text | ClassifyRequest]]):
    root: Annotated[list[Text | ClassifyRequest], BOUNDED]


def install(app: FastAPI, service: Service) -> None:
    metrics = service.metrics
    admission = Admission("classifier", slots=256, queue=EMBEDDED.queue)
    metrics.watch("classifier", admission)

    @app.post(
        "/classify",
        openapi_extra=takes(ClassifyRequest, {"text": "Where is my parcel?"}),
        responses={200: {"model": Decision | list[Decision]}},
    )
    async def classify(request: Request) -> Response:
        """Label a text or a list of texts, running only the blocks that each needs."""
        texts, contexts, single = _texts(await read_body(request))
        classifier = service.classifier
        if classifier is None:
            raise NotFound(
                "No classifier is loaded: `idpr exits fit` makes one, and --classifier serves it."
            )
        started = time.monotonic()
        with WhileConnected(request.receive):
            await admission.acquire(background=False, patience=EMBEDDED.patience)
            try:
                decisions = await classifier.classify(texts, contexts)
            finally:
                admission.release(background=False)
        metrics.latency("classify").observe(time.monotonic() - started)
        for decision in decisions:
            metrics.labels("rejected" if decision.rejected else "labelled").inc()
            metrics.blocks.observe(decision.blocks)
        headers = {"x-idpr-certified": str(classifier.certified).lower()}
        return JsonResponse(decisions[0] if single else decisions, headers=headers)


def _texts(body: bytes) -> tuple[list[str], list[str | None], bool]:
    """Return the texts, their contexts, and whether one text was sent on its own."""
    listed = body.lstrip().startswith(b"[")
    entries = parse(body, ClassifyList).root if listed else [parse(body, ClassifyRequest)]
    asked = [ClassifyRequest(text=each) if isinstance(each, str) else each for each in entries]
    pairs = [
        (text, each.context)
        for each in asked
        for text in ([each.text] if isinstance(each.text, str) else each.text)
    ]
    if len(pairs) > MAX_TEXTS:
        raise BadInput(f"A request holds at most {MAX_TEXTS:,} texts.")
    for number, (text, _) in enumerate(pairs, 1):
        if not text.strip():
            raise BadInput(f"Text {number} is empty.")
    single = not listed and isinstance(asked[0].text, str)
    return [text for text, _ in pairs], [context for _, context in pairs], single
