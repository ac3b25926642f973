"""Hold the default price of a stage's tokens against the CPU time that they take.

    python -m scripts.benchmarks.tuning_cost POOL STAGE

POOL is one that `tuning` has left, such as WORK/sft-pool. Only that stage's model is loaded.
"""

import argparse
import asyncio
import time
from contextlib import aclosing
from pathlib import Path

from idpr.pools.store import Pool, read_pool
from idpr.records import Reply
from idpr.settings import ProfileSettings
from idpr.stages.context import RequestContext
from idpr.stages.stage_list import StageList
from idpr.tasks import MATH
from idpr.training.usage import prices_of, token_counts

PROBLEMS = 192


async def timed_replies(pool: Pool, name: str) -> tuple[list[Reply], float]:
    """Give a stage's replies to evenly spaced problems of the pool, and their CPU seconds."""
    problems = list(pool.problems.values())
    chosen = problems[:: len(problems) // PROBLEMS][:PROBLEMS]
    settings = ProfileSettings(profile="local", fast_model=pool.header.fingerprints[0].model)
    async with aclosing(StageList.connect(settings.stages(), {})) as stages:
        await stages.describe(name)
        stage = stages.slow if name == "slow" else stages.drafts[0]
        answer = stage.reason if name == "slow" else stage.draft
        await stage.warm_up()
        started = time.process_time()
        replies = await asyncio.gather(
            *(
                answer(each.conversation, RequestContext(each.id, background=True, task=MATH))
                for each in chosen
            )
        )
        return replies, time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path)
    parser.add_argument("stage", choices=["fast", "slow"])
    flags = parser.parse_args()
    pool = read_pool(flags.pool)
    replies, seconds = asyncio.run(timed_replies(pool, flags.stage))
    prices = prices_of(pool.header)[pool.header.stages.index(flags.stage)]
    cost = token_counts(replies) @ prices
    print(f"A reply costs {cost / PROBLEMS:.1f} and takes {seconds / PROBLEMS:.3f} CPU seconds.")


if __name__ == "__main__":
    main()
