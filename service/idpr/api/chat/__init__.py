"""The OpenAI chat API."""
