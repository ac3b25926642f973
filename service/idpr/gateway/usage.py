"""A bill, summed up for a reply and priced."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from idpr.pools.judge import NAME as JUDGE
from idpr.profiles import Profile
from idpr.records import Price
from idpr.stages.context import Spend


@dataclass(slots=True)
class Usage:
    """`completion_tokens` includes those of probes and repair; `prompt_tokens` the cached ones."""

    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    probe_tokens: int = 0
    repair_tokens: int = 0
    write_up_tokens: int = 0
    cost: float = 0.0


class Prices:
    """What each stage's worker charges."""

    def __init__(self, profile: Profile) -> None:
        self._by_stage = profile.prices
        if profile.judge:
            self._by_stage.setdefault(
                JUDGE, Price(**profile.workers[profile.judge].price.model_dump())
            )

    def cost(self, spend: Spend) -> float:
        price = self._by_stage.get(spend.stage)
        return price.cost(spend.tokens, spend.prompt_tokens, spend.cached_tokens) if price else 0.0

    def usage(self, bill: Iterable[Spend]) -> Mapping[str, Usage]:
        """Usage by stage and in total, without abandoned work, which only the metrics count."""
        total = Usage()
        stages: dict[str, Usage] = {}
        for spend in bill:
            if spend.purpose == "abandoned":
                continue
            cost = self.cost(spend)
            for usage in (stages.setdefault(spend.stage, Usage()), total):
                usage.prompt_tokens += spend.prompt_tokens
                usage.cached_tokens += spend.cached_tokens
                usage.completion_tokens += spend.tokens
                usage.total_tokens += spend.prompt_tokens + spend.tokens
                if spend.purpose == "probe":
                    usage.probe_tokens += spend.tokens
                elif spend.purpose == "repair":
                    usage.repair_tokens += spend.tokens
                elif spend.purpose == "write_up":
                    usage.write_up_tokens += spend.tokens
                usage.cost += cost
        return {**stages, "total": total}
