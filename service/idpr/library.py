"""Route and fit inside a Python program, with no server."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack
from dataclasses import fields, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from anyio.from_thread import BlockingPortal, start_blocking_portal
from pydantic import Field, TypeAdapter, ValidationError

from idpr.api.chat.reading import chat_call
from idpr.api.middleware import new_request_id
from idpr.api.replies import AnswerReply, reply_of
from idpr.errors import BadInput, explain, explaining_missing_torch
from idpr.events import Route
from idpr.files import check_writable
from idpr.gateway.service import Service
from idpr.gateway.steps import result_of
from idpr.policy.controller import Controller
from idpr.profiles import Objective
from idpr.settings import DEFAULT_PROFILE, Settings
from idpr.storage.controllers import save_controller

Folder = str | PathLike[str]
Question = str | Sequence[Mapping[str, Any]]

# The flags of `idpr serve` that bear on an answer. The others are for a service: its port, its
# metrics and what it stores.
FLAGS = {
    each.name: each.type
    for each in fields(Settings)
    if each.name.startswith(("fast_", "slow_", "budget_", "task", "allow_fallback"))
}
NOT_OPEN = "The router is not open: use it inside its `with` block."


class AsyncRouter:
    """Answers as `idpr serve` does, inside an `async with` block.

    `settings` are its flags for workers, budgets and prices: `slow_url` stands for --slow-url.
    """

    def __init__(
        self,
        profile: Folder = DEFAULT_PROFILE,
        *,
        controller: Folder | None = None,
        **settings: Any,
    ) -> None:
        settings = {name: _checked_setting(name, value) for name, value in settings.items()}
        folder = None if controller is None else Path(controller)
        self._settings = Settings(profile=str(profile), controller=folder, audit=0, **settings)
        self._service: Service | None = None
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        with explaining_missing_torch():
            service = Service.of(self._settings)
            await self._stack.enter_async_context(service.answering())
        self._service = service
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._service = None
        await self._stack.aclose()

    async def answer(
        self, question: Question, *, route: Route | None = None, **request: Any
    ) -> AnswerReply:
        """Answer a question or a list of messages; `request` has a chat request's other fields."""
        if self._service is None:
            raise BadInput(NOT_OPEN)
        if isinstance(question, str):
            question = [{"role": "user", "content": question}]
        options = {"route": route, **request.get("idpr", {})}
        call = chat_call({**request, "messages": question, "idpr": options}, new_request_id()).call
        if call.stream or call.choices > 1:
            raise BadInput("A router gives one whole reply: leave out `stream` and `n`.")
        result = await result_of(self._service.gateway.answer(call))
        return replace(reply_of(result), text=result.choices[0].content)


class Router:
    """An `AsyncRouter` in a thread of its own, for a `with` block; threads may share it."""

    def __init__(
        self,
        profile: Folder = DEFAULT_PROFILE,
        *,
        controller: Folder | None = None,
        **settings: Any,
    ) -> None:
        self._router = AsyncRouter(profile, controller=controller, **settings)
        self._portal: BlockingPortal | None = None
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            stack.enter_context(portal.wrap_async_context_manager(self._router))
            self._portal, self._stack = portal, stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._portal = None
        self._stack.close()

    def answer(
        self, question: Question, *, route: Route | None = None, **request: Any
    ) -> AnswerReply:
        """Answer a question or a list of messages; `request` has a chat request's other fields."""
        if self._portal is None:
            raise BadInput(NOT_OPEN)
        future = self._portal.start_task_soon(
            partial(self._router.answer, question, route=route, **request)
        )
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C, which would leave the worker generating


def fit(
    pool: Folder,
    out: Folder,
    *,
    task: str | None = None,
    give_up: bool = False,
    uncertified: bool = False,
    seed: int = 0,
    **objective: float,
) -> Controller:
    """Fit a controller on a pool and write it to `out`, as `idpr fit` does.

    The objective is one of `max_loss`, `max_slow_rate`, `target_slow_rate` and `max_slow_tokens`;
    by default it is that of the pool's profile.
    """
    from idpr.training.learning import FitOptions
    from idpr.training.pool_folders import fit_folder  # which imports scikit-learn

    try:
        asked = Objective.model_validate(objective) if objective else None
    except ValidationError as error:
        raise BadInput(f"{explain(error.errors())}.") from None
    check_writable(Path(out))
    controller, results = fit_folder(
        Path(pool), task, asked, FitOptions(seed=seed), uncertified=uncertified, gives_up=give_up
    )
    save_controller(Path(out), controller, results)
    return controller


def _checked_setting(name: str, value: object) -> Any:
    """Hold a setting to the type and the limits of its flag."""
    if name not in FLAGS:
        raise BadInput(f"A router has no setting {name}. Its settings are {', '.join(FLAGS)}.")
    kind, flag = get_args(FLAGS[name])
    limited: Any = Annotated[kind, Field(ge=flag.min, le=flag.max)]
    try:
        return TypeAdapter(limited).validate_python(value)
    except ValidationError as error:
        raise BadInput(f"{name}: {explain(error.errors())}.") from None
