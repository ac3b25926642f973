"""Find the twins among plain texts, such as those that a classifier is fitted on."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

SENTENCE_END = re.compile(r"(?<=[.?!])\s+|(?<=[。？！])")
TERM = re.compile(r"\d[\d,.]*|[^\W\d]+|[-+*/=^×÷]")
STORY_TERMS = 7  # a shorter opening is shared by chance
# What this much of a collection shares is its template or preamble, and marks no twins.
TEMPLATE_SHARE, TEMPLATE_TEXTS = 0.15, 8


def twin_groups(texts: Sequence[str]) -> NDArray[np.int64]:
    """Number the texts so that twins, and twins of twins, have the same number.

    Twins are the same text with other numbers or names, or the same story with another question.
    """
    parents = list(range(len(texts)))

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    keys = {text: wordings(text) for text in texts}
    uses = Counter(key for own in keys.values() for key in own)
    most = max(TEMPLATE_SHARE * len(keys), TEMPLATE_TEXTS)
    owners: dict[tuple[str, str], int] = {}
    for row, text in enumerate(texts):
        shared = [("wording", key) for key in keys[text] if uses[key] <= most]
        for key in (("text", text), *shared):
            parents[root(row)] = root(owners.setdefault(key, row))
    return np.unique([root(row) for row in range(len(texts))], return_inverse=True)[1]


def wordings(text: str) -> list[str]:
    """Give a text's wording, story and opening, without their numbers and names."""
    sentences = [terms for terms in map(masked, SENTENCE_END.split(text)) if terms]
    whole = [term for sentence in sentences for term in sentence]
    story = [term for sentence in sentences[:-1] for term in sentence]
    openings = [terms for terms in (story, *sentences[:1]) if len(terms) >= STORY_TERMS]
    # In a short text the capitalised words are too much of it to be left out.
    wording = whole if len(whole) >= STORY_TERMS else masked(text.lower())
    return sorted({" ".join(terms) for terms in (wording, *openings) if terms})


def masked(sentence: str) -> list[str]:
    """Write "#" for each number and "@" for each name."""
    terms = []
    for term in TERM.findall(sentence):
        if term[0].isdigit():
            term = "#"
        elif term[0].isupper() and term[1:].islower():
            term = "@"
        terms.append(term)
    return terms
