"""How a call is to be served, as far as that is known before any model runs."""

import random

from msgspec import Struct

from idpr.conversation import Conversation
from idpr.events import Route
from idpr.gateway.call import Call
from idpr.gateway.passthrough import Cause, never_gated, shape, without_own_system
from idpr.gateway.workload import Workload
from idpr.gateway.workloads import Workloads
from idpr.policy.steps import Reason
from idpr.stages.stage_list import StageList
from idpr.tasks import Task

# With these no controller has a use for the stages' prompts, unless the request is in a sample.
_UNFITTED: tuple[Reason, ...] = ("unfamiliar", "no_controller", "always_slow", "shadow", "forced")


class CallPlan(Struct, frozen=True):
    conversation: Conversation
    workload: Workload
    task: Task | None
    forced: Route | None  # by the caller's route, or its thinking switch
    ungated: Cause | None
    gated: bool  # the controller decides, if there is one
    shadowed: bool  # drawn to be run by every stage
    sets_effort: bool  # the caller gave a `reasoning_effort`

    @classmethod
    def of(
        cls, call: Call, stages: StageList, workloads: Workloads, shadow: float | None
    ) -> "CallPlan":
        conversation = without_own_system(call.conversation, stages.profile)
        ungated, task = never_gated(call), None
        is_readable = ungated in (None, "choices", "logprobs", "thinking")
        workload = workloads.default
        if is_readable or call.workload is not None:
            workload = workloads.pick(call.workload, conversation)
        if is_readable and workload.covers(conversation):
            task = workload.task
        if ungated is None and task is None:
            ungated = "task"
        forced = call.route
        if forced is None and call.thinking is not None:
            forced = "slow" if call.thinking else "fast"
        free = forced is None and ungated is None
        shadowed = free and shadow is not None and random.random() < shadow
        if ungated:
            conversation = call.conversation
        gated = free and shadow is None
        sets_effort = "reasoning_effort" in call.fields
        return cls(conversation, workload, task, forced, ungated, gated, shadowed, sets_effort)

    def passthrough(self, reason: Reason, sampled: bool) -> Cause | None:
        """Say why the slow worker gets this call as it was written, if it does."""
        if self.ungated:
            return self.ungated
        if reason not in _UNFITTED or sampled:
            return None
        return shape(self.conversation) or ("thinking" if self.sets_effort else None)
