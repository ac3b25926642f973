"""`idpr import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from idpr.cli.columns import ContextColumns, GoldColumn, NumberMeaning, QuestionColumn
from idpr.errors import BadInput
from idpr.pools.columns import ProblemColumns


def import_replies(
    files: Annotated[list[str], Argument(help="Request logs, or files of paired replies.")],
    out: Annotated[Path, Option(help="The pool's folder; what it holds stays.")],
    task: Annotated[
        str | None, Option(help="The kind of answer; by default, that of most rows.")
    ] = None,
    stages: Annotated[
        str | None, Option(help="Which replies of a pair to take, the slow one last: fast,slow.")
    ] = None,
    slow_model: Annotated[
        str | None, Option(help="Whose replies to take, or the real name of the logs' model.")
    ] = None,
    question_column: QuestionColumn = None,
    gold_column: GoldColumn = None,
    context_column: ContextColumns = None,
    number_golds: NumberMeaning = None,
) -> None:
    """Make a pool of replies that you have already paid for, with no model."""
    from idpr.pools.importing.files import read_imports
    from idpr.pools.importing.merging import merged, of_one_recording, pool_in
    from idpr.pools.intake import Intake, Skipped, choose_task, counted, pool_task
    from idpr.pools.store import write_pool
    from idpr.tasks import MATH

    before = pool_in(out)
    named = pool_task(task, [before.header] if before else [], MATH)
    context = tuple(context_column or ())
    columns = ProblemColumns(question_column, gold_column, None, context, number_golds)
    rows = list(read_imports(files, _stage_names(stages), columns))
    asked = (row.problem.conversation for row in rows if not isinstance(row, Skipped))
    choice = choose_task(asked, named, MATH)
    intake = Intake(choice)
    usable = [row for row in rows if intake.takes(row) and not isinstance(row, Skipped)]
    if not usable:
        print(intake.summary())
        raise BadInput("No row can be imported, for the reasons above.")
    chosen = of_one_recording(usable, slow_model)
    intake.take_back(chosen.skipped)
    print(intake.summary())
    intake.check_golds(task)

    pool = merged(before, chosen, choice.task)
    write_pool(out, pool.header, pool.problems.values(), pool.outcomes)
    added = len(pool.outcomes) - (len(before.outcomes) if before else 0)
    stage_count = max(len(pool.header.fingerprints), 2)
    step = f"idpr fit {out} --out CONTROLLER"
    if any(len(each.stages) < stage_count and each.request_id for each in pool.outcomes):
        step = f"idpr collect --out {out} --profile PROFILE, for the drafts"
    print(
        f"{out} holds {counted(len(pool.outcomes), 'outcome')} of "
        f"{counted(len(pool.problems), 'problem')}; {added:,} new. Next: {step}"
    )


def _stage_names(stages: str | None) -> list[str] | None:
    from idpr.storage.rows import column_key

    if stages is None:
        return None
    names = [column_key(name) for name in stages.split(",")]
    if len(names) < 2 or len(set(names)) < len(names) or "" in names or "total" in names:
        raise BadInput("--stages takes two or more different names, none 'total': fast,slow.")
    return names
