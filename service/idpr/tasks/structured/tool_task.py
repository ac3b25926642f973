"""Requests with tools, whose answer is the set of calls."""

import re
from collections.abc import Mapping, Sequence

from idpr.answers import Reading
from idpr.answers.thoughts import without_thought
from idpr.conversation import Conversation, Json
from idpr.records import Reply
from idpr.tasks.protocol import REFUTED, Task
from idpr.tasks.structured.calls import (
    ParsedCall,
    call_of,
    calls_in,
    canonical_calls,
    functions_of,
    written_calls,
)
from idpr.tasks.structured.conversation_index import ConversationIndex
from idpr.tasks.structured.grounding import MOST_VALUES, grounding, unused
from idpr.tasks.structured.oddities import ODDITIES
from idpr.tasks.structured.relevance import relevance, topic_of
from idpr.tasks.structured.schemas import Inspection, inspect
from idpr.tasks.structured.values import canonical, parse
from idpr.tasks.wording import manner
from idpr.tasks.words import Hashes, hashed, hashed_words, name_words

_FURTHER_PART = re.compile(
    r"\b(?:also|then|additionally|as well|after that|finally|both|respectively|each of|or)\b", re.I
)
# Each is too rare for a small pool to learn its weight, so they are also counted together.
FLAWS = (
    *ODDITIES, "breaks_schema", "repeated_call", "no_arguments", "empty_values", "no_word_shared",
    "other_tool_fits_better", "other_member_said", "left_out_but_member_said", "values_partly_held",
    "required_text_from_nowhere", "required_date_from_nowhere", "optional_text_from_nowhere",
)  # fmt: skip


class ToolCallTask(Task):
    """The answer is the calls as canonical JSON; a reply that calls nothing has none."""

    name = "tool_call"
    allows_prose = True
    answer_is_reply = True

    def find_answer(self, text: str, conversation: Conversation) -> str | None:
        calls = written_calls(text)
        return canonical_calls(calls, conversation) if calls else None

    def read(self, reply: Reply, conversation: Conversation) -> Reading:
        complete = reply.finish_reason == "stop"
        calls = calls_in(reply) if complete else []
        value = canonical_calls(calls, conversation) if calls else None
        return Reading.of(value, reply.text, complete)

    def read_gold(self, gold: str, conversation: Conversation) -> str | None:
        """Read a call, a list of calls, or an assistant's message that holds some."""
        try:
            value = parse(gold)
            if isinstance(value, dict):
                value = value.get("tool_calls", [value])
            if not isinstance(value, list) or not value:  # only a grade can say that prose is right
                return None
            return canonical_calls([call_of(each) for each in value], conversation)
        except ValueError:
            return self.find_answer(gold, conversation)

    def covers(self, conversation: Conversation) -> bool:
        return bool(conversation.tools) and conversation.tool_choice != "none"

    def evidence(
        self, conversation: Conversation, reply: Reply, answer: str | None
    ) -> dict[str, float]:
        functions, calls, said = (
            functions_of(conversation),
            calls_in(reply),
            ConversationIndex.of(conversation),
        )
        names = {call.name for call in calls}
        evidence = {
            "tools": len(functions),
            **relevance(said.request_words, functions, names),
            REFUTED: _disobeys(conversation, names),
        }
        if not calls:
            text = without_thought(reply.text)
            return evidence | {
                "prose": 1.0,
                "call_in_prose": any(
                    f"{name}(" in text or f'"{name}"' in text for name in functions
                ),
                "facts_without_call": said.facts,
                **manner(text),
            }
        found = _inspected(calls, functions)
        known = {word for name in names for word in topic_of(name, functions.get(name, {})).words}
        known.update(*(name_words(field.name) for field in found.given[:MOST_VALUES]))
        unknown_tool = not names <= functions.keys()
        broken = any(isinstance(call.arguments, str) for call in calls)
        evidence |= {
            "calls": len(calls),
            "several_tools": len(names) > 1,
            "repeated_call": len(calls) > 1 and len(set(map(canonical, calls))) < len(calls),
            "parts_beyond_calls": max(len(_FURTHER_PART.findall(said.request)) + 1 - len(calls), 0),
            "no_arguments": not found.given,
            "broken_call": broken,
            "unknown_tool": unknown_tool,
            "breaks_schema": bool(found.faults),
            **found.faults,
            **grounding(said, found),
            **unused(said, found, known),
            REFUTED: evidence[REFUTED] or unknown_tool or broken or found.invalid,
        }
        return evidence | {"flaws": sum(bool(evidence.get(name)) for name in FLAWS)}

    def terms(
        self, conversation: Conversation, reply: Reply, evidence: Mapping[str, float]
    ) -> list[Hashes]:
        calls = calls_in(reply)
        asked = hashed_words(conversation.question)
        if not calls:
            return [asked + 1]
        used = {name for name, _ in calls}
        for name, arguments in calls:
            if isinstance(arguments, dict):
                used.update(f"{name} {each}" for each in arguments)
        return [asked, hashed([ascii(each) for each in sorted(used)])]

    def twin_keys(self, conversation: Conversation) -> list[str]:
        first_tool = [f"tool {name}" for name in functions_of(conversation)][:1]
        return [*first_tool, *super().twin_keys(conversation)]


def _inspected(calls: Sequence[ParsedCall], functions: Mapping[str, Json]) -> Inspection:
    found = Inspection()
    for name, arguments in calls[:MOST_VALUES]:
        found.add(inspect(arguments, functions.get(name, {}).get("parameters")))
    return found


def _disobeys(conversation: Conversation, called: set[str]) -> bool:
    """Say whether a reply goes against the request's tool_choice."""
    choice = conversation.tool_choice
    if isinstance(choice, dict) and isinstance(function := choice.get("function"), dict):
        return called != {str(function.get("name"))}
    return choice == "required" and not called
