"""Choose the rows of an import that belong together, and add them to a pool."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from idpr.errors import BadInput, Mismatch
from idpr.pools.headers import Header
from idpr.pools.importing.fingerprints import imported, is_imported, objection, same_model
from idpr.pools.importing.replies import ImportedRow
from idpr.pools.intake import Skipped
from idpr.pools.recordings import RECORDINGS
from idpr.pools.store import OUTCOMES, PROBLEMS, PROGRESS, Pool, read_pool
from idpr.pools.twins import with_groups
from idpr.profiles import Fingerprint
from idpr.records import Outcome
from idpr.tasks import Task

OBJECTIVE = {"max_loss": 0.02}


@dataclass(frozen=True, slots=True)
class ChosenRows:
    fingerprints: tuple[Fingerprint, ...]
    rows: list[ImportedRow]
    skipped: list[Skipped]


def pool_in(folder: Path) -> Pool | None:
    """Read the pool that an import adds to; refuse a folder where it would cost something."""
    if (folder / PROGRESS).exists():
        raise BadInput(f"`idpr collect` has not finished in {folder}. Run it to its end first.")
    if (folder / OUTCOMES).exists():
        return read_pool(folder)
    for name in (PROBLEMS, RECORDINGS):
        if (folder / name).exists():
            raise BadInput(f"{folder} has a {name} but is no pool: give --out another folder.")
    return None


def of_one_recording(rows: Sequence[ImportedRow], slow_model: str | None) -> ChosenRows:
    """Keep the rows of the most common models, as a certificate is for one model a stage."""
    named = [row for row in rows if slow_model and same_model(_models(row)[-1][1], slow_model)]
    [(models, _)] = Counter(map(_models, named or rows)).most_common(1)
    kept, skipped = [], []
    for row in rows:
        missing = [
            f"{stage} reply from {model}" for stage, model in models if _lacks(row, stage, model)
        ]
        if missing:
            skipped.append(Skipped(row.place, f"it has no {missing[0]}, as the pool's rows do"))
        else:
            kept.append(row)
    *drafts, slow = (imported(stage, model) for stage, model in models)
    return ChosenRows((*drafts, replace(slow, model=slow_model or slow.model)), kept, skipped)


def merged(pool: Pool | None, new: ChosenRows, task: Task) -> Pool:
    """Add the rows that the pool does not hold yet; all that it holds stays."""
    if pool is None:
        pool = Pool(Header(fingerprints=new.fingerprints, objective=OBJECTIVE), {}, [])
    fingerprints = _shared_stages(pool.header.fingerprints, new.fingerprints)
    slow = fingerprints[-1].stage
    names = {each.stage: each.stage for each in new.fingerprints[:-1]}
    names[new.fingerprints[-1].stage] = slow
    problems, outcomes = dict(pool.problems), list(pool.outcomes)
    estimated = set(pool.header.estimated_tokens)
    held = Counter(_identity(outcome, slow) for outcome in outcomes)
    for row in new.rows:
        known = problems.setdefault(row.problem.id, row.problem)
        if known.gold is None:
            problems[known.id] = replace(known, gold=row.problem.gold)
        outcome = Outcome(
            known.id,
            {name: row.replies[stage].attempt for stage, name in names.items()},
            "sampled" if row.request_id else "collected",
            row.request_id,
        )
        if held[_identity(outcome, slow)]:
            held[_identity(outcome, slow)] -= 1
            continue
        outcomes.append(outcome)
        estimated.update(name for stage, name in names.items() if row.replies[stage].estimated)
    header = replace(
        pool.header,
        fingerprints=fingerprints,
        estimated_tokens=tuple(each.stage for each in fingerprints if each.stage in estimated),
        task=task.name,
    )
    grouped = with_groups(list(problems.values()), task)
    return Pool(header, {problem.id: problem for problem in grouped}, outcomes)


def _shared_stages(
    held: tuple[Fingerprint, ...], new: tuple[Fingerprint, ...]
) -> tuple[Fingerprint, ...]:
    """Give the stages of the whole; logs bring, or have brought, the slow stage alone."""
    if len(held) == 1 and is_imported(held[0]):
        held = (*new[:-1], *held)
    names = [each.stage for each in held[:-1]]
    cause = objection(new[-1], held[-1])
    if len(new) > 1 and names != [each.stage for each in new[:-1]]:
        cause = cause or f"the pool's draft stages are {', '.join(names)}; name those in --stages"
    for replies, own in zip(new[:-1], held[:-1], strict=False):
        cause = cause or objection(replies, own)
    if cause:
        raise Mismatch(f"These replies cannot join the pool: {cause}. Give --out another folder.")
    return held


def _models(row: ImportedRow) -> tuple[tuple[str, str], ...]:
    return tuple((stage, reply.model) for stage, reply in row.replies.items())


def _lacks(row: ImportedRow, stage: str, model: str) -> bool:
    return stage not in row.replies or row.replies[stage].model != model


def _identity(outcome: Outcome, slow: str) -> tuple[object, ...]:
    """What is left of an imported row whatever `idpr collect` has added since."""
    if outcome.request_id or slow not in outcome.stages:
        return outcome.id, outcome.request_id
    return outcome.id, outcome.stages[slow].reply
