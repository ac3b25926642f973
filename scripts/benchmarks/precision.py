"""What 8-bit layers change: record the first problems of the `local` pool again, in float32."""

import argparse
import asyncio
import statistics
from contextlib import aclosing
from pathlib import Path

from idpr.answers import read_answer, read_gold, same_answer
from idpr.collection.recorder import record
from idpr.profiles import load_profile
from idpr.records import Attempt, Outcome
from idpr.storage.pools import Pool, read_pool
from idpr.workers.embedded.worker import EmbeddedWorker
from idpr.workers.lineup import Lineup
from idpr.workers.tickets import Ticket


def answer(attempt: Attempt) -> str | None:
    reply = attempt.repair or attempt.reply
    return read_answer(reply.text, reply.finish_reason).value


async def compare(pool: Pool, count: int) -> None:
    profile, recorded = load_profile("local"), pool.outcomes[:count]
    worker = EmbeddedWorker(profile.workers["fast"].model, "float32")
    problems, again = [pool.problems[o.id] for o in recorded], [Outcome(o.id) for o in recorded]
    async with aclosing(Lineup(profile, {"fast": worker, "slow": worker})) as lineup:
        await lineup.slow.warm_up()
        work = zip(problems, again, strict=True)
        await asyncio.gather(*(record(lineup, p.question, o, Ticket(o.id)) for p, o in work))
    golds = [read_gold(problem.gold or "") for problem in problems]
    for stage in ("fast", "slow"):
        int8, exact = ([answer(o.stages[stage]) for o in side] for side in (recorded, again))
        right = [sum(map(same_answer, side, golds)) for side in (int8, exact)]
        alike = sum(map(same_answer, int8, exact))
        print(f"{stage}: {right[0]} right in int8, {right[1]} in float32; {alike} of {count} alike")
    drafts = [[o.stages["fast"].reply for o in pair] for pair in zip(recorded, again, strict=True)]
    gaps = [
        abs(one - other)
        for first, second in drafts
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
