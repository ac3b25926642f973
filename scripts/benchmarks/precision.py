"""What 8-bit layers change: record the first problems of the `local` pool again, in float32."""

import argparse
import asyncio
import statistics
from pathlib import Path

from idpr.answers import read_answer, read_gold, same_answer
from idpr.calibration import paired_interval
from idpr.cli.progress import progress_bar
from idpr.pools.filling import fill_here
from idpr.pools.recorder import RecordingOptions
from idpr.pools.store import Pool, read_pool
from idpr.pools.workspace import Workspace
from idpr.profiles import load_profile
from idpr.records import Reply
from idpr.reports.controller_sentences import points
from idpr.stages.stage_list import StageList


def record(pool: Pool, count: int, out: Path) -> None:
    profile = load_profile("local")
    workers = {
        name: worker.model_copy(update={"precision": "float32"})
        for name, worker in profile.workers.items()
    }
    stage_list = StageList.connect(profile.model_copy(update={"workers": workers}), {})
    with Workspace(out) as workspace, progress_bar() as show:
        workspace.load(pool.problems[outcome.id] for outcome in pool.outcomes[:count])
        asyncio.run(
            fill_here(
                workspace, stage_list, stage_list.task, RecordingOptions(all_traces=True), show
            )
        )


def compare(int8: Pool, exact: Pool) -> None:
    recorded = {outcome.id: outcome for outcome in int8.outcomes}
    golds = [read_gold(exact.problems[outcome.id].gold or "") for outcome in exact.outcomes]
    for stage in (each.stage for each in exact.header.fingerprints):
        ours = [recorded[outcome.id].stages[stage].reply for outcome in exact.outcomes]
        _show(stage, ours, [outcome.stages[stage].reply for outcome in exact.outcomes], golds)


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
    parser.add_argument("out", type=Path, help="the float32 pool; run again to resume")
    parser.add_argument("--problems", type=int, default=400)
    flags = parser.parse_args()
    record(shipped := read_pool(flags.pool), flags.problems, flags.out)
    compare(shipped, read_pool(flags.out))
