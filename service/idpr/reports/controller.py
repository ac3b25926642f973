"""All that a report on a controller says, before it becomes a table, JSON or a page."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from idpr.calibration import Interval, mean_interval
from idpr.policy.controller import Certificate, Controller, Measure
from idpr.records import Price
from idpr.reports.methods import MethodFigures, compare, play_methods, play_rival, rankings
from idpr.training.fit_results import FitResults
from idpr.training.held_out import (
    ANSWERED,
    CONFIRMED,
    GAVE_UP,
    Array,
    HeldOutResults,
    MethodResults,
    Point,
)
from idpr.training.operating import curve_points
from idpr.training.segments import segments, source_rows
from idpr.training.usage import CACHED, PROMPT, is_priced, price_table, prices_of, relative_sizes

MOST_SOURCES = 12  # on which the methods are compared
MOST_LISTED = 200  # sources whose loss is given, however small they are
LEAST_ROWS = 20  # of a segment that may be called the worst
DAY = 86_400  # seconds


@dataclass(frozen=True, slots=True)
class DailyTraffic:
    """Prices are for a million tokens; every draft stage has the fast ones."""

    requests_per_day: float
    fast_prompt_price: float = 0.0
    fast_output_price: float = 0.0
    slow_prompt_price: float = 0.0
    slow_output_price: float = 0.0


@dataclass(frozen=True, slots=True)
class Bill:
    daily_cost: float | None  # None without prices
    slow_tokens_per_second: float


@dataclass(frozen=True, slots=True)
class CurveSpot:
    """One point of a method's curve, in means a request."""

    slow_tokens: float
    tokens: float
    accuracy: float


@dataclass(frozen=True, slots=True)
class SegmentLoss:
    """What the policy loses against always-slow on one source or band of length."""

    name: str
    problems: int
    loss: Interval


@dataclass(frozen=True, slots=True)
class ControllerReport:
    summary: str
    certified: bool
    certificate: Certificate | None
    objective: dict[str, float]
    task: str
    models: dict[str, str]  # by stage
    measure: Measure
    problems: int
    rows: int
    scorers: list[str]
    thresholds: list[float]
    notes: list[str]
    segments: list[SegmentLoss]  # the worst first
    other_sources: list[SegmentLoss]  # those too small to be judged, or the only one
    methods: dict[str, MethodFigures]
    sources: dict[str, dict[str, MethodFigures]]
    source_problems: dict[str, int]
    events: dict[str, float]  # shares of the requests
    write_up_tokens: float  # a request: the part of the policy's that `answer_only` spares
    curves: dict[str, list[CurveSpot]]
    traffic: DailyTraffic | None
    bill: dict[str, Bill]

    def as_json(self) -> Any:
        """Name each figure by the report's measure, so that agreement never passes for accuracy."""
        data = msgspec.to_builtins(self)
        records = [spot for curve in data["curves"].values() for spot in curve]
        for table in (data["methods"], *data["sources"].values()):
            records += table.values()
        for record in records:
            record[self.measure] = record.pop("accuracy")
        return data


def make_report(
    controller: Controller, results: FitResults, traffic: DailyTraffic | None = None
) -> ControllerReport:
    test, point = results.test, results.point
    models = {each.stage: each.model for each in results.header.fingerprints}
    policy = test.play(point)
    methods = play_methods(test, policy, list(models))
    sources = _largest_sources(results)
    stopped = test.endings(point)
    events = {
        "unfamiliar": ~test.familiar,
        "slow_cut_off": test.cut_off,
        "slow_unreadable": test.unreadable,
        "stopped_answered": np.isin(stopped, (ANSWERED, CONFIRMED)) / test.slow_probability,
        "stopped_gave_up": (stopped == GAVE_UP) / test.slow_probability,
    }
    judged = segments(test, results.sources, LEAST_ROWS)
    by_source = source_rows(test, results.sources, _by_size(test)[:MOST_LISTED])
    unjudged = {name: rows for name, rows in by_source.items() if name not in judged}
    summary, outdated = controller.summary, controller.outdated()
    bill, price_notes = _bills(methods, traffic, results) if traffic else ({}, [])
    return ControllerReport(
        summary=f"{outdated} Its fit said: {summary}" if outdated else summary,
        certified=controller.certified,
        certificate=controller.certificate if controller.certified else None,
        objective=controller.objective,
        task=results.parts.task,
        models=models,
        measure=results.measure,
        problems=len(np.unique(test.problem)),
        rows=len(test),
        scorers=[gate.scorer.kind for gate in controller.policy.gates],
        thresholds=list(point.thresholds),
        notes=[*controller.notes, *_notes(results), *_size_notes(results), *price_notes],
        segments=_losses(test, policy, judged),
        other_sources=_losses(test, policy, unjudged),
        methods=compare(methods, test.unit, slice(None)),
        sources={name: compare(methods, test.unit, rows) for name, rows in sources.items()},
        source_problems={name: len(np.unique(test.problem[at])) for name, at in sources.items()},
        events={name: float(rows.mean()) for name, rows in events.items()},
        write_up_tokens=float(test.write_ups(point).mean()),
        curves={"policy": [spot(test.play(each)) for each in curve_points(results)]}
        | rival_curves(test),
        traffic=traffic,
        bill=bill,
    )


