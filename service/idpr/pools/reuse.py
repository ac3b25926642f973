"""What an earlier recording or an import leaves to build on, when stages are recorded again."""

from collections.abc import Collection
from dataclasses import replace

from idpr.errors import Mismatch
from idpr.pools.headers import Header
from idpr.pools.importing.fingerprints import is_imported, objection
from idpr.profiles import GENERATION, IDENTITY, NUMERICS, Fingerprint, differences
from idpr.records import Outcome


def check_imported(recorded: Header, current: Header, aliases: Collection[str]) -> None:
    """Refuse to go on unless the slow stage can take a pool's imported replies for its own."""
    replies, own = recorded.fingerprints[-1], current.fingerprints[-1]
    cause = objection(replies, own, aliases) if is_imported(replies) else None
    if cause:
        raise Mismatch(
            f"The pool's imported slow replies cannot be kept: {cause}. Use a profile that sends "
            "conversations to that model as they are, such as pair or hybrid. If only the model's "
            f"name differs, import again into a new folder with --slow-model {own.model}."
        )


def changes(recorded: Header, current: Header) -> list[str]:
    """Say why any of what was recorded would be replaced."""
    if not is_imported(recorded.fingerprints[-1]):
        found = differences(recorded.fingerprints, current.fingerprints, IDENTITY + NUMERICS)
    else:
        kept = {old.stage for old, _ in _lasting_stages(recorded, current)}
        lost = (each.stage for each in recorded.fingerprints if each.stage not in kept)
        found = [f"the imported {stage} replies are no stage's of this profile" for stage in lost]
    if recorded.judge and recorded.task != current.task:
        found.append(f"the judge's grades were for the task {recorded.task}")
    return found


def continued(recorded: Header, current: Header) -> Header:
    """Give the current header what stays true of the earlier recording."""
    estimated = (
        now.stage
        for old, now in _lasting_stages(recorded, current)
        if old.stage in recorded.estimated_tokens
    )
    return replace(
        current,
        estimated_tokens=tuple(dict.fromkeys((*current.estimated_tokens, *estimated))),
        judge=current.judge or (recorded.judge if recorded.task == current.task else None),
    )


def still_valid(outcome: Outcome, recorded: Header, current: Header) -> Outcome:
    """Keep the parts of an outcome that the current stages would have made too."""
    kept = {}
    for old, now in _lasting_stages(recorded, current):
        attempt = outcome.stages.get(old.stage)
        if attempt:
            kept[now.stage] = replace(
                attempt,
                probes=attempt.probes if old.probes == now.probes else (),
                repair=attempt.repair if old.repair == now.repair else None,
            )
    slow = current.fingerprints[-1].stage
    slow_is_kept = slow in kept
    draft = outcome.stages.get(recorded.fingerprints[0].stage)
    if slow_is_kept and draft and recorded.shares_cache and not current.shares_cache:
        # Another model's draft leaves nothing in the slow stage's prefix cache.
        cached = min(kept[slow].reply.cached_tokens, draft.reply.cached_tokens)
        kept[slow] = replace(kept[slow], reply=replace(kept[slow].reply, cached_tokens=cached))
    # A judge's grade compares a draft with one slow reply.
    if recorded.judge and not (slow_is_kept and current.judge):
        kept = {
            name: replace(each, correct=None, decoy_accepted=None) for name, each in kept.items()
        }
    return replace(outcome, stages=kept)


def _lasting_stages(recorded: Header, current: Header) -> list[tuple[Fingerprint, Fingerprint]]:
    """Pair each recorded stage whose replies hold with the stage that it is now."""
    before = {each.stage: each for each in recorded.fingerprints}
    pairs = []
    for now in current.fingerprints:
        old = before.get(now.stage)
        if now is current.fingerprints[-1] and is_imported(recorded.fingerprints[-1]):
            pairs.append((recorded.fingerprints[-1], now))  # `check_imported` has passed
        elif old and is_imported(old):
            if old is not recorded.fingerprints[-1] and not objection(old, now):
                pairs.append((old, now))
        elif old and not differences([old], [now], GENERATION + NUMERICS):
            pairs.append((old, now))
    return pairs
