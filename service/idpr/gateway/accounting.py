"""One request's dealings with the budget and the metrics."""

import math
import time
from typing import Self

from idpr.errors import BudgetSpent, IdprError
from idpr.events import Answered
from idpr.gateway.metrics import Metrics
from idpr.gateway.workload import Workload
from idpr.policy.gate import RELEASES
from idpr.policy.steps import Verdict
from idpr.stages.context import RequestContext

# The reasons that another threshold could have turned.
BY_THRESHOLD = ("above_threshold", *RELEASES)
WHOLE_REPLY = ("answer", "repair")  # the purposes that always-slow pays for too
LEAST_RISE = 1e-9  # any rise releases a draft that only its chance holds back


class RequestAccount:
    """Whatever ends a request inside its `with` block, it and its tokens are counted once."""

    def __init__(
        self, context: RequestContext, slow: str, metrics: Metrics, workload: Workload
    ) -> None:
        self.context = context
        self.rise = 0.0  # of the threshold, as the budget asks
        self._slow = slow
        self._metrics = metrics
        self._budget = workload.budget
        self._savings = workload.savings
        self._started = time.monotonic()
        self._reserved: float | None = None  # set once it may call the slow stage
        self._closed = False

    def __enter__(self) -> Self:
        self._metrics.in_flight.inc()
        if self._budget:
            self._budget.arrive()
            self.rise = self._budget.rise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._closed:
            return
        code = error.code if isinstance(error, IdprError) else IdprError.code
        self._metrics.failures(code if isinstance(error, Exception) else "disconnected").inc()
        self.context.relabel("abandoned")
        self._close()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def weighed(self, verdict: Verdict) -> float:
        """Note the gate's last word; return how far the score lay above the certified threshold."""
        excess = math.inf
        if verdict.score is not None and verdict.threshold is not None:
            self._metrics.score.observe(verdict.score)
            if verdict.reason in BY_THRESHOLD:
                excess = verdict.score - (verdict.threshold - self.rise)
            if verdict.reason in ("likely_wrong", "budget") and verdict.chance:
                excess = max(verdict.score - (verdict.threshold - self.rise), LEAST_RISE)
        if self._budget:
            self._budget.observe(excess)
        return excess

    def admit(self) -> None:
        """Ask the budget for a slow call."""
        self._reserved = self._budget.reserve() if self._budget else 0.0
        if self._reserved is None:
            raise BudgetSpent("The budget for slow calls is spent; try again shortly.")

    def answered(
        self,
        answered: Answered,
        gated: bool,
        certified: bool,
        passthrough: str | None,
    ) -> None:
        """Count a reply; what a gated shortcut saved is for its audit or an estimate to say."""
        metrics, reason, bill = self._metrics, answered.verdict.reason, self.context.bill
        if not (gated and answered.took_a_shortcut):
            stage = self._slow if answered.route == "slow" else answered.stage
            own = [each for each in bill if each.stage == stage and not each.error]
            self._savings.measure(sum(each.tokens for each in own if each.purpose in WHOLE_REPLY))
        for spend in bill:
            if spend.error:
                spend.purpose = "abandoned"
            elif reason == "shadow" and (spend.stage != self._slow or spend.purpose == "probe"):
                spend.purpose = "shadow"
            elif spend.purpose == "answer" and spend.stage != answered.stage:
                spend.purpose = "discarded"
        if answered.fallback:
            metrics.fallbacks.inc()
        if not certified and answered.took_a_shortcut:
            metrics.uncertified.inc()
        if trace := answered.history.slow:
            metrics.endings(answered.ending, answered.source).inc()
            if answered.stop:
                metrics.stopped_at.observe(trace.tokens)
        if passthrough:
            metrics.passthrough(passthrough).inc()
        metrics.requests(answered.route, reason).inc()
        metrics.latency(answered.route).observe(self.seconds)
        self._close()
        self._savings.answered(answered.route)

    def _close(self) -> None:
        self._closed = True
        self._metrics.in_flight.dec()
        self._metrics.routed(slow=self._reserved is not None)
        self._savings.charge(self.context.bill)
        if self._budget and self._reserved is not None:
            self._budget.settle(self._reserved, self.context.tokens(self._slow))
