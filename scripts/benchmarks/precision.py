"""What 8-bit layers change: draft the first problems of the `local` pool again, in float32."""

import argparse
import asyncio
import statistics
from contextlib import aclosing
from pathlib import Path

from idpr.answers import read_answer, read_gold, same_answer
from idpr.profiles import load_profile
from idpr.storage.pools import Pool, read_pool
from idpr.workers.embedded.worker import EmbeddedWorker
from idpr.workers.lineup import Lineup
from idpr.workers.tickets import Ticket


async def compare(pool: Pool, count: int) -> None:
    profile, outcomes = load_profile("local"), pool.outcomes[:count]
    worker = EmbeddedWorker(profile.workers["fast"].model, "float32")
    problems = [pool.problems[outcome.id] for outcome in outcomes]
    async with aclosing(Lineup(profile, {"fast": worker, "slow": worker})) as lineup:
        [fast] = lineup.drafts
        await fast.warm_up()
        exact = await asyncio.gather(*(fast.draft(p.question, Ticket(p.id)) for p in problems))
    int8 = [outcome.stages[fast.name].reply for outcome in outcomes]
    golds = [read_gold(problem.gold or "") for problem in problems]
    answers = [[read_answer(r.text, r.finish_reason).value for r in side] for side in (int8, exact)]
    right = [sum(map(same_answer, side, golds)) for side in answers]
    alike = sum(map(same_answer, *answers))
    print(f"{right[0]} right in int8, {right[1]} in float32; {alike} of {count} answers alike.")
    gaps = [
        abs(one - other)
        for first, second in zip(int8, exact, strict=True)
        if first.text == second.text
        for one, other in zip(first.logprobs or (), second.logprobs or (), strict=False)
    ]
    print(f"Log-probabilities of equal drafts differ by {statistics.mean(gaps):.3f} on average.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path)
    parser.add_argument("--problems", type=int, default=32)
    flags = parser.parse_args()
    asyncio.run(compare(read_pool(flags.pool), flags.problems))
