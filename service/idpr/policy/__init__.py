"""Evidence, scorer, gate, stop rule and final choice: no I/O and no clock."""

from idpr.policy.rules import ALWAYS_SLOW, Gate, Policy

__all__ = ["ALWAYS_SLOW", "Gate", "Policy"]
