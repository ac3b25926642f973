"""Check the figures that a certificate rests on against the policy that will be served."""

import math
from collections.abc import Sequence

from idpr.errors import IdprError
from idpr.policy.controller import Controller
from idpr.tasks import Task
from idpr.training.examples import Example
from idpr.training.fit_results import FitResults
from idpr.training.held_out import MethodResults
from idpr.training.replay import Replayed, replay


def check_against_replay(
    controller: Controller,
    task: Task,
    examples: Sequence[Example],
    played: MethodResults,
    results: FitResults,
) -> None:
    """Drive `Policy.next` through each calibration example that has its trace."""
    assert results.calibration
    stages = [each.stage for each in controller.fingerprints]
    write_ups = results.calibration.write_ups(results.point)
    for row, example in enumerate(examples):
        if example.slow is None:
            continue
        run = replay(controller.policy, example.problem.conversation, example.outcome, stages, task)
        right = float(_is_right(run, example))
        slow_tokens = run.slow_tokens * example.weight + write_ups[row]
        if run.route == "slow":
            right = 1 + (right - 1) * example.weight
        replayed = (right, sum(run.draft_tokens) + slow_tokens)
        counted = (played.right[row], played.generated[row])
        if not all(map(_close, replayed, counted)):
            raise IdprError(
                f"A replay of problem {example.problem.id} differs from the figures that were "
                f"certified, so nothing was written. The task {task.name} must give the same "
                "readings and evidence every time; if it does, this is a fault in idpr."
            )


def _is_right(run: Replayed, example: Example) -> bool:
    trace = example.slow
    assert trace
    if run.source == "draft":
        return example.drafts[len(run.draft_tokens) - 1].right
    if run.source == "probe" and trace.probes:
        pauses = [each.pause for each in trace.probes.readings]
        return bool(trace.probes.right[pauses.index(run.stopped_at)])  # type: ignore[arg-type]
    return trace.right


def _close(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-4, abs_tol=1e-4)
