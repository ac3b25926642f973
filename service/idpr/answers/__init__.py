"""Read a final answer from text, and compare two answers."""

from idpr.answers.equivalence import same_answer
from idpr.answers.gold import read_gold
from idpr.answers.keys import answer_key
from idpr.answers.numerals import as_number
from idpr.answers.reading import Reading, read_answer, repetition
from idpr.answers.statements import Form

__all__ = [
    "Form",
    "Reading",
    "answer_key",
    "as_number",
    "read_answer",
    "read_gold",
    "repetition",
    "same_answer",
]
