"""The batch endpoint, which fills a router pool."""

import asyncio
import shutil
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from pydantic import BaseModel
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from idpr.api.downloads import TAR, PoolDownload, scratch
from idpr.api.wire import limited, takes
from idpr.conversation import Json
from idpr.errors import BadInput, StorageError
from idpr.pools.batches import Batches
from idpr.pools.columns import NumberGolds, ProblemColumns
from idpr.pools.problems import ProblemFile
from idpr.pools.progress import JobProgress
from idpr.pools.recorder import RecordingOptions
from idpr.records import MAX_SAMPLES

MAX_UPLOAD = 256 << 20  # bytes

Column = Annotated[str | None, Query(max_length=200)]


class BatchProblem(BaseModel):
    """A question, or else the messages of a conversation."""

    question: str | None = None
    messages: list[Json] | None = None
    tools: list[Json] | None = None
    response_format: Json | None = None
    gold: str | float | bool | list[Any] | Json | None = None
    source: str | None = None


class BatchRequest(BaseModel):
    problems: list[BatchProblem]


class Accepted(JobProgress):
    columns_left_out: list[str]  # of the questions, which may need them


def install(app: FastAPI, batches: Batches) -> None:
    body = takes(BatchRequest)
    file: dict[str, Any] = {"type": "string", "format": "binary"}
    form = {"type": "object", "properties": {"file": file}, "required": ["file"]}
    body["requestBody"]["content"]["multipart/form-data"] = {"schema": form}

    @app.post("/batches", status_code=202, openapi_extra=body)
    async def create_batch(
        request: Request,
        samples: Annotated[int, Query(ge=0, le=MAX_SAMPLES)] = 0,
        all_traces: bool = False,
        question_column: Column = None,
        gold_column: Column = None,
        source_column: Column = None,
        context_column: Annotated[list[str] | None, Query(max_length=20)] = None,
        number_golds: NumberGolds | None = None,
    ) -> Accepted:
        """Record every stage on these problems: JSON, or a file as the body or a form's field."""
        context = tuple(context_column or ())
        columns = ProblemColumns(question_column, gold_column, source_column, context, number_golds)
        with scratch() as folder:
            path = Path(folder) / "upload"
            name = await _receive(request, path)
            file = ProblemFile.at(path, columns, name)
            progress = await batches.submit(file.problems(), RecordingOptions(samples, all_traces))
        return Accepted(**progress.model_dump(), columns_left_out=list(file.spare.left_out))

    @app.get("/batches")
    async def list_batches() -> list[JobProgress]:
        return await batches.all()

    @app.get("/batches/{batch_id}")
    async def batch_status(batch_id: str) -> JobProgress:
        return await batches.progress(batch_id)

    @app.get("/batches/{batch_id}/pool", response_class=Response, responses=TAR)
    async def batch_pool(batch_id: str) -> Response:
        """Download the problems and the outcomes so far, as a tar file of a pool folder."""
        return PoolDownload(partial(batches.export, batch_id))

    @app.delete("/batches/{batch_id}")
    async def cancel_batch(batch_id: str, erase: bool = False) -> JobProgress:
        """Stop a batch; what it has recorded stays, unless `erase` is set."""
        return await batches.cancel(batch_id, erase)


async def _receive(request: Request, path: Path) -> str:
    """Write the upload to `path`, and return its sender's name for it."""
    chunks = limited(request, MAX_UPLOAD)
    try:
        with path.open("wb") as file:
            if not request.headers.get("content-type", "").lower().startswith("multipart/"):
                async for chunk in chunks:
                    file.write(chunk)
                return "batch"
            form = await MultiPartParser(request.headers, chunks, max_files=1, max_fields=0).parse()
            try:
                upload = next(iter(form.values()), None)
                if not isinstance(upload, UploadFile):
                    raise MultiPartException("It holds no file.")
                await asyncio.to_thread(shutil.copyfileobj, upload.file, file)
                return (upload.filename or "batch").replace("\\", "/").rpartition("/")[2][-100:]
            finally:
                await form.close()
    except (MultiPartException, ValueError) as error:
        cause = getattr(error, "message", "It cannot be read.")
        raise BadInput(f"The form must hold one file, with options in the query. {cause}") from None
    except OSError as error:
        raise StorageError(f"The upload cannot be stored: {error.strerror}.") from error
