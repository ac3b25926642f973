"""Turn the reply that was chosen into what the caller reads."""

from collections.abc import AsyncGenerator, Iterator
from dataclasses import replace

import msgspec
from msgspec import structs

from idpr.answers.thoughts import asked_for, split_thought
from idpr.conversation import ToolCall
from idpr.events import Answered, Content, Event, TokenLogprobs
from idpr.narration import Narrator, ReadingEnd, Wanted
from idpr.policy.steps import Finish, History, Release, Stop, Verdict
from idpr.records import FurtherFields, Reply
from idpr.stages.context import RequestContext
from idpr.stages.stage import Stage
from idpr.stages.stage_list import StageList
from idpr.stages.trace import open_trace
from idpr.workers import Delta

_ANY_JSON = msgspec.json.Decoder(msgspec.Raw)


def release(
    stages: StageList, history: History, action: Release, fallback: bool = False
) -> tuple[Content, Answered]:
    """The events that serve the latest draft."""
    draft, stage = history.drafts[-1], stages.drafts[len(history.drafts) - 1]
    answered = _as_it_is(stage, draft, history, action.verdict, action.answer)
    content = Content(answered.text, token_share(draft, answered.text), whole=True)
    return content, structs.replace(answered, fallback=True) if fallback else answered


def conclude(
    stages: StageList,
    history: History,
    why: Verdict,
    choice: Finish,
    stop: Stop | None,
    narrator: Narrator,
) -> Answered:
    """The last event of a deliberation, in the words of the reply that the policy chose."""
    slow, reply, stage = history.slow, choice.reply, stages.slow
    assert slow is not None
    whole, kept = _is_whole(reply), asked_for(history.conversation)
    forced = reply.text if choice.source in ("probe", "repair") else ""
    reasoning, text = split_thought(slow.text + forced, whole, kept)
    if choice.source == "draft":
        stage = stages.drafts[history.drafts.index(reply)]
        text = split_thought(reply.text, whole, kept).content
    # A draft, or a forced call or JSON value, is a whole reply however the trace ended.
    stands_alone = choice.source == "draft" or history.task.answer_is_reply
    return Answered(
        answer=choice.answer,
        text=text,
        route="slow",
        stage=stage.name,
        source=choice.source,
        verdict=why,
        history=history,
        complete=whole if stands_alone else slow.finish_reason in ("stop", "stopped"),
        reasoning=reasoning,
        reasoning_tokens=min(narrator.thought_tokens, slow.tokens),
        tool_calls=_whole_calls(reply),
        stop=stop.reason if stop else None,
        stop_chance=stop.chance if stop else None,
    )


async def unweighed(
    stage: Stage, history: History, why: Verdict, context: RequestContext, wanted: Wanted
) -> AsyncGenerator[Event, None]:
    """Give a stage's reply as it is made, since no policy has a say in it.

    The stage is the slow one if the history is escalated. The caller's limits end the generation
    here, as a worker would apply them to a thought too; only a request as written has taken its
    `max_tokens` along.
    """
    narrator = Narrator(history.conversation, hold=not wanted.stream)
    end, further = ReadingEnd(narrator, wanted, stage, history.conversation), None
    async with open_trace(stage, history.conversation, context) as trace:
        while isinstance(step := await trace.generation.next(), Delta):
            further = step.further
            if step.logprobs:
                yield TokenLogprobs(step.logprobs)
            for piece in narrator.feed(step.text, step.tokens):
                yield piece
            limit = end.reached()
            if limit == "stop" or (limit and end.is_final and not context.as_written):
                step = await trace.cut(step.tokens, limit)
                break
    for event in ending(stage, step, history, why, narrator, context.task is not None, further):
        yield event


def ending(
    stage: Stage,
    reply: Reply,
    history: History,
    why: Verdict,
    narrator: Narrator,
    has_task: bool = True,
    further: FurtherFields | None = None,
) -> Iterator[Event]:
    """End a narrated reply that is served as it stands."""
    if history.escalated:
        history = replace(history, slow=reply)
    else:
        history = replace(history, drafts=(reply,))
    answer = history.task.read(reply, history.conversation).value if has_task else None
    answered = _as_it_is(stage, reply, history, why, answer)
    yield from narrator.flush(answered.complete)
    yield from narrator.finish(answered.text, token_share(reply, answered.text))
    thought_tokens = narrator.thought_tokens or answered.reasoning_tokens
    yield structs.replace(answered, reasoning_tokens=thought_tokens, further=further)


def _as_it_is(
    stage: Stage, reply: Reply, history: History, verdict: Verdict, answer: str | None
) -> Answered:
    complete = _is_whole(reply)
    reasoning, text = split_thought(reply.text, complete, asked_for(history.conversation))
    return Answered(
        answer=answer,
        text=text,
        route="slow" if history.escalated else "fast",
        stage=stage.name,
        source="slow" if history.escalated else "draft",
        verdict=verdict,
        history=history,
        complete=complete,
        reasoning=reasoning,
        reasoning_tokens=token_share(reply, reasoning),
        tool_calls=_whole_calls(reply),
    )


def _whole_calls(reply: Reply) -> tuple[ToolCall, ...]:
    """A reply that was cut off may hold half a call, or half of the calls."""
    return reply.tool_calls if _is_whole(reply) else ()


def _is_whole(reply: Reply) -> bool:
    """Some engines give the finish reason of a tool call even where a token cap cut it off."""
    if reply.finish_reason != "stop":
        return False
    try:
        for call in reply.tool_calls:
            _ANY_JSON.decode(call.function.arguments)
    except (msgspec.DecodeError, RecursionError) as error:
        return "truncated" not in str(error)  # a model's own mistake is the caller's to answer
    return True


def token_share(reply: Reply, part: str) -> int:
    """Estimate the tokens of a part of a reply by its characters."""
    calls = sum(len(each.function.name + each.function.arguments) for each in reply.tool_calls)
    return round(reply.tokens * len(part) / max(len(reply.text) + calls, 1))
