"""The scale on which evidence gives a probability that is near 1."""

import math


def nines(logprob: float) -> float:
    """Count the nines of a probability: 0.99 has two, and the last ones tell the most."""
    return -math.log10(max(-math.expm1(min(logprob, 0)), 1e-6))
