"""The workloads as an operator sees them, in /status and in the gauges."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

from idpr.gateway.controllers import State
from idpr.gateway.metrics import Metrics
from idpr.gateway.savings import Totals
from idpr.gateway.workload import Workload
from idpr.gateway.workloads import Workloads
from idpr.policy.controller import Certificate
from idpr.training.online.progress import Phase

PHASES = (*get_args(Phase), "always_slow")


@dataclass(frozen=True, slots=True)
class WorkloadView:
    name: str
    task: str
    phase: str
    why: str
    trouble: str | None
    max_loss: float
    loss_bound: float | None  # of the policy that is served, or else of the safest on trial
    certificate: Certificate | None
    drawn_share: float | None  # of a learning workload's requests, for shadows or audits
    waiting_reviews: int
    saving_from_50_verdicts: float  # an estimate
    totals: Totals  # this instance's, since its start
    timeline: list[Totals]


def overview(workloads: Workloads) -> list[WorkloadView]:
    """Leave out the shapes that no request has had."""
    return [_view(each) for each in workloads if _is_in_use(each, workloads)]


def publish(workloads: Workloads, metrics: Metrics) -> None:
    def is_in(state: State) -> bool:
        return workloads.main.status.state == state

    def expected_rate() -> float:
        controller = workloads.main.status.controller
        return controller.slow_rate if controller else 1

    for state in get_args(State):
        metrics.controller(state).set_function(partial(is_in, state))
    metrics.expected_rate.set_function(expected_rate)
    metrics.threshold.set_function(lambda: workloads.main.threshold)
    budgets = [each.budget for each in workloads if each.budget]
    metrics.over_budget.set_function(lambda: any(budget.rise for budget in budgets))
    for workload in workloads:
        _publish_workload(workload, metrics)


def _publish_workload(workload: Workload, metrics: Metrics) -> None:
    def is_in(phase: str) -> bool:
        return workload.phase == phase

    def loss_bound() -> float:
        bound = _view(workload).loss_bound
        return math.nan if bound is None else bound

    name = workload.name
    for phase in PHASES:
        metrics.phase(name, phase).set_function(partial(is_in, phase))
    metrics.loss(name, "bound").set_function(loss_bound)
    metrics.loss(name, "limit").set_function(lambda: _view(workload).max_loss)
    metrics.drawn_share(name).set_function(lambda: _view(workload).drawn_share or 0)
    metrics.reviews(name).set_function(lambda: _view(workload).waiting_reviews)


def _is_in_use(workload: Workload, workloads: Workloads) -> bool:
    has_learnt = bool(workload.serving_plan and workload.serving_plan.latest)
    has_requests = bool(workload.savings.totals.requests)
    return (
        has_learnt
        or has_requests
        or workload.has_controller
        or workload.name in workloads.configured
    )


def _view(workload: Workload) -> WorkloadView:
    status, serving_plan, certificate = workload.status, workload.serving_plan, None
    if status.controller and workload.has_controller and status.state == "certified":
        certificate = status.controller.certificate
    why = status.detail
    if status.controller and not workload.has_controller:
        why = "The controller is for another task, so every request goes to the slow stage."
    view = WorkloadView(
        name=workload.name,
        task=workload.task.name,
        phase=workload.phase,
        why=why,
        trouble=workload.trouble,
        max_loss=certificate.max_loss if certificate else workload.max_loss,
        loss_bound=certificate.bound if certificate else None,
        certificate=certificate,
        drawn_share=None,
        waiting_reviews=0,
        saving_from_50_verdicts=0.0,
        totals=workload.savings.totals,
        timeline=workload.savings.timeline,
    )
    if serving_plan is None:
        return view
    return replace(
        view,
        why=serving_plan.progress.why,
        max_loss=serving_plan.progress.max_loss,
        loss_bound=serving_plan.progress.loss_bound,
        drawn_share=serving_plan.share,
        waiting_reviews=serving_plan.progress.useful_reviews,
        saving_from_50_verdicts=serving_plan.progress.saving_from_reviews,
    )
