"""Tell whether a request is like those that a controller was fitted on."""
# ruff: noqa: SIM905 (a list of words reads best as words)

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from idpr.conversation import Conversation
from idpr.tasks import SOLVABLE, Task
from idpr.tasks.courtesies import without_courtesies
from idpr.tasks.words import Hashes, hashed, hashed_words, words_in

WordCounts = NDArray[np.uint8]  # by hashed word: how many groups of twins had it, up to 255

VOCABULARY = 1 << 16
RARITY = 1 / np.arange(1, 257)
PADDING = 4  # words added to each text, so that one odd word does not make a short one strange
ODD_SETTING = 0.1  # the share of a system prompt's words that may be new to any pool
GENERIC_SETTING = "generic_setting"  # the trait of a request with no system prompt of an app's own
# The words of a system prompt that asks for nothing but a good answer, at any level of school.
GENERIC_WORDS = frozenset(
    """
    a about accurate accurately ai all always am an and answer answering answers any are as ask
    asked asks assist assistant at be best bot brief briefly by can careful carefully chatbot
    cheerful child children class classroom clear clearly college concise concisely correct
    correctly date do each eighth elementary encouraging ensure every experienced expert fifth first
    following for fourth friendly from given good grade grader graders great harmless help helper
    helpful helping helps high homework honest i if in intelligent is it keep kid kids kind
    kindergarten knowledgeable language large learner learners learning level make math mathematics
    maths arithmetic me middle model my nd nice ninth of old olds on or our patient please polite
    positive precise primary problem problems professional pupil pupils question questions rd
    reliable replies reply respectful respond response responses s school second secondary seventh
    short simple sixth skilled smart solve solver solves solving st stay step student students
    supportive sure teach teacher teaches teaching tenth th that the their them they think third
    this to today tone tutor tutoring use user users very warm we well who will with word work
    working year years you young your re
    """.split()
)


@dataclass(frozen=True, slots=True)
class Outline:
    """What familiarity looks at in a request."""

    traits: frozenset[str]
    length: int  # in characters, without the system prompt
    words: Hashes  # of the question, without its courtesies
    setting: Hashes  # the words of the system prompt and of the tools' names that are not generic
    setting_size: int  # all of those words

    @classmethod
    def of(cls, task: Task, conversation: Conversation) -> "Outline":
        names = " ".join(str(tool.get("function", tool).get("name")) for tool in conversation.tools)
        setting, size = _setting(f"{conversation.instructions} {names}")
        said = [each for each in conversation.messages if each.role not in ("system", "developer")]
        shape = {
            GENERIC_SETTING: len(setting) / (size + PADDING) <= ODD_SETTING,
            "history": any(each.tool_calls for each in said[:-1])
            or any(without_courtesies(each.text) for each in said[:-1]),
            "tool_result": bool(said) and said[-1].role == "tool",
            "reply_begun": bool(said) and said[-1].role == "assistant",
            "forced_tool": conversation.tool_choice is not None,
            "response_format": conversation.response_format is not None,
        }
        return cls(
            traits=frozenset(task.traits(conversation) | {name for name in shape if shape[name]}),
            length=sum(len(each.text) for each in said),
            words=hashed_words(without_courtesies(conversation.question)) % VOCABULARY,
            setting=setting,
            setting_size=size,
        )


@dataclass(frozen=True, slots=True)
class Novelty:
    """What a pool's requests are like."""

    usual: frozenset[str]  # the traits that the pool has
    stories: WordCounts  # of its questions
    strangest: float
    longest: int  # characters
    settings: WordCounts  # of its system prompts and tools' names
    strangest_setting: float

    def is_familiar(self, task: Task, conversation: Conversation) -> bool:
        if len(conversation.question) > self.longest:  # before any work that grows with it
            return False
        return self.accepts(Outline.of(task, conversation))

    def accepts(self, outline: Outline) -> bool:
        if outline.length > self.longest or not outline.traits <= self.usual:
            return False
        if new_share(self.settings[outline.setting], outline.setting_size) > self.strangest_setting:
            return False
        return (
            SOLVABLE in outline.traits or strangeness(self.stories[outline.words]) <= self.strangest
        )


def strangeness(counts: WordCounts) -> float:
    """Score a question's words from 0 to 1 by how few of the pool's had each."""
    return float(RARITY.take(counts).sum()) / (len(counts) + PADDING)


def new_share(counts: WordCounts, words: int) -> float:
    """Give the share of a setting's words that none of the pool's had."""
    return int(np.count_nonzero(counts == 0)) / (words + PADDING)


@lru_cache(maxsize=64)  # an app sends the same one with every request
def _setting(text: str) -> tuple[Hashes, int]:
    words = set(words_in(text.lower()))
    return hashed(words - GENERIC_WORDS) % VOCABULARY, len(words)
