"""Cut the cost of LLM reasoning without giving up accuracy."""
