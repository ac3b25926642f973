"""Turn a conversation into one stage's request to its worker."""

from dataclasses import replace

from idpr.answers.thoughts import ThoughtFormat
from idpr.conversation import Conversation, Json
from idpr.profiles import Cue, Decoding, StageSpec
from idpr.stages.context import RequestContext
from idpr.stages.prompts import closing, cue_after, opening, prompted
from idpr.tasks import Task, task_of
from idpr.workers.protocol import Priority, Request

# A caller's own values of these hold wherever the stage has no decoding.
SAMPLING = frozenset(
    (
        *("temperature", "top_p", "top_k", "min_p", "seed"),
        *("presence_penalty", "frequency_penalty", "repetition_penalty"),
    )
)
FORCED_REPLY_TOKENS = 512  # for a whole call or JSON value after a thought that was closed for it


class RequestWriter:
    """A stage's prompt and cues are for `task`; other conversations go without them."""

    def __init__(self, spec: StageSpec, task: Task) -> None:
        self._spec = spec
        self._opening = opening(spec.prompt)
        self.task = task

    def uses_prompt(self, conversation: Conversation, context: RequestContext) -> bool:
        if context.as_written:
            return False
        task = context.task or task_of(conversation, self.task)
        return task is not None and task.name == self.task.name

    def request(
        self, conversation: Conversation, context: RequestContext, priority: Priority
    ) -> Request:
        """Only a draft, or an answer forced like one, is weighed by its log-probabilities."""
        spec, messages, shared, prefill = self._spec, conversation.messages, 0, ""
        decoding, fields = spec.decoding, spec.fields
        if decoding is None:
            sampling = {name: value for name, value in context.fields.items() if name in SAMPLING}
            fields = sampling | fields
        if self.uses_prompt(conversation, context):
            messages, shared = prompted(spec.prompt, self._opening, conversation)
            prefill = spec.prompt.prefill
        elif decoding and decoding.stop:  # they end the reply that the prompt asks for
            decoding = decoding.model_copy(update={"stop": ()})
        request = Request(
            messages=messages,
            decoding=decoding,
            prefill=prefill,
            logprobs=priority == Priority.DRAFT,
            opening=shared,
            priority=Priority.BACKGROUND if context.background else priority,
            tools=conversation.tools,
            tool_choice=conversation.tool_choice,
            response_format=conversation.response_format,
            template=spec.template,
            fields=fields,
            starts_in_thought=spec.starts_in_thought,
        )
        return _as_written(request, context.fields) if context.as_written else request

    def forcing(
        self,
        conversation: Conversation,
        form: ThoughtFormat | None,
        cue: Cue,
        context: RequestContext,
    ) -> tuple[str, Decoding] | None:
        """Give the text that makes the model answer, if any can, and its decoding.

        `form` is that of the thought that the trace has left open.
        """
        if self.uses_prompt(conversation, context):
            text = cue_after(form, cue.text)
            return (
                (text, Decoding(max_tokens=cue.max_tokens, stop=cue.stop)) if text.strip() else None
            )
        if form is None:
            return None
        return closing(form), Decoding(max_tokens=max(cue.max_tokens, FORCED_REPLY_TOKENS))


def _as_written(request: Request, given: Json) -> Request:
    """Put the caller's fields in place of the stage's decoding, and over its mode."""
    fields = request.fields | given
    template = request.template | (fields.get("chat_template_kwargs") or {})
    thinks = template.get("enable_thinking", True) and fields.get("reasoning_effort") != "none"
    opened = request.starts_in_thought and thinks
    return replace(request, decoding=None, fields=fields, starts_in_thought=opened, as_written=True)
