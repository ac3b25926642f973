"""Choose the operating point that an objective asks for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from idpr.calibration import (
    CONFIDENCE,
    all_passing,
    mean_is_below,
    mean_upper_bound,
    size_to_certify,
)
from idpr.policy.controller import Certificate
from idpr.policy.model import Floats
from idpr.pools.splits import CALIBRATION_SHARE
from idpr.profiles import Objective
from idpr.training.frontier import ALWAYS_ESCALATES, GridIndex, PointGrid, unravel
from idpr.training.held_out import FIRST_STOP, FULL, Array, HeldOutResults, Point, join
from idpr.training.looks import confidence_of_look
from idpr.training.segments import ALLOWANCE, LEAST_ROWS, sacrificed, segments

TIE = 5e-4  # of two points as close as this in accuracy, the cheaper is the better
TELLING, USUAL_POOL = 100, 1000  # problems: to judge a pair by, and to certify on
PROVABLE = 0.5  # of the limit: the true loss at which a usual pool can certify
WORTHWHILE = 0.1  # the saving for which the needed size of a pool is estimated


@dataclass(frozen=True, slots=True)
class SelectedPoint:
    point: Point
    certificate: Certificate | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class PointSelector:
    """The held-out results on which a point is chosen; without calibration, it is an estimate."""

    tuning: HeldOutResults
    calibration: HeldOutResults | None
    prices: Floats
    sources: Sequence[str] = ("",)
    look: int = 1

    def select(self, objective: Objective, gives_up: bool = False) -> SelectedPoint:
        if objective.max_loss is not None:
            return self._within_loss(objective.max_loss, gives_up)
        # The tuning folds' scorers learnt from less, and score lower than those that are served.
        rules = Point(per_call=objective.max_slow_tokens is None, gives_up=True)
        grid = PointGrid.of(self.calibration or self.tuning, self.prices, rules)
        selection = within_budget(objective, grid)
        return replace(selection, notes=selection.notes + _slow_is_worse(self._both()))

    def _both(self) -> HeldOutResults:
        if self.calibration is None:
            return self.tuning
        return join([self.tuning, replace(self.calibration, rivals={})])

    def _within_loss(self, limit: float, gives_up: bool) -> SelectedPoint:
        grid = self._better_grid(limit, gives_up)
        path, notes = grid.path(), _slow_is_worse(self.tuning)
        if not path:
            note = "No operating point is cheaper than always-slow."
            if len(np.unique(self.tuning.unit)) < TELLING:
                note += f" So few problems say little: about {USUAL_POOL:,} in the pool would tell."
            return SelectedPoint(Point(), None, (note, *notes))
        if notes:
            notes += (
                "Matching it would be no aim, so the search ends at the most accurate point.",
            )
            right = grid.smooth_right
            path = path[: 1 + max(range(len(path)), key=lambda n: (right[path[n]].round(9), n))]

        if self.calibration is None:
            least = grid.always_slow_right - limit - 1e-9
            passed = all_passing(path, lambda index: grid.right[index] >= least)
            failure = "Every shortcut loses more than the limit."
        else:
            passed, failure = self._certified(self.calibration, grid, path, limit)
        if not passed:
            return SelectedPoint(Point(), None, (failure, *notes))
        by_cost = sorted(passed, key=lambda index: grid.cost[index])
        selection = self._fairest([grid.point(index) for index in by_cost], limit)
        return replace(selection, notes=selection.notes + notes)

    def _better_grid(self, limit: float, gives_up: bool) -> PointGrid:
        """Choose between gates and the stop rule alone, as drafts may cost more than they save."""
        gated = PointGrid.of(self.tuning, self.prices, Point(gives_up=gives_up))
        if self.tuning.slow_alone is None:
            return gated
        alone = PointGrid.of(self.tuning, self.prices, Point(skips_drafts=True))
        loss = limit if self.calibration is None else PROVABLE * limit
        return min(gated, alone, key=lambda grid: grid.least_cost(loss))

    def _certified(
        self, calibration: HeldOutResults, grid: PointGrid, path: list[GridIndex], limit: float
    ) -> tuple[list[GridIndex], str]:
        """Give the points that pass on the calibration split, and what to say if none does."""

        def needed_units(index: GridIndex, look: int) -> float:
            point, confidence = grid.point(index), confidence_of_look(look)
            losses = self.tuning.unit_losses(self.tuning.play(point).right)
            high = self._highest_loss(point)
            return size_to_certify(losses, limit, confidence, high=high) or math.inf

        def passes(index: GridIndex) -> bool:
            point = grid.point(index)
            losses = calibration.unit_losses(calibration.play(point).right)
            confidence, high = confidence_of_look(self.look), self._highest_loss(point)
            return mean_is_below(losses, limit, confidence, high=high)

        units = len(np.unique(calibration.unit))
        sizes = [needed_units(index, self.look) for index in path]
        # A failure ends the sequence, so it starts where the calibration split has power enough.
        start = next(n for n, size in enumerate(sizes) if size <= max(units, min(sizes)))
        passed = all_passing(path[start:], passes)
        if passed:
            return passed, ""
        sizes = [needed_units(index, self.look + 1) for index in path]
        most = (1 - WORTHWHILE) * grid.always_slow_cost
        useful = [size for size, at in zip(sizes, path, strict=True) if grid.cost[at] <= most]
        needed = min(useful, default=math.inf)
        problems = len(np.unique(calibration.problem))
        return [], _shortfall(needed if math.isfinite(needed) else min(sizes), units, problems)

    def _fairest(self, passed: Sequence[Point], limit: float) -> SelectedPoint:
        """Take the first point, of those that passed, that sacrifices nothing for the mean."""
        results = self._both()
        judged = segments(results, self.sources, LEAST_ROWS)
        notes: tuple[str, ...] = ()
        for point in passed:
            losses = results.losses(results.play(point).right)
            segment = sacrificed(judged, losses, results.unit, limit)
            if segment and not notes:
                most = f"{100 * ALLOWANCE * limit:g} points"
                notes = (f"A cheaper point would lose over {most} on {segment}.",)
            if segment:
                continue
            if self.calibration is None:
                return SelectedPoint(point, None, notes)
            # The test weighs all groups of twins alike, and large ones may be the ones that lose.
            right = self.calibration.play(point).right
            if self.calibration.losses(right).mean() <= limit:
                return SelectedPoint(
                    point, self._certificate(self.calibration, point, limit), notes
                )
        return SelectedPoint(Point(), None, ("No shortcut is fair to all of the pool.", *notes))

    def _certificate(self, calibration: HeldOutResults, point: Point, limit: float) -> Certificate:
        losses = calibration.unit_losses(calibration.play(point).right)
        confidence, high = confidence_of_look(self.look), self._highest_loss(point)
        return Certificate(
            max_loss=limit,
            confidence=CONFIDENCE,
            problems=len(np.unique(calibration.problem)),
            loss=float(losses.mean()),
            bound=min(limit, mean_upper_bound(losses, confidence, high=high)),
            units=len(losses),
        )

    def _highest_loss(self, point: Point) -> float:
        """Only a stop can lose on a right draft, whose trace may stand for several."""
        if point.level < FIRST_STOP:
            return 1.0
        tested = self.calibration or self.tuning
        return 1 / float(tested.slow_probability.min())


def within_budget(objective: Objective, grid: PointGrid) -> SelectedPoint:
    by_rate = objective.max_slow_tokens is None
    spent = grid.slow_rate if by_rate else grid.slow_tokens
    if objective.target_slow_rate is not None:
        budget = objective.target_slow_rate
        miss = np.abs(spent - budget)
        allowed = miss <= miss.min() + 1e-9
    else:
        budget = objective.max_slow_rate or objective.max_slow_tokens or 0.0
        allowed = spent <= max(budget, spent.min()) + 1e-9
    index = _best(grid.smooth_right, grid.cost, allowed)
    notes: tuple[str, ...] = ()
    if spent.min() > budget + 1e-9:
        least = spent.min()
        taken = f"{least:.1%} of requests" if by_rate else f"{least:.0f} slow tokens a request"
        notes = (
            "The budget cannot be met: unfamiliar requests and drafts that are unreadable or "
            f"provably wrong always escalate, and they alone take {taken}.",
        )
    return SelectedPoint(Point() if index == ALWAYS_ESCALATES else grid.point(index), None, notes)


def _best(right: Floats, cost: Floats, allowed: Array) -> GridIndex:
    good = allowed & (right >= right[allowed].max() - TIE)
    return unravel(int(np.argmin(np.where(good, cost, np.inf))), cost)


def _slow_is_worse(results: HeldOutResults) -> tuple[str, ...]:
    slow, fast = results.slow.right[:, FULL].mean(), results.drafts.right.mean(axis=0).max()
    if slow >= fast:
        return ()
    return (
        f"The slow stage is worse on average than the fast one ({slow:.1%} against {fast:.1%}): "
        f"{results.cut_off.mean():.1%} of its replies are cut off and "
        f"{results.unreadable.mean():.1%} unreadable.",
    )


def _shortfall(needed: float, units: int, problems: int) -> str:
    """Say why nothing passed, given the independent units that a useful point would need."""
    twins = f" in {units:,} groups of twins" if units < problems else ""
    start = (
        f"Nothing can be certified on {problems:,} calibration problems{twins}, "
        "so always-slow is kept."
    )
    pool_per_unit = problems / units / CALIBRATION_SHARE
    if math.isfinite(needed):
        more = math.ceil(max(needed - units, units / 2) * pool_per_unit / 10) * 10
        return (
            f"{start} About {more:,} more problems in the pool should do; "
            "--uncertified takes the estimate instead."
        )
    if units < TELLING:
        lacking = USUAL_POOL - round(units / CALIBRATION_SHARE, -1)
        return f"{start} So few say little: try about {lacking:,.0f} more problems in the pool."
    return (
        f"{start} Every shortcut is estimated to lose more than the limit, so more problems "
        "are unlikely to help: raise --max-loss or improve the fast stage."
    )
