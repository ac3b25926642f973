"""Every metric, declared in one place; no label takes its value from a request."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from idpr.errors import BudgetSpent, IdprError, Overloaded, WorkerError
from idpr.gateway.usage import Prices
from idpr.policy.gate import RELEASES
from idpr.policy.steps import Reason
from idpr.stages.admission import Admission, StageAdmission
from idpr.stages.context import Purpose, Spend
from idpr.workers.remote.faults import Kind

SECONDS = (0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1200, 2400)
SCORES = (-1, -0.5, -0.2, -0.1, -0.05, 0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1, 2, 5)
TOKENS = tuple(2**power for power in range(5, 16))
BLOCKS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48)
RECENT = 1000  # requests behind the slow-call rate


class Metrics:
    """A labelled metric is a cached function from its label values to its series."""

    def __init__(self, stages: Iterable[str], prices: Prices) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._prices = prices
        self._recent: deque[bool] = deque(maxlen=RECENT)
        self.generated = self.baseline = self.spent = 0.0
        self.seen = 0
        count, gauge, histogram = self._counter, self._gauge, self._histogram

        self.http = count("http_requests", "HTTP requests.", "path", "status")
        self.requests = count("requests", "Answered requests.", "route", "reason")
        self.failures = count("failed_requests", "Requests that got no answer.", "code")
        self.slow_calls = count("slow_calls", "Requests sent on to the slow stage.")()
        self.fallbacks = count("fallbacks", "Suppressed drafts that were served.")()
        self.passthrough = count("passthrough_requests", "Chat requests not gated.", "cause")
        self.uncertified = count("uncertified_requests", "Shortcuts outside a certificate.")()
        self.in_flight = gauge("requests_in_flight", "Requests being answered.")()
        self.latency = histogram("request_duration_seconds", "Time to answer.", SECONDS, "route")
        rate = gauge("slow_call_rate", f"Slow calls among the last {RECENT} requests.")()
        rate.set_function(lambda: self.slow_rate)

        by_use = ("stage", "purpose")
        self._prompt = count("prompt_tokens", "Prompt tokens, cached ones included.", *by_use)
        self._cached = count("cached_prompt_tokens", "Prompt tokens found in a cache.", *by_use)
        self._generated = count("generated_tokens", "Generated tokens.", *by_use)
        self._cost = count("cost", "Cost of tokens, in the currency of the prices.", *by_use)
        self._baseline = count("always_slow_tokens", "Tokens that always-slow would have made.")()
        saved = gauge("estimated_tokens_saved", "Always-slow's tokens less all generated ones.")()
        saved.set_function(lambda: self.baseline - self.generated)

        self._stage_latency = histogram(
            "stage_duration_seconds", "A reply's time.", SECONDS, "stage"
        )
        self._worker_errors = count("worker_errors", "Failed worker calls.", "stage", "kind")
        self.worker_up = gauge("worker_up", "Whether a worker answers.", "worker")
        self._running = gauge("stage_running_requests", "Slots in use.", "stage")
        self._queued = gauge("stage_queued_requests", "Live requests waiting for a slot.", "stage")
        self._slots = gauge("stage_slots", "Slots in all.", "stage")

        self.score = histogram("switch_score", "The controller's scores.", SCORES)()
        self.threshold = gauge("threshold", "The threshold in force; NaN with no controller.")()
        self.controller = gauge("controller_state", "1 for the present state.", "state")
        self.expected_rate = gauge("expected_slow_call_rate", "On the controller's own pool.")()
        self.reloads = count("controller_reloads", "Changes of the controller.", "result")
        self.over_budget = gauge("budget_raised_threshold", "1 while off the certified point.")()
        self.endings = count("reasoning_endings", "Traces, by end and answer.", "reason", "source")
        self.stopped_at = histogram("reasoning_stopped_at_tokens", "Stop positions.", TOKENS)()

        self.audits = count("audits", "Shortcuts checked against the slow stage.", "result")
        self.disagreement = gauge("audit_disagreement_ratio", "With its 95% interval.", "bound")
        self.shadow = count("shadow_decisions", "What the policy would do.", "route", "result")
        self.recordings = count("recordings", "Requests kept for a pool.", "result")
        self.failed_batches = gauge("failed_batches", "Batches that ended in an error.")()

        self.workload_requests = count("workload_requests", "Answered.", "workload", "route")
        self.workload_tokens = count(
            "workload_generated_tokens", "For serving or for learning.", "workload", "use"
        )
        self._workload_baseline = count(
            "workload_always_slow_tokens", "Measured on traces, or estimated.", "workload", "basis"
        )
        self.workload_disagreement = gauge(
            "workload_disagreement_ratio", "In audits, with its 95% interval.", "workload", "bound"
        )

        self.phase = gauge("workload_phase", "1 for the present one.", "workload", "phase")
        self.loss = gauge("workload_loss", "Its bound and its limit.", "workload", "figure")
        self.drawn_share = gauge("workload_drawn_share", "Shadowed or audited.", "workload")
        self.reviews = gauge("workload_waiting_reviews", "Useful ones.", "workload")
        self.back_offs = count("workload_back_offs", "Returns to always-slow.", "workload")
        self.learning_steps = count("learning_steps", "The learner's steps.", "result")

        self.labels = count("classified_texts", "Classified texts.", "result")
        self.blocks = histogram("classifier_blocks", "Blocks run for a text.", BLOCKS)()

        # A series that starts at zero lets rate() see its first increase.
        for reason in get_args(Reason):
            released = reason in RELEASES
            self.requests("fast" if released else "slow", reason)
        for error in (IdprError, WorkerError, Overloaded, BudgetSpent):
            self.failures(error.code)
        for result in ("agreed", "disagreed", "unjudged", "failed"):
            self.audits(result)
        for stage in stages:
            self._stage_latency(stage)
            for kind in (*get_args(Kind), "timeout", "refused"):
                self._worker_errors(stage, kind)
            for purpose in get_args(Purpose):
                self.charge([Spend(stage, purpose)])
        for result in ("stored", "failed"):
            self.recordings(result)
        for result in ("taken", "failed"):
            self.learning_steps(result)
        for result in ("loaded", "refused"):
            self.reloads(result)

    @property
    def slow_rate(self) -> float:
        return sum(self._recent) / max(1, len(self._recent))

    def watch(self, stage: str, admission: Admission | StageAdmission) -> None:
        self._running(stage).set_function(lambda: admission.running)
        self._queued(stage).set_function(lambda: admission.waiting)
        self._slots(stage).set(admission.slots)

    def routed(self, slow: bool) -> None:
        self.seen += 1
        self._recent.append(slow)
        if slow:
            self.slow_calls.inc()

    def always_slow(self, workload: str, basis: str, tokens: float) -> None:
        self.baseline += tokens
        self._baseline.inc(tokens)
        self._workload_baseline(workload, basis).inc(tokens)

    def charge(self, bill: Iterable[Spend]) -> None:
        for spend in bill:
            labels, cost = (spend.stage, spend.purpose), self._prices.cost(spend)
            self._prompt(*labels).inc(spend.prompt_tokens)
            self._cached(*labels).inc(spend.cached_tokens)
            self._generated(*labels).inc(spend.tokens)
            self._cost(*labels).inc(cost)
            self.generated += spend.tokens
            self.spent += cost
            if spend.error:
                self._worker_errors(spend.stage, spend.error).inc()
            elif spend.seconds is not None and spend.purpose in ("answer", "discarded"):
                self._stage_latency(spend.stage).observe(spend.seconds)

    def _counter(self, name: str, text: str, *labels: str) -> Callable[..., Counter]:
        return self._declare(Counter, name, text, labels)

    def _gauge(self, name: str, text: str, *labels: str) -> Callable[..., Gauge]:
        return self._declare(Gauge, name, text, labels)

    def _histogram(
        self, name: str, text: str, buckets: tuple[float, ...], *labels: str
    ) -> Callable[..., Histogram]:
        return self._declare(Histogram, name, text, labels, buckets=buckets)

    def _declare(
        self, kind: Any, name: str, text: str, labels: tuple[str, ...], **options: Any
    ) -> Callable[..., Any]:
        metric = kind(name, text, labels, namespace="idpr", registry=self.registry, **options)
        return cache(metric.labels) if labels else lambda: metric
