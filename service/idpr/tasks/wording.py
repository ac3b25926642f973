"""Evidence in how a reply is worded, and in what it shares with its conversation."""

import re

from idpr.conversation import Conversation
from idpr.tasks.words import content_words

ENDS_CHARS = 1500  # a reply's manner shows at its start and its end

_HEDGE = re.compile(
    r"\b(?:maybe|perhaps|probably|possibly|might|seems?|unclear|unsure|uncertain|not (?:sure|clear)"
    r"|i (?:think|believe|guess)|closest|best guess|assuming|depends|however|wait|hard to say)\b"
)
_REFUSAL = re.compile(
    r"\b(?:sorry|apologi[sz]e|unfortunately|as an ai|unable to|not able to|not possible"
    r"|i (?:can.?t|cannot|can not|won.t|don.t (?:have|know)|do not (?:have|know)))\b"
)


def manner(text: str) -> dict[str, float]:
    """Say whether a reply hedges, refuses or asks back."""
    if len(text) > 2 * ENDS_CHARS:
        text = f"{text[:ENDS_CHARS]}\n{text[-ENDS_CHARS:]}"
    lower = text.lower()
    return {
        "hedges": len(_HEDGE.findall(lower)),
        "refuses": bool(_REFUSAL.search(lower)),
        "asks_back": "?" in lower[-200:],
    }


def said_in(conversation: Conversation) -> str:
    """Give all that the messages say, in lower case, with the arguments of earlier calls."""
    texts = []
    for message in conversation.messages:
        texts.append(message.text)
        for call in message.tool_calls:
            texts.append(call.function.arguments)
    return "\n".join(map(str.lower, texts))  # apart, as ASCII is lowered many times faster


def support(text: str, conversation: Conversation) -> float:
    """Give the share of a text's words that the conversation holds."""
    words = content_words(text.lower())
    return len(words & content_words(said_in(conversation))) / max(len(words), 1)
