"""Evidence on how well each tool fits a request."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from idpr.conversation import Json
from idpr.tasks.words import content_words, name_words

DESCRIPTION_CHARS = 600


class Topic(NamedTuple):
    name: frozenset[str]
    words: frozenset[str]  # of the name and the description


def topic_of(name: str, function: Json) -> Topic:
    return _topic(
        name[:DESCRIPTION_CHARS], str(function.get("description", ""))[:DESCRIPTION_CHARS]
    )


def relevance(
    request: set[str], functions: Mapping[str, Json], called: Collection[str]
) -> dict[str, float]:
    """Compare the request's words with the tools that were called, and with the others."""
    topics = {name: topic_of(name, function) for name, function in functions.items()}
    shared = {name: topic.words & request for name, topic in topics.items()}
    tools_with = Counter(chain.from_iterable(shared.values()))

    def fit_of(name: str) -> float:
        """A word that many tools have says little about which one is meant."""
        return math.fsum(1 / tools_with[word] for word in shared[name])

    def named(name: str) -> float:
        return len(topics[name].name & request) / max(len(topics[name].name), 1)

    own = [name for name in topics if name in called]
    others = [name for name in topics if shared[name] and name not in called]
    best_other = max(map(fit_of, others), default=0.0)
    if not own:
        return {
            "unused_tool_fit": best_other,
            "unused_tool_named": max(map(named, others), default=0.0),
            "unused_tools_cover": len(tools_with) / max(len(request), 1),
        }
    fit = min(map(fit_of, own))
    return {
        "tool_fit": fit,
        "tool_named": min(map(named, own)),
        "tool_words_shared": min(len(shared[name]) for name in own),
        "no_word_shared": not all(shared[name] for name in own),
        "other_tool_fit": best_other,
        "other_tool_fits_better": best_other > fit,
    }


@lru_cache(maxsize=1024)  # an app sends the same tools with every request
def _topic(name: str, description: str) -> Topic:
    own = frozenset(name_words(name))
    return Topic(own, own | content_words(description.lower()))
