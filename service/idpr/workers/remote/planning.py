"""Choose the route for a request: a raw prompt where that is needed or free, else chat."""

from msgspec import Struct

from idpr.conversation import Json
from idpr.errors import BadInput
from idpr.records import END_OF_THOUGHT, START_OF_THOUGHT
from idpr.workers.prompt_ending import PromptEnding
from idpr.workers.protocol import Request
from idpr.workers.remote import bodies
from idpr.workers.remote.discovery import ServedModel
from idpr.workers.remote.rendering import PromptRenderer

CHAT, RAW = "chat/completions", "completions"


class ServerCall(Struct, frozen=True):
    """One call to a server."""

    served: ServedModel
    route: str
    body: Json
    chat: Json  # what the template reads
    ending: PromptEnding
    prefill: str = ""  # as the chat route is given it

    @property
    def parsed(self) -> bool:
        """Whether the server's reasoning parser, if it has one, sees the reply."""
        return self.route == CHAT and not self.body.keys() & self.served.dialect.unparsed.keys()


async def plan(
    request: Request, served: ServedModel, renderer: PromptRenderer, stream: bool
) -> ServerCall:
    dialect = served.dialect
    if request.prefill and not dialect.continues:
        raise BadInput(
            "The worker's engine cannot continue a reply. If the server is vLLM, llama.cpp or "
            "SGLang behind a proxy, name that as the worker's `engine` in the profile."
        )
    chat = bodies.templated(request, dialect)
    prompt = await _raw_prompt(request, served, renderer, chat)
    ending = PromptEnding.of(prompt) if prompt else await renderer.ending(served, chat)
    prefill = ending.continuation(request.prefill, request.starts_in_thought)
    if prompt:
        body = bodies.raw_body(request, served, prompt + prefill)
        if stream or dialect.aborts_streams_only:
            body = bodies.streamed(body, dialect)
        return ServerCall(served, RAW, body, chat, ending)

    if prefill and dialect.rewrites_prefill:
        prefill = ending.whole_turn(prefill)
    body = bodies.chat_body(request, served, chat, prefill)
    if request.tools and "logprobs" in body and not dialect.streams_logprobs_with_tools:
        return ServerCall(served, CHAT, body, chat, ending, prefill)
    if "audio" in request.fields:  # OpenAI streams it in one format only
        return ServerCall(served, CHAT, body, chat, ending, prefill)
    # Only in a stream does a parser see that the prefill closed the thought, and look for calls.
    after_thought = bool(request.tools) and END_OF_THOUGHT in prefill
    if stream or after_thought or dialect.aborts_streams_only:
        body = bodies.streamed(body, dialect)
    return ServerCall(served, CHAT, body, chat, ending, prefill)


async def _raw_prompt(
    request: Request, served: ServedModel, renderer: PromptRenderer, chat: Json
) -> str | None:
    """A history is rendered apart only to continue its trace, whose prompt is mostly known."""
    if served.dialect.raw_prompts is None or not renderer.usable or _needs_chat(request):
        return None
    callers = request.messages[request.opening :]
    one_question = len(callers) == 1 and callers[0].role == "user"
    plain = request.decoding and not request.fields and request.response_format is None
    if one_question and (plain or request.prefill):
        return await renderer.render_question(served, chat)
    if START_OF_THOUGHT in request.prefill or END_OF_THOUGHT in request.prefill:
        return await renderer.render(served, chat)
    return None


def _needs_chat(request: Request) -> bool:
    """Only the chat route parses tool calls, reads media, and has OpenAI's log-probabilities."""
    media = any(not isinstance(message.content, str) for message in request.messages)
    return bool(media or request.tools or request.fields.get("logprobs"))
