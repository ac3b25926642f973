"""Tokens as arrays whose last axis counts the generated, the computed and the cached ones."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from idpr.pools.headers import Header
from idpr.records import Price, Reply

TokenCounts = NDArray[Any]

GENERATED, PROMPT, CACHED = range(3)
# Without prices, cost is in generated tokens. Hosted models charge about a fifth of that for
# reading a token, which is what keeps a stop rule from probing a server with no prefix cache.
UNPRICED = Price(prompt=0.2, cached=0.0, output=1.0)


def token_counts(replies: Iterable[Reply]) -> TokenCounts:
    counts = np.zeros(3)
    for reply in replies:
        counts += reply.tokens, reply.prompt_tokens - reply.cached_tokens, reply.cached_tokens
    return counts


def price_table(prices: Iterable[Price]) -> NDArray[np.float64]:
    """Give the price of each kind of token, with a row for each stage."""
    return np.array([(price.output, price.prompt, price.cached) for price in prices])


def is_priced(header: Header) -> bool:
    """Without the slow stage's price, the others say nothing of a saving."""
    return header.prices.get(header.stages[-1], Price()) != Price()


def relative_sizes(header: Header) -> NDArray[np.float64]:
    """Give each stage's model as a multiple of the slow one; all are 1 unless all are known."""
    if not header.parameters.keys() >= set(header.stages):
        return np.ones(len(header.stages))
    sizes = [header.parameters[stage] for stage in header.stages]
    return np.array([size / sizes[-1] for size in sizes])


def prices_of(header: Header) -> NDArray[np.float64]:
    """Give what objectives minimise: the workers' prices if any are set, and else tokens.

    The work of a token grows with the size of its model, so tokens are weighed by that.
    """
    if not is_priced(header):
        return price_table([UNPRICED]) * relative_sizes(header)[:, None]
    return price_table(header.prices.get(stage, Price()) for stage in header.stages)