def spot(played: MethodResults) -> CurveSpot:
    means = (float(each.mean()) for each in (played.slow_tokens, played.generated, played.right))
    return CurveSpot(*means)


def rival_curves(results: HeldOutResults) -> dict[str, list[CurveSpot]]:
    counts = np.linspace(0, len(results), 41)
    return {
        name: [spot(play_rival(results, name, ranking, count)) for count in counts]
        for name, ranking in rankings(results).items()
    }


def _by_size(test: HeldOutResults) -> list[int]:
    """Give the numbers of the sources that have test rows, the largest first."""
    counts = np.bincount(test.source)
    return [number for number in np.argsort(-counts, kind="stable").tolist() if counts[number]]


def _largest_sources(results: FitResults) -> dict[str, Array]:
    largest = _by_size(results.test)[:MOST_SOURCES]
    if len(largest) < 2:
        return {}
    return {results.sources[n] or "(none)": results.test.source == n for n in largest}


def _losses(
    test: HeldOutResults, policy: MethodResults, parts: dict[str, Array]
) -> list[SegmentLoss]:
    losses, found = test.losses(policy.right), []
    for name, rows in parts.items():
        loss = mean_interval(losses[rows], test.unit[rows])
        found.append(SegmentLoss(name, len(np.unique(test.problem[rows])), loss))
    return sorted(found, key=lambda each: -each.loss.mean)


def _bills(
    methods: dict[str, MethodResults], traffic: DailyTraffic, results: FitResults
) -> tuple[dict[str, Bill], list[str]]:
    """Bill each method at the prices given, or else the pool's, and note a stage that has none."""
    fast = Price(prompt=traffic.fast_prompt_price, output=traffic.fast_output_price)
    slow = Price(prompt=traffic.slow_prompt_price, output=traffic.slow_output_price)
    stages = results.header.stages
    prices = price_table([fast] * (len(stages) - 1) + [slow])
    if not prices.any():
        prices = price_table(results.header.prices.get(stage, Price()) for stage in stages)
    requests, bills = traffic.requests_per_day, {}
    for name, played in methods.items():
        daily_cost = float(requests * played.cost(prices).mean() / 1e6) if prices.any() else None
        bills[name] = Bill(daily_cost, float(requests * played.slow_tokens.mean() / DAY))
    free = [stage for stage, own in zip(stages, prices, strict=True) if not own.any()]
    notes = [f"The {stage} stage has no price, so the bill counts it as free." for stage in free]
    return bills, notes if prices.any() else []


def _size_notes(results: FitResults) -> list[str]:
    """Say how cost was counted, where a cheaper policy may well generate more tokens."""
    header, sizes = results.header, relative_sizes(results.header)
    if is_priced(header) or (sizes == 1).all():
        return []
    weights = ", ".join(
        f"{stage} {size:.2g}" for stage, size in zip(header.stages, sizes, strict=True)
    )
    policy, always = (
        results.test.play(point).cost(prices_of(header)).mean()
        for point in (results.point, Point())
    )
    return [
        f"With no prices set, each token is weighed by the size of its model ({weights}). "
        f"Counted so, the policy costs {policy / always:.1%} of what always-slow does."
    ]


def _notes(results: FitResults) -> list[str]:
    test = results.test
    notes = [
        f"Outcomes that {why} are left out: {count:,}." for why, count in results.left_out.items()
    ]
    if results.look > 1:
        notes.append(
            f"This is fit number {results.look} of a growing pool. All of them share the 5% chance "
            "of a false certificate, so this one was held to a stricter test."
        )
    if results.retested:
        notes.append("The first sentence is from the fit; every other figure is from this pool.")
    if results.measure == "agreement":
        notes.append(
            "Where the pool has no gold answer or verdict, figures are of agreement with the slow "
            "stage, which may itself be wrong: every such disagreement counts as a loss."
        )
    judge = results.judge
    if judge:
        notes.append(
            f"The judge {judge.model} accepted {judge.accepted:,} of {judge.decoys:,} replies to "
            "other problems."
        )
    if (test.slow_probability < 1).any():
        notes.append(
            "Right drafts have a trace only by a random draw, so the slow stage's figures are "
            "weighted estimates."
        )
    notes += [
        f"The {stage} stage's tokens are estimated from its text."
        for stage in results.header.estimated_tokens
    ]
    reads_again = test.slow.tokens[..., PROMPT].any() and not test.slow.tokens[..., CACHED].any()
    if results.parts.stop and reads_again:
        notes.append(
            "The slow worker reported no cached tokens, so each probe is charged for reading its "
            "trace again. On vLLM, record with --enable-prompt-tokens-details."
        )
    blind = [name for name, scores in test.rivals.items() if len(set(scores)) == 1]
    if blind:
        notes.append(f"Without evidence to rank by, these equal random: {', '.join(blind)}.")
    return notes
