"""Teach a draft model the slow stage's right answers, with a LoRA adapter."""
