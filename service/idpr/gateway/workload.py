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
from idpr.gateway.course import Course
from idpr.gateway.savings import Savings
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
    trouble: str | None = None  # why its course is not being renewed
    stamp: str = ""  # new with each course
    _course: Course | None = None
    _course_holds: bool = False

    @property
    def max_loss(self) -> float:
        return self.objective.get("max_loss", DEFAULT_MAX_LOSS)

    @property
    def learns(self) -> bool:
        """Under --learn it does, unless the operator gave a controller for its task."""
        given = self.controllers.status.controller if self.controllers else None
        return self.may_learn and not (given and given.policy.task == self.task.name)

    @property
    def course(self) -> Course | None:
        """The one that it follows."""
        return self._course if self._course_holds and self.learns else None

    @property
    def learning_share(self) -> float:
        """Of the requests that learning draws for a shadow or an audit."""
        return self.course.share if self.course else 0.0

    @property
    def status(self) -> ControllerStatus:
        """The controller in force; one for another task finds every request unfamiliar."""
        if self.learns:
            return self.course.status if self.course else NO_COURSE
        return self.controllers.status if self.controllers else NO_FOLDER

    @property
    def phase(self) -> str:
        if self.learns:
            return self.course.progress.phase if self.course else "learning"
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

    def follow(self, course: Course | None, stages: StageList) -> None:
        last, self._course, self.stamp = self._course, course, secrets.token_hex(8)
        self.recheck(stages)
        if course is None or last is None or not self._course_holds:
            return
        phase, fields = course.progress.phase, {"workload": self.name}
        if last.controller and not course.controller:
            self.back_offs.inc()
            log.warning(
                "%s has stopped saving. %s",
                self.name,
                course.progress.why,
                extra={"fields": fields},
            )
        elif phase != last.progress.phase or _policy_name(course) != _policy_name(last):
            log.info("%s: %s", self.name, course.progress.why, extra={"fields": fields})

    def recheck(self, stages: StageList) -> None:
        """Follow a course only while the workers run what it was learnt on."""
        course = self._course
        self._course_holds = (
            course is not None
            and stages.known
            and course.task == self.task.name
            and same_stages(course.fingerprints, stages.fingerprints)
            and not (course.controller and course.controller.outdated(self.task))
        )

    @property
    def policy_name(self) -> object:
        """What changes when the policy does, and not with each step of learning."""
        return _policy_name(self.course) if self.course else id(self.status.controller)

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


def _policy_name(course: Course) -> str | None:
    return course.controller.summary if course.controller else None
