"""`idpr review`."""

from contextlib import aclosing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from idpr.cli.fitting import StoredTask
from idpr.errors import BadInput

if TYPE_CHECKING:
    from idpr.pools.store import Pool
    from idpr.tasks import Task


def review(
    folder: Annotated[Path, Argument(metavar="POOL", help="A pool that lacks gold answers.")],
    out: Annotated[
        Path | None, Option(help="Write the open disagreements to this new CSV file.")
    ] = None,
    verdicts: Annotated[
        Path | None, Option(help="Read such a file, filled in, back into the pool.")
    ] = None,
    judge_url: Annotated[
        str | None, Option(help="Have the model at this OpenAI base URL give the verdicts.")
    ] = None,
    judge_model: Annotated[str | None, Option(help="The judge's model.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Write only the most useful so many.")] = None,
    task: StoredTask = None,
) -> None:
    """Say which side was right where a draft and the slow reply differ."""
    from idpr.tasks import named_or_stored_task

    if not (out or verdicts or judge_url):
        raise BadInput("Give --out FILE.csv to list the disagreements, --verdicts or --judge-url.")
    if judge_model and not judge_url:
        raise BadInput("--judge-model needs --judge-url.")
    if out and out.suffix.lower() != ".csv":
        raise BadInput(f"{out} would hold CSV: give --out a name that ends in .csv.")
    if out and out.exists():
        raise BadInput(f"{out} exists, and may hold verdicts. Give --out another name.")
    pool = _pool_in(folder)
    chosen = named_or_stored_task(task, pool.header.task)
    if verdicts:
        pool = _take_verdicts(folder, pool, chosen, verdicts)
    if judge_url:
        _ask_judge(folder, pool, chosen, judge_url, judge_model)
        pool = _pool_in(folder)
    if out:
        _write_reviews(folder, pool, chosen, out, limit)
    else:
        print(f"Next: idpr fit {folder} --out CONTROLLER")


def _pool_in(folder: Path) -> "Pool":
    from idpr.pools.importing.merging import pool_in
    from idpr.pools.recordings import RECORDINGS
    from idpr.pools.store import OUTCOMES, read_pool

    if not (folder / OUTCOMES).exists() and (folder / RECORDINGS).exists():
        raise BadInput(
            f"{folder} holds a service's recordings. Review them in its console, or download "
            "them as a pool."
        )
    pool = pool_in(folder) if (folder / OUTCOMES).exists() else None
    pool = pool or read_pool(folder)  # which says what is missing
    if len(pool.header.fingerprints) < 2:
        raise BadInput(f"The pool holds no drafts yet: `idpr collect --out {folder}` records them.")
    return pool


def _write_reviews(folder: Path, pool: "Pool", task: "Task", out: Path, limit: int | None) -> None:
    from idpr.pools.pool_reviews import pool_reviews, unjudged
    from idpr.pools.review_sheets import write_sheet
    from idpr.profiles import Objective
    from idpr.training.fitting import SplitPool, fit_split_pool
    from idpr.training.online.traffic import OPTIONS
    from idpr.training.review_value import ranked

    waiting = unjudged(pool_reviews(pool, task))
    if not waiting:
        print("No disagreement waits for a verdict, so nothing was written.")
        return
    with suppress(BadInput):  # on a pool that cannot be fitted yet, any order is as good
        split = SplitPool.of(pool, task, OPTIONS.seed)
        _, results = fit_split_pool(split, Objective(max_slow_rate=0.5), OPTIONS)
        waiting = [each for each, _ in ranked(waiting, split, results)]
    write_sheet(out, waiting[:limit])
    print(
        f"Wrote {len(waiting[:limit]):,} of {len(waiting):,} open disagreements to {out}, the most "
        "useful first.\nFor as many as you like, write which reply is right: A, B, both or "
        f"neither.\nNext: idpr review {folder} --verdicts {out}"
    )


def _take_verdicts(folder: Path, pool: "Pool", task: "Task", path: Path) -> "Pool":
    from idpr.pools.intake import counted
    from idpr.pools.pool_reviews import pool_reviews, unjudged, with_verdicts
    from idpr.pools.review_sheets import read_sheet
    from idpr.pools.store import write_pool

    reviews = pool_reviews(pool, task)
    sheet = read_sheet(path, reviews)
    strays = ""
    if sheet.strays:
        strays = (
            f" Left out: {counted(len(sheet.strays), 'verdict')} on no disagreement of this pool, "
            f"the first at {sheet.strays[0]}."
        )
    if not sheet.verdicts:
        raise BadInput(f"{path} holds no verdict for {folder}.{strays}")
    pool = with_verdicts(pool, task, reviews, sheet.verdicts)
    write_pool(folder, pool.header, pool.problems.values(), pool.outcomes)
    changed = sum(reviews[name].verdict not in (None, new) for name, new in sheet.verdicts.items())
    left = sum(each.name not in sheet.verdicts for each in unjudged(reviews))
    corrections = f", {changed:,} in place of another" if changed else ""
    print(f"Stored {counted(len(sheet.verdicts), 'verdict')}{corrections}; {left:,} open.{strays}")
    return pool


def _ask_judge(folder: Path, pool: "Pool", task: "Task", url: str, model: str | None) -> None:
    from idpr.cli.loop import run
    from idpr.cli.progress import progress_bar
    from idpr.keys import Keys
    from idpr.pools.judge import NAME, ReplyJudge
    from idpr.pools.judge_cases import DECOYS, decoy_cases
    from idpr.pools.judging import JudgeRun
    from idpr.pools.pool_reviews import review_cases
    from idpr.profiles import WorkerSpec
    from idpr.settings import check_url
    from idpr.training.pool_checks import LEAST_DECOYS

    check_url(url, "--judge-url")
    earlier = pool.header.judge
    if not earlier and len(decoy_cases(list(review_cases(pool, task)), DECOYS)) < LEAST_DECOYS:
        raise BadInput(
            f"It takes {LEAST_DECOYS} open disagreements to try a judge on. Review so few by hand, "
            "with --out."
        )

    async def ask() -> JudgeRun:
        spec, key = WorkerSpec(url=url, model=model), Keys.load().workers.get(NAME)
        async with aclosing(ReplyJudge(spec, key)) as judge:
            if earlier and earlier != await judge.model():
                raise BadInput(f"The pool's judge is {earlier}, and a certificate names only one.")
            judging = JudgeRun(folder, judge, task, review_cases)
            with progress_bar() as show:
                await judging.complete(show)
        return judging

    judging = run(ask(), holds_data=True)
    print(f"The judge settled {judging.asked - judging.undecided:,} comparisons.")
