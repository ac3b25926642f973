"""A share of traffic, with its own task, controller, audit and figures."""

import logging
import math
import secrets
from dataclasses import dataclass

from prometheus_client import Counter

from idpr.conversation import Conversation
from idpr.gateway.agreement import RecentAudits
from idpr.gateway.budget import Budget
from idpr.gateway.controllers import Controllers, ControllerStatus
from idpr.gateway.savings import Savings
from idpr.gateway.serving_plan import ServingPlan
from idpr.pools.headers import Header
from idpr.profiles import same_stages
from idpr.stages.stage_list import StageList
from idpr.tasks import Task, task_of

log = logging.getLogger(__name__)

DEFAULT_MAX_LOSS = 0.02  # where the profile's objective is of another kind
NO_FOLDER = ControllerStatus(
    None,
    "missing",
    "Every request goes to the slow stage: name a controller in the workload's table, or give "
    "--learn.",
)
NO_COURSE = ControllerStatus(
    None,
    "learning",
    "Nothing has been learnt for what the workers run, so every request goes to the slow stage.",
)


@dataclass(eq=False, slots=True)
class Workload:
    name: str
    task: Task
    objective: dict[str, float]
    controllers: Controllers | None  # of the folder that the operator gave it
    budget: Budget | None
    savings: Savings
    disagreement: RecentAudits
    back_offs: Counter
    may_learn: bool
    trouble: str | None = None  # why its serving plan is not being renewed
    stamp: str = ""  # new with each serving plan
    _serving_plan: ServingPlan | None = None
    _serving_plan_holds: bool = False

    @property
    def max_loss(self) -> float:
        return self.objective.get("max_loss", DEFAULT_MAX_LOSS)

    @property
    def learns(self) -> bool:
        """Under --learn it does, unless the operator gave a controller for its task."""
        given = self.controllers.status.controller if self.controllers else None
        return self.may_learn and not (given and given.policy.task == self.task.name)

    @property
    def serving_plan(self) -> ServingPlan | None:
        """The one that it follows."""
        return self._serving_plan if self._serving_plan_holds and self.learns else None

    @property
    def learning_share(self) -> float:
        """Of the requests that learning draws for a shadow or an audit."""
        return self.serving_plan.share if self.serving_plan else 0.0

    @property
    def status(self) -> ControllerStatus:
        """The controller in force; one for another task finds every request unfamiliar."""
        if self.learns:
            return self.serving_plan.status if self.serving_plan else NO_COURSE
        return self.controllers.status if self.controllers else NO_FOLDER

    @property
    def phase(self) -> str:
        if self.learns:
            return self.serving_plan.progress.phase if self.serving_plan else "learning"
        controller = self.status.controller
        saves = controller and self.has_controller and controller.policy.takes_shortcuts
        return "saving" if saves else "always_slow"

    @property
    def has_controller(self) -> bool:
        controller = self.status.controller
        return controller is not None and controller.policy.task == self.task.name

    @property
    def threshold(self) -> float:
        controller = self.status.controller
        if controller is None or controller.policy.threshold is None or not self.has_controller:
            return math.nan
        return controller.policy.threshold + (self.budget.rise if self.budget else 0)

    def follow(self, serving_plan: ServingPlan | None, stages: StageList) -> None:
        last, self._serving_plan, self.stamp = (
            self._serving_plan,
            serving_plan,
            secrets.token_hex(8),
        )
        self.recheck(stages)
        if serving_plan is None or last is None or not self._serving_plan_holds:
            return
        phase, fields = serving_plan.progress.phase, {"workload": self.name}
        if last.controller and not serving_plan.controller:
            self.back_offs.inc()
            log.warning(
                "%s has stopped saving. %s",
                self.name,
                serving_plan.progress.why,
                extra={"fields": fields},
            )
        elif phase != last.progress.phase or _policy_name(serving_plan) != _policy_name(last):
            log.info("%s: %s", self.name, serving_plan.progress.why, extra={"fields": fields})

    def recheck(self, stages: StageList) -> None:
        """Follow a serving plan only while the workers run what it was learnt on."""
        serving_plan = self._serving_plan
        self._serving_plan_holds = (
            serving_plan is not None
            and stages.known
            and serving_plan.task == self.task.name
            and same_stages(serving_plan.fingerprints, stages.fingerprints)
            and not (serving_plan.controller and serving_plan.controller.outdated(self.task))
        )

    @property
    def policy_name(self) -> object:
        """What changes when the policy does, and not with each step of learning."""
        return _policy_name(self.serving_plan) if self.serving_plan else id(self.status.controller)

    def covers(self, conversation: Conversation) -> bool:
        """A request whose shape names another task is outside its certificate."""
        return task_of(conversation, self.task) is self.task

    def header(self, stages: StageList) -> Header:
        """What its recordings are stored under."""
        return Header(
            fingerprints=stages.fingerprints,
            objective=self.objective,
            task=self.task.name,
            prices=stages.prices,
            workload=self.name,
        )


def _policy_name(serving_plan: ServingPlan) -> str | None:
    return serving_plan.controller.summary if serving_plan.controller else None
