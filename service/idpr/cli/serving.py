"""`idpr serve` and `idpr ask`."""

import inspect
import logging
import os
import sys
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Context, Option

from idpr.cli.flags import with_profile_flags
from idpr.cli.loop import run
from idpr.errors import WorkerError
from idpr.settings import ControllerFlag, ProfileSettings, Settings

if TYPE_CHECKING:
    from idpr.gateway.call import Call
    from idpr.gateway.service import Service
    from idpr.gateway.steps import Result


def serve(context: Context, **flags: Any) -> None:
    """Run the service. Every flag is also a variable: --fast-url is IDPR_FAST_URL."""
    from idpr.api import server
    from idpr.gateway.service import Service
    from idpr.logs import log_to_stderr

    if "IDPR_MAX_LOSS" in os.environ and not (flags["learn"] or flags["record"]):
        flags["max_loss"] = None  # it is meant for `idpr fit`, which shares the environment
    log_to_stderr(structured=not sys.stderr.isatty())
    settings = Settings(**flags)
    # Someone who names only a classifier has not asked for the default profile's download.
    source = context.get_parameter_source("profile")
    names_profile = source is not None and source.name != "DEFAULT"
    defer = bool(settings.classifier) and not (names_profile or settings.controller)
    run(server.serve(Service.of(settings, defer)))


serve.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [
        inspect.signature(serve).parameters["context"],
        *inspect.signature(Settings).parameters.values(),
    ]
)
serve.__annotations__ |= ProfileSettings.__annotations__ | Settings.__annotations__


@with_profile_flags
def ask(
    question: Annotated[str, Argument(help="The question.")],
    profile_settings: ProfileSettings,
    controller: ControllerFlag = None,
    route: Annotated[Literal["fast", "slow"] | None, Option(help="Force a route.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the reply of /answer.")] = False,
) -> None:
    """Answer one question, without a server."""
    import msgspec

    from idpr.api.replies import reply_of
    from idpr.conversation import Conversation
    from idpr.gateway.call import Call
    from idpr.gateway.passthrough import check_question
    from idpr.gateway.service import Service
    from idpr.logs import log_to_stderr

    log_to_stderr(structured=False, level=logging.ERROR)
    settings = Settings(**vars(profile_settings), controller=controller, audit=0)
    check_question(question)
    call = Call("ask", Conversation.of(question), route)
    reply = reply_of(run(_answer(Service.of(settings), call)))
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(reply).decode()))
        return
    print("".join(c for c in reply.text if c.isprintable() or c in "\n\t"))
    tokens = reply.usage["total"].completion_tokens
    summary = f"{reply.route} ({reply.reason}), {tokens} tokens, {reply.latency:.1f} s"
    print(summary, file=sys.stderr)


async def _answer(service: "Service", call: "Call") -> "Result":
    from idpr.gateway.steps import result_of

    async with service.answering():
        if not service.health.reachable:
            raise WorkerError(next(iter(service.health.outages.values())))
        for outage in service.health.outages.values():
            print(outage, file=sys.stderr)
        if not (service.controllers.status.controller or call.route):
            print(service.controllers.status.detail, file=sys.stderr)
        return await result_of(service.gateway.answer(call))
