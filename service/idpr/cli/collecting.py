"""`idpr collect`."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from idpr.cli.columns import ContextColumns, GoldColumn, NumberMeaning, QuestionColumn, SourceColumn
from idpr.cli.flags import with_profile_flags
from idpr.cli.loop import run
from idpr.errors import BadInput
from idpr.pools.columns import ProblemColumns
from idpr.records import MAX_SAMPLES
from idpr.settings import ProfileSettings, check_url

if TYPE_CHECKING:
    from idpr.cli.judging import JudgeChoice
    from idpr.conversation import Conversation
    from idpr.pools.intake import Skipped
    from idpr.pools.jobs import Job
    from idpr.pools.problems import ProblemRow
    from idpr.pools.spool import RowSpool
    from idpr.pools.workspace import Workspace
    from idpr.tasks import Task


@with_profile_flags
def collect(
    profile_settings: ProfileSettings,
    out: Annotated[Path, Option(help="The pool's folder; what it holds is not recorded again.")],
    problems: Annotated[
        list[str] | None,
        Argument(help="Problem files, or data sets as OWNER/NAME; none to complete the pool."),
    ] = None,
    url: Annotated[
        str | None, Option(help="Have this running service record them, with its own profile.")
    ] = None,
    task: Annotated[
        str | None, Option(help="The kind of answer; by default, that of most rows.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Take only so many from each file.")] = None,
    samples: Annotated[int, Option(min=0, max=MAX_SAMPLES, help="Extra sampled drafts.")] = 0,
    all_traces: Annotated[
        bool, Option("--all-traces", help="Record the slow stage after every right draft too.")
    ] = False,
    judge_url: Annotated[str | None, Option(help="The judge's OpenAI base URL.")] = None,
    judge_model: Annotated[str | None, Option(help="The judge's model.")] = None,
    judge_only: Annotated[
        bool, Option("--judge-only", help="Have the pool's drafts judged, and record nothing.")
    ] = False,
    question_column: QuestionColumn = None,
    gold_column: GoldColumn = None,
    source_column: SourceColumn = None,
    context_column: ContextColumns = None,
    number_golds: NumberMeaning = None,
) -> None:
    """Record the stages on your problems, as a pool for `idpr fit`. Run it again to resume."""
    from idpr.cli.judging import JudgeChoice
    from idpr.cli.progress import progress_bar
    from idpr.keys import Keys, reveal
    from idpr.logs import log_to_stderr
    from idpr.pools.filling import fill_here, fill_through, service_header
    from idpr.pools.recorder import RecordingOptions
    from idpr.pools.spool import RowSpool
    from idpr.pools.workspace import Workspace
    from idpr.stages.stage_list import StageList
    from idpr.storage.database import scratch_database
    from idpr.tasks import load_task, stored_task

    log_to_stderr(structured=False)
    keys, options = Keys.load(), RecordingOptions(samples, all_traces)
    profile, key = profile_settings.stages(), reveal(keys.admin_key)
    judge = JudgeChoice(profile, keys, judge_url, judge_model)
    context = tuple(context_column or ())
    columns = ProblemColumns(question_column, gold_column, source_column, context, number_golds)
    default = load_task(profile.task)
    if judge_only:
        _judge_alone(out, judge, task, default, has_files=bool(problems))
        return
    if url:
        check_url(url, "--url")
        served = run(service_header(url, key), holds_data=True).task
        default = default if served == default.name else stored_task(served)
    with Workspace(out) as workspace, progress_bar() as show:
        with scratch_database() as db:
            spool = RowSpool(db)
            spool.add(_read(problems or [], columns, limit))
            chosen = _load(workspace, spool, task, default, is_service=bool(url))
        is_judged = judge.is_wanted(chosen)
        if url:
            work = fill_through(workspace, url, key, chosen, options, show)
        else:
            stage_list = StageList.connect(profile, keys.workers)
            work = fill_here(workspace, stage_list, chosen, options, show)
        run(work, holds_data=True)
        closing_words = _closing_words(out, workspace.job, workspace.untraced())
    if is_judged:
        judge.grade(out, chosen)
    print(closing_words)


def _judge_alone(
    out: Path, judge: "JudgeChoice", flag: str | None, default: "Task", has_files: bool
) -> None:
    from idpr.pools.importing.merging import pool_in
    from idpr.pools.intake import pool_task

    pool = pool_in(out)
    if has_files or pool is None:
        raise BadInput("--judge-only takes no problem files, and a pool as --out.")
    task = pool_task(flag, [pool.header], default) or default
    if not judge.is_wanted(task):
        raise BadInput(
            "--judge-only needs a judge, and a task that takes one: judged or tool_call."
        )
    judge.grade(out, task)


def _read(
    sources: list[str], columns: ProblemColumns, limit: int | None
) -> "Iterator[ProblemRow | Skipped]":
    from idpr.pools.problems import ProblemFile

    for source in sources:
        file = ProblemFile.named(source, columns)
        yield from islice(file.rows(), limit)
        if file.spare.left_out:
            names = ", ".join(key[:30] for key in islice(file.spare.left_out, 20))
            print(f"{source}: the questions leave out {names}. --context-column NAME puts one in.")
        if file.holds_replies:
            print(f"{source} holds replies, which are recorded again; `idpr import` keeps them.")


def _load(
    workspace: "Workspace", spool: "RowSpool", flag: str | None, default: "Task", is_service: bool
) -> "Task":
    """Choose the pool's task, say what it takes and skips, and add that to the workspace."""
    from idpr.pools.intake import Intake, choose_task, pool_task, why_uncovered
    from idpr.pools.problems import ProblemRow

    def all_rows() -> "Iterator[ProblemRow | Skipped]":
        for held in spool.others(workspace.held_problems()):
            yield ProblemRow(f"problem {held.id} of the pool", held)
        yield from spool

    def conversations() -> "Iterator[Conversation]":
        return (row.problem.conversation for row in all_rows() if isinstance(row, ProblemRow))

    choice = choose_task(conversations(), pool_task(flag, workspace.headers, default), default)
    task, intake = choice.task, Intake(choice)
    for row in all_rows():
        intake.takes(row)
    if intake.is_empty:
        raise BadInput("There is nothing to record: name a problem file, or give --out a pool.")
    print(intake.summary(), flush=True)
    if not intake.taken:
        raise BadInput("No row can be recorded, for the reasons above.")
    intake.check_golds(flag)
    if is_service and choose_task(conversations(), None, default).task.name != task.name:
        raise BadInput(
            f"The service would not record these problems as {task.name}, and a request "
            "cannot name a task. Start it with that --task, or give the workers' addresses."
        )
    workspace.load(each for each in spool.problems() if not why_uncovered(each.conversation, task))
    return task


def _closing_words(out: Path, job: "Job", untraced: int) -> str:
    from idpr.pools.intake import counted

    if job.skipped == job.total:
        raise BadInput("The workers refused every problem, as too long or invalid: see their logs.")
    notes = [f"{out} holds {counted(job.done - job.skipped, 'recorded problem')}."]
    if untraced:
        notes.append(f"{untraced:,} had a right draft and needed no slow trace.")
    if job.skipped:
        notes.append(f"{job.skipped:,} more were skipped, or refused by a worker.")
    return " ".join([*notes, f"Next: idpr fit {out} --out CONTROLLER"])
