"""Give a copy of a pool another model's drafts, as `idpr collect` does but with less work.

It never loads the slow model, samples only where a gate trains, and skips what no fit may use.
"""

import asyncio
from collections.abc import Iterable
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

import msgspec

from idpr.pools.model_sizes import stage_sizes
from idpr.pools.reuse import still_valid
from idpr.pools.splits import Split, split_of
from idpr.pools.store import OUTCOMES, Pool, read_pool, write_pool
from idpr.pools.tuned import TunedProblems, memorised
from idpr.pools.twins import with_groups
from idpr.profiles import Fingerprint
from idpr.records import Attempt, Problem
from idpr.settings import ProfileSettings
from idpr.stages.context import RequestContext
from idpr.stages.stage_list import StageList
from idpr.tasks import MATH

SLOTS = 96


def with_drafts(pool: Pool, model: str, folder: Path) -> Pool:
    """Record into `folder`, going on where an earlier run stopped."""
    if not (folder / OUTCOMES).exists():
        folder.mkdir(parents=True, exist_ok=True)
        problems = with_groups(list(pool.problems.values()), MATH)
        skipped = memorised(problems, TunedProblems.read(Path(model)).keys, MATH)
        journal = folder / "drafts.jsonl"
        skipped.update(_recorded(journal))
        draft = asyncio.run(_record(model, (p for p in problems if p.id not in skipped), journal))
        stages = (draft, pool.header.fingerprints[-1])
        header = replace(pool.header, fingerprints=stages, parameters=stage_sizes(stages))
        drafts, outcomes = _recorded(journal), []
        for outcome in pool.outcomes:
            if outcome.id in drafts:
                kept = still_valid(outcome, pool.header, header).stages
                outcomes.append(replace(outcome, stages={draft.stage: drafts[outcome.id], **kept}))
        write_pool(folder, header, problems, outcomes)
    return read_pool(folder)


def _recorded(journal: Path) -> dict[str, Attempt]:
    lines = journal.read_bytes().splitlines() if journal.exists() else []
    return dict(msgspec.json.decode(line, type=tuple[str, Attempt]) for line in lines)


async def _record(model: str, problems: Iterable[Problem], journal: Path) -> Fingerprint:
    profile = ProfileSettings(profile="local", fast_model=model).stages()
    fast = profile.workers["fast"].model_copy(update={"slots": SLOTS})
    profile = profile.model_copy(update={"workers": profile.workers | {"fast": fast}})
    async with aclosing(StageList.connect(profile, {})) as stages:
        await stages.describe("fast")
        stage, waiting = stages.drafts[0], iter(problems)
        await stage.warm_up()

        async def work() -> None:
            for problem in waiting:
                context = RequestContext(problem.id, background=True, task=MATH)
                attempt = Attempt(await stage.draft(problem.conversation, context))
                if split_of(problem.group, seed=0) == Split.TRAINING:
                    sample = await stage.draft(problem.conversation, context, sampled=True)
                    attempt = replace(attempt, samples=(sample,))
                file.write(msgspec.json.encode((problem.id, attempt)) + b"\n")

        with journal.open("ab", buffering=0) as file:
            await asyncio.gather(*(work() for _ in range(SLOTS)))
        return stages.fingerprints[0]
