"""Order operating points into one path, from always-slow to the cheapest."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from idpr.policy.model import Floats
from idpr.training.held_out import FIRST_STOP, FULL, NEVER_RELEASED, Array, HeldOutResults, Point
from idpr.training.usage import GENERATED

GridIndex = tuple[int, int, int]  # of the earlier gates' thresholds, the last gate's, and the level
ALWAYS_ESCALATES: GridIndex = (0, 0, 0)
EARLY_STEPS, STEPS = 40, 500
STRIDE = (1, 3, 1)  # from one point of the path to the next
# Neighbours on each side that are averaged, so that the path does not chase lucky rows.
SMOOTHING = (2, 20, 3)


@dataclass(frozen=True, slots=True)
class PointGrid:
    """The means of held-out results over a grid of operating points."""

    early: Floats  # thresholds, by index and stage
    last: Floats
    right: Floats
    smooth_right: Floats
    slow_rate: Floats
    slow_tokens: Floats
    cost: Floats
    always_slow_right: float
    always_slow_cost: float
    rules: Point  # how all of its points score, and whether they give up

    @classmethod
    def of(cls, results: HeldOutResults, prices: Floats, rules: Point) -> "PointGrid":
        drafts, slow = results.drafts, results.slow_results(rules)
        *earlier, scores = (
            np.where(
                results.releases(stage, NEVER_RELEASED, rules),
                drafts.scores[:, stage, int(rules.per_call)],
                NEVER_RELEASED,
            )
            for stage in range(drafts.right.shape[1])
        )
        columns = [_thresholds(each, EARLY_STEPS, rules) for each in earlier]
        early = np.column_stack(columns) if columns else np.zeros((1, 0))
        last, order = _thresholds(scores, STEPS, rules), np.argsort(scores)
        cuts = np.searchsorted(scores[order], last)

        def mean_of_released(values: Array) -> Any:
            """Give what the rows that each of the last gate's thresholds releases add to a mean."""
            sums = np.cumsum(values[order], axis=0, dtype=float)
            return np.vstack([np.zeros_like(sums[:1]), sums])[cuts] / len(results)

        def mean_of_escalated(values: Array) -> Any:
            return values.mean(axis=0, dtype=float) - mean_of_released(values)

        slow_cost, layers, doubts = slow.tokens @ prices[-1], [], []
        for thresholds in early:
            # With the last gate releasing nothing; then take away what each threshold releases.
            played = results.play(replace(rules, thresholds=(*thresholds, -1.0), level=FULL))
            waiting = played.slow[:, None]
            doubts.append(np.linalg.norm(results.losses(played.right)) / len(results))
            right = np.where(waiting, slow.right, played.right[:, None]).mean(axis=0)
            right = right + mean_of_released(waiting * (drafts.right[:, -1:] - slow.right))
            tokens = mean_of_escalated(waiting * slow.tokens[..., GENERATED])
            rate = np.broadcast_to(mean_of_escalated(waiting), tokens.shape)
            draft_cost = (played.tokens[:, :-1] * prices[:-1]).sum() / len(results)
            layers.append(
                (right, rate, tokens, mean_of_escalated(waiting * slow_cost) + draft_cost)
            )
        right, rate, tokens, cost = map(np.array, zip(*layers, strict=True))
        # Among so many thresholds some are lucky, so an earlier gate's releases must be better
        # than waiting for the next draft by their standard error.
        smooth_right = _smooth(right) - np.array(doubts)[:, None, None]
        always = results.play(Point())
        baseline = float(always.right.mean()), float(always.cost(prices).mean())
        return cls(early, last, right, smooth_right, rate, tokens, cost, *baseline, rules)

    def point(self, index: GridIndex) -> Point:
        early, last, level = index
        if self.rules.skips_drafts:
            return replace(self.rules, level=level)
        thresholds = (*self.early[early].tolist(), float(self.last[last]))
        return replace(self.rules, thresholds=thresholds, level=level)

    def least_cost(self, loss: float) -> float:
        """Of the points that are estimated to lose no more than this."""
        within = self.smooth_right >= self.always_slow_right - loss - 1e-9
        return float(self.cost[within].min(initial=np.inf))

    def path(self) -> list[GridIndex]:
        """Go through the points that are best at some price of a token, leaving no gaps."""
        corners = [ALWAYS_ESCALATES, *_hull(_smooth(self.cost), self.smooth_right)]
        path: dict[GridIndex, None] = {}
        for start, end in pairwise(corners):
            steps = int(np.ceil(np.max(np.abs(np.subtract(end, start)) / STRIDE)))
            for early, last, level in np.linspace(start, end, steps + 1).round().astype(int):
                path[int(early), int(last), int(level)] = None
        return [index for index in path if self.cost[index] < self.always_slow_cost * (1 - 1e-6)]

    def points_along_path(self, count: int) -> list[Point]:
        """Pick at most so many, evenly spaced."""
        path = self.path()
        picks = np.linspace(0, len(path) - 1, min(count, len(path))).round().astype(int)
        return [self.point(path[pick]) for pick in picks]


def _smooth(grid: Floats) -> Floats:
    """Average along each axis; the edges stay as they are, and so do the levels without stops."""
    smoothed = grid.copy()
    for axis, reach in enumerate(SMOOTHING):
        part = np.moveaxis(smoothed[..., FIRST_STOP:] if axis == 2 else smoothed, axis, 0)
        if len(part) > reach:
            ends = ((reach, reach), (0, 0), (0, 0))
            padded = np.pad(part, ends, "reflect", reflect_type="odd")
            part[:] = np.lib.stride_tricks.sliding_window_view(padded, 2 * reach + 1, 0).mean(-1)
    return smoothed


def _thresholds(scores: Floats, steps: int, rules: Point) -> Floats:
    """Space thresholds evenly over the rows, from releasing none to releasing all."""
    usable = scores[scores < NEVER_RELEASED]
    if not len(usable):
        return np.full(steps + 1, -1.0)
    # Past the likely drafts' scores a threshold would only look bolder than it is.
    highest = 1.0 if rules.gives_up else usable.max() + 1e-6
    return np.concatenate([[-1], np.quantile(usable, np.arange(1, steps) / steps), [highest]])


def _hull(cost: Floats, right: Floats) -> list[GridIndex]:
    """Give the corners of the upper concave hull, from the most accurate to the cheapest."""
    costs, rights = (cost / (cost.max() or 1)).ravel().round(9), right.ravel().round(9)
    order = np.lexsort((-rights, costs))
    record = np.maximum.accumulate(rights[order])
    hull: list[int] = []
    for new in order[np.append(True, record[1:] > record[:-1])].tolist():
        while len(hull) > 1:
            first, middle = hull[-2:]
            rise = (rights[middle] - rights[first]) * (costs[new] - costs[first])
            if rise > (rights[new] - rights[first]) * (costs[middle] - costs[first]):
                break
            hull.pop()
        hull.append(new)
    return [unravel(flat, cost) for flat in reversed(hull)]


def unravel(flat: int, grid: Floats) -> GridIndex:
    early, last, level = map(int, np.unravel_index(flat, grid.shape))
    return early, last, level
