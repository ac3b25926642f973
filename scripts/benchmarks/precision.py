"""What 8-bit layers change: answer the first problems of the `local` pool again, in float32."""

import argparse
import asyncio
import statistics
from contextlib import aclosing
from pathlib import Path

from idpr.answers import read_answer, read_gold, same_answer
from idpr.calibration import paired_interval
from idpr.profiles import load_profile
from idpr.records import Reply
from idpr.storage.pools import Pool, read_pool
from idpr.training.tables import points
from idpr.workers.embedded.worker import EmbeddedWorker
from idpr.workers.lineup import Lineup
from idpr.workers.tickets import Ticket


async def compare(pool: Pool, count: int) -> None:
    profile, outcomes = load_profile("local"), pool.outcomes[:count]
    worker = EmbeddedWorker(profile.workers["fast"].model, "float32")
    problems = [pool.problems[outcome.id] for outcome in outcomes]
    async with aclosing(Lineup(profile, {"fast": worker, "slow": worker})) as lineup:

        async def both(question: str) -> tuple[Reply, Reply]:
            ticket = Ticket("precision", background=True)
            draft = await lineup.drafts[0].draft(question, ticket)
            return draft, await lineup.slow.reason(question, ticket)

        await lineup.drafts[0].warm_up()
        replies = await asyncio.gather(*(both(problem.question) for problem in problems))
    golds = [read_gold(problem.gold or "") for problem in problems]
    for stage, exact in zip(profile.stages, zip(*replies, strict=True), strict=True):
        int8 = [outcome.stages[stage.name].reply for outcome in outcomes]
        _show(stage.name, int8, list(exact), golds)


def _show(stage: str, int8: list[Reply], exact: list[Reply], golds: list[str | None]) -> None:
    answers = [[read_answer(r.text, r.finish_reason).value for r in side] for side in (int8, exact)]
    ours, theirs = (list(map(same_answer, side, golds)) for side in answers)
    print(
        f"{stage}: {sum(ours)} right in int8 and {sum(theirs)} in float32, a lead of "
        f"{points(paired_interval(ours, theirs))} points; "
        f"{sum(map(same_answer, *answers))} of {len(golds)} answers alike."
    )
    gaps = [
        abs(one - other)
        for first, second in zip(int8, exact, strict=True)
        if first.text == second.text
        for one, other in zip(first.logprobs or (), second.logprobs or (), strict=False)
    ]
    if gaps:
        print(f"Log-probabilities of equal replies differ by {statistics.mean(gaps):.3f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path)
    parser.add_argument("--problems", type=int, default=60)
    flags = parser.parse_args()
    asyncio.run(compare(read_pool(flags.pool), flags.problems))
