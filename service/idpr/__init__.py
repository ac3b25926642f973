"""Cut the cost of LLM reasoning without giving up accuracy."""

from idpr.answers import read_answer, same_answer

__all__ = ["read_answer", "same_answer"]
