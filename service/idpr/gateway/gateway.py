"""Answer live requests: choose their policy, hold them to the budget, and account for them."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace

from msgspec import structs

from idpr.cascade import Decider
from idpr.events import Answered
from idpr.gateway.accounting import RequestAccount
from idpr.gateway.audit import Audit, Auditor
from idpr.gateway.call import Call
from idpr.gateway.deferred import DeferredModels
from idpr.gateway.exchange import Exchange
from idpr.gateway.fixed import FullTrace
from idpr.gateway.metrics import Metrics
from idpr.gateway.passthrough import UNUSED
from idpr.gateway.plan import CallPlan
from idpr.gateway.recording import recording_of
from idpr.gateway.recording_queue import RecordingQueue
from idpr.gateway.shadow import Shadowing
from idpr.gateway.steps import Result, Step
from idpr.gateway.usage import Prices
from idpr.gateway.workloads import Workloads
from idpr.policy import ALWAYS_SLOW
from idpr.policy.controller import Controller
from idpr.settings import Settings
from idpr.stages.context import RequestContext
from idpr.stages.requests import SAMPLING
from idpr.stages.stage_list import StageList


@dataclass(frozen=True, slots=True)
class Gateway:
    settings: Settings
    stage_list: StageList
    workloads: Workloads
    auditor: Auditor
    shadowing: Shadowing
    recording_queue: RecordingQueue | None
    prices: Prices
    metrics: Metrics
    deferred: DeferredModels | None

    async def answer(self, call: Call) -> AsyncGenerator[Step, None]:
        """Yield a call's steps, and last its `Result`; closing the generator ends all work."""
        if self.deferred:
            await self.deferred.load()
        settings = self.settings
        plan = CallPlan.of(call, self.stage_list, self.workloads, settings.shadow)
        workload, status = plan.workload, plan.workload.status
        controller = status.controller if plan.gated else None
        share = workload.learning_share if workload.learns else settings.audit
        audited = plan.gated and self.auditor.draw(workload, share)
        sampled = plan.shadowed or (audited and self.recording_queue is not None)
        fallback = settings.allow_fallback if call.allow_fallback is None else call.allow_fallback
        context = RequestContext(call.request_id, task=plan.task, fields=call.fields)

        with RequestAccount(context, self.stage_list.slow.name, self.metrics, workload) as account:
            rise = account.rise if controller else 0.0
            exchange = Exchange(call, plan, self.stage_list, account, fallback, sampled)
            async with aclosing(exchange.steps(self._policy(plan, controller, rise))) as steps:
                async for step in steps:
                    yield step
            answered = exchange.answered
            assert answered is not None

            released = plan.gated and answered.route == "fast" and not answered.fallback
            if released and account.weighed(answered.verdict) > 0 and rise:
                verdict = replace(answered.verdict, reason="budget")
                answered = structs.replace(answered, verdict=verdict)
            shadow = None
            if plan.shadowed and status.controller:
                shadow = await self.shadowing.replay(status.controller.policy, answered)
            departs = bool(rise) or answered.fallback or context.as_written
            certified = plan.gated and status.state == "certified" and not departs
            account.answered(answered, plan.gated, certified, exchange.passthrough)
            audited = audited and not answered.fallback
            if controller and answered.took_a_shortcut and not audited:
                workload.savings.estimate(answered, controller)
            self._keep(plan, answered, context, controller, share if audited else 0.0)
            yield Result(
                request_id=call.request_id,
                answered=answered,
                choices=exchange.choices,
                task=plan.task.name if plan.task else None,
                workload=workload.name,
                passthrough=exchange.passthrough,
                usage=self.prices.usage(context.bill),
                certified=certified,
                latency=account.seconds,
                shadow=shadow,
            )

    def set_aside(self, call: Call) -> tuple[list[str], list[str]]:
        """Name the fields that give way to the stages' own on a gated call, and those unused."""
        replaced = {"reasoning_effort"}
        if any(stage.spec.decoding for stage in self.stage_list.all):
            replaced |= SAMPLING
        return [n for n in call.fields if n in replaced], [n for n in call.fields if n in UNUSED]

    async def aclose(self) -> None:
        """End the work in the background, and store the recordings that wait."""
        await self.auditor.aclose()
        await self.shadowing.pending.aclose()
        if self.recording_queue:
            await self.recording_queue.flush()

    def _policy(self, plan: CallPlan, controller: Controller | None, rise: float) -> Decider:
        if plan.ungated and plan.ungated != "thinking":
            return FullTrace("passthrough")
        if plan.forced:
            return FullTrace("forced")
        if not plan.gated:
            return FullTrace("shadow", len(self.stage_list.drafts) if plan.shadowed else 0)
        if controller is None:
            return ALWAYS_SLOW
        policy = controller.policy
        if rise and policy.threshold is not None:
            return policy.with_threshold(policy.threshold + rise)
        return policy

    def _keep(
        self,
        plan: CallPlan,
        answered: Answered,
        context: RequestContext,
        controller: Controller | None,
        drawn_with: float,
    ) -> None:
        """Record a request, and audit it if it was drawn, with that probability."""
        if plan.ungated or not (self.recording_queue or drawn_with):
            return
        workload = plan.workload
        recording = recording_of(self.stage_list, plan, answered.history, context)
        if workload.learns:
            outcome = replace(recording.outcome, draw_probability=drawn_with)
            recording = replace(recording, outcome=outcome)
        if self.recording_queue:
            self.recording_queue.add(recording)
        if drawn_with:
            self.auditor.start(Audit(workload, controller, recording, answered, context.fields))
