"""Fit on recorded requests, and measure what the fit would have done with later ones."""

import zlib
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from idpr.pools.headers import Header
from idpr.pools.reviews import Disagreement, disagreement, is_graded, share_verdicts
from idpr.pools.store import Pool
from idpr.records import Price
from idpr.tasks import Task, task_of
from idpr.training.evaluation import evaluate
from idpr.training.examples import Example, grade_pool
from idpr.training.frontier import ALWAYS_ESCALATES, PointGrid
from idpr.training.held_out import FULL, Array, HeldOutResults, Point
from idpr.training.learning import FitOptions, learn
from idpr.training.online.progress import DrawnRequest
from idpr.training.online.trial import Candidates, MeasuredRows, Spending
from idpr.training.usage import GENERATED, is_priced, price_table, prices_of, token_counts

POINTS = 48
OPTIONS = FitOptions(scorers=("confidence", "linear"), rivals=False, may_release_prose=False)


class RecordedTraffic:
    def __init__(self, rows: Sequence[DrawnRequest], header: Header, task: Task) -> None:
        self._header = header
        self._task = task
        self._stages = header.stages
        self._rows = {row.number: row for row in sorted(rows, key=lambda row: row.number)}
        self._share_verdicts()

    def later(self, after: int) -> list[int]:
        return [number for number in self._rows if number > after]

    def whole(self, numbers: Sequence[int]) -> list[int]:
        return [number for number in numbers if number in self._rows and self._is_whole(number)]

    def undrafted(self, numbers: Sequence[int]) -> list[int]:
        traced = [number for number in numbers if number in self._rows and self._has_trace(number)]
        return [number for number in traced if not self._is_whole(number)]

    def verdicts(self, numbers: Sequence[int]) -> Array:
        return np.array([self._verdict(n) if n in self._rows else 0 for n in numbers], np.int64)

    def fit(self, numbers: Sequence[int]) -> Candidates:
        examples = self._examples([self._rows[number] for number in numbers])
        # Repeats of a question share a fold, or the folds would flatter what was learnt by heart.
        units = {name: n for n, name in enumerate(dict.fromkeys(e.problem.id for e in examples))}
        is_varied = len(units) >= len(examples) / 10
        examples = [
            replace(each, unit=units[each.problem.id] if is_varied else place)
            for place, each in enumerate(examples)
        ]
        parts, tuning = learn(examples, self._task, self._header, OPTIONS)
        grid = PointGrid.of(tuning, prices_of(self._header), Point())
        points = tuple(grid.points_along_path(POINTS) or [grid.point(ALWAYS_ESCALATES)])
        return Candidates(parts, points, len(examples))

    def measure(
        self, candidates: Candidates, numbers: Sequence[int]
    ) -> tuple[MeasuredRows, Spending]:
        whole = np.array([self._is_whole(number) for number in numbers], dtype=bool)
        shape = (len(numbers), len(candidates.points))
        measured = MeasuredRows(
            number=np.array(numbers, dtype=np.int64),
            words=np.zeros(len(numbers), np.int32),
            whole=whole,
            verdict=np.where(whole, self.verdicts(numbers), 0),
            differs=np.ones(shape, dtype=bool),
            losses=np.ones(shape, np.int8),
        )
        rows = [self._rows[number] for number in measured.number[whole].tolist()]
        if not rows:
            return measured, Spending(0.0, 0.0, 0.0, 0.0, np.zeros(shape[1]), np.zeros(shape[1]))

        results = evaluate(candidates.parts, self._examples(rows), self._header)
        judged = measured.judged[whole]
        measured.words[whole] = results.words
        measured.losses[whole] = _losses(results, candidates)
        measured.differs[:] = measured.losses != 0
        if judged.any():
            bare = self._examples([_unjudged(rows[place]) for place in np.flatnonzero(judged)])
            worst = _losses(evaluate(candidates.parts, bare, self._header), candidates)
            measured.differs[measured.judged] |= worst != 0
        return measured, self._spending(results, candidates, rows)

    def overhead(self, numbers: Sequence[int]) -> float:
        """Estimate what drafts and probes add to always-slow's cost, before there is a fit."""
        prices, added, slow = self._prices(), 0.0, 0.0
        for example in self._examples([self._rows[number] for number in numbers]):
            assert example.slow
            drafts = [token_counts([draft.reply]) for draft in example.drafts]
            probes = token_counts(p.reply for p in example.outcome.stages[self._stages[-1]].probes)
            added += float((np.array([*drafts, probes]) * prices).sum())
            slow += float(example.slow.tokens @ prices[-1])
        return added / slow if slow else 0.0

    def reviews(self, numbers: Sequence[int]) -> list[int]:
        """Keep the rows that have a disagreement to judge, and of its repeats only the first."""
        first: dict[Hashable, int] = {}
        for number in self.whole(numbers):
            found = None if self._verdict(number) else self._disagreement(number)
            if found:
                first.setdefault(found.key, number)
        return list(first.values())

    def request_id(self, number: int) -> str:
        return self._rows[number].outcome.request_id

    def _disagreement(self, number: int) -> Disagreement | None:
        row = self._rows[number]
        return disagreement(self._task, row.problem, row.outcome, self._stages)

    def _share_verdicts(self) -> None:
        """Let a verdict stand for each repeat of its request that has the same two answers."""
        repeats: defaultdict[str, list[DrawnRequest]] = defaultdict(list)
        for row in self._rows.values():
            repeats[row.problem.id].append(row)
        for rows in (each for each in repeats.values() if len(each) > 1):
            outcomes = [row.outcome for row in rows]
            shared = share_verdicts(self._task, rows[0].problem, outcomes, self._stages)
            for row, outcome in zip(rows, shared, strict=True):
                self._rows[row.number] = replace(row, outcome=outcome)

    def _spending(
        self, results: HeldOutResults, candidates: Candidates, rows: Sequence[DrawnRequest]
    ) -> Spending:
        prices = self._prices()
        weight = np.array([1 / (row.outcome.draw_probability or 1) for row in rows])
        played = [results.play(point) for point in candidates.points]
        probes = [
            token_counts(probe.reply for probe in row.outcome.stages[self._stages[-1]].probes)
            for row in rows
        ]
        in_full = (results.drafts.tokens * prices[:-1]).sum(axis=(1, 2))
        in_full += (results.slow.tokens[:, FULL] + probes) @ prices[-1]
        return Spending(
            requests=float(weight.sum()),
            slow_tokens=float(weight @ results.always_slow[:, GENERATED]),
            always_slow=float(weight @ results.always_slow @ prices[-1]),
            in_full=float(weight @ in_full),
            by_point=np.array([weight @ each.cost(prices) for each in played]),
            escalated=np.array([weight @ each.slow for each in played]),
        )

    def _prices(self) -> Array:
        """Cost is in money where the workers have prices, and else in generated tokens."""
        if is_priced(self._header):
            return prices_of(self._header)
        return price_table([Price(output=1.0)] * len(self._stages))

    def _examples(self, rows: Sequence[DrawnRequest]) -> list[Example]:
        # Each row keeps its own problem, as a gold answer may have come for only one repeat.
        problems = {str(row.number): row.problem for row in rows}
        outcomes = [replace(row.outcome, id=str(row.number), origin="sampled") for row in rows]
        return grade_pool(Pool(self._header, problems, outcomes), self._task).examples

    def _has_trace(self, number: int) -> bool:
        slow = self._rows[number].outcome.stages.get(self._stages[-1])
        return slow is not None and slow.reply.finish_reason in ("stop", "length")

    def _is_whole(self, number: int) -> bool:
        row = self._rows[number]
        return (
            self._has_trace(number)
            and row.outcome.stages.keys() >= set(self._stages)
            and task_of(row.problem.conversation, self._task) is self._task
        )

    def _verdict(self, number: int) -> int:
        problem, outcome = self._rows[number].problem, self._rows[number].outcome
        gold = problem.gold and self._task.read_gold(problem.gold, problem.conversation)
        if not gold and not is_graded(outcome):
            return 0
        grades = sorted((name, attempt.correct) for name, attempt in outcome.stages.items())
        return 1 + zlib.crc32(ascii((gold, grades)).encode())


def _losses(results: HeldOutResults, candidates: Candidates) -> Array:
    by_point = [results.losses(results.play(point).right) for point in candidates.points]
    return np.column_stack(by_point).round().astype(np.int8)


def _unjudged(row: DrawnRequest) -> DrawnRequest:
    stages = {name: replace(each, correct=None) for name, each in row.outcome.stages.items()}
    return DrawnRequest(
        row.number, replace(row.problem, gold=None), replace(row.outcome, stages=stages)
    )
