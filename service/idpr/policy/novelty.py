"""Tell whether a question is like those that a controller was fitted on."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from idpr.policy.question import Question
from idpr.policy.traits import PLAIN_SUM, traits

VOCABULARY = 1 << 16


def hashed(terms: Iterable[str], size: int) -> list[int]:
    """Give each term a place in a table, so that no word has to be stored."""
    return [zlib.crc32(term.encode(errors="replace")) % size for term in terms]


def strangeness(stories: NDArray[np.uint8]) -> float:
    """Score words from 0 to 1 by how few stories had each; a few odd words do not make it high."""
    return float(np.sum(1 / (1.0 + stories)) / (len(stories) + 4))


@dataclass(frozen=True, slots=True)
class Novelty:
    usual: frozenset[str]  # the traits that the pool has
    stories: NDArray[np.uint8]  # by hashed word: how many groups of twins had it, up to 255
    strangest: float
    longest: int  # characters

    def is_familiar(self, question: Question) -> bool:
        if len(question.text) > self.longest:
            return False
        found = traits(question)
        if not found <= self.usual:
            return False
        counts = self.stories[hashed(question.words, VOCABULARY)]
        return PLAIN_SUM in found or strangeness(counts) <= self.strangest
