"""Tokens and accuracy on recorded reasoning traces, beside published stop rules."""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from idpr.calibration import all_passing, group_means, mean_is_below
from idpr.pools.splits import Split, split_of
from idpr.pools.store import Pool
from idpr.profiles import Objective
from idpr.tasks import MATH
from idpr.training.examples import Example
from idpr.training.fitting import fit_controller
from idpr.training.held_out import HeldOutResults, Point
from idpr.training.learning import FitOptions
from idpr.training.objectives import PointSelector
from idpr.training.splitting import place
from idpr.training.usage import GENERATED, prices_of
from scripts.benchmarks import published
from scripts.benchmarks.folds import cross_validate, markdown, maths_examples
from scripts.benchmarks.importing import FAST, recorded_pool

DEFAULT_LIMIT, CLOSE_LIMIT = 0.02, 0.01
OPTIONS = FitOptions(rivals=False)

# For each test row: right, all tokens, the tokens of a stopped trace's reply, then always-slow's
# correctness and tokens, and the row's source.
Rows = np.ndarray


def policy_rows(results: HeldOutResults, point: Point) -> Rows:
    played, always = results.play(point), results.play(Point())
    own = (played.right, played.generated, results.write_ups(point))
    return np.column_stack([*own, always.right, always.generated, results.source])


def always_slow(examples: Sequence[Example]) -> np.ndarray:
    return np.array([(e.slow.right, e.slow.tokens[GENERATED], e.source) for e in examples], float)


class Rivals:
    """Every published rule at every setting, and always-slow as one more setting of each."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._units = np.array([each.unit for each in examples])
        self._always = always_slow(examples)
        write_up = np.mean([e.slow.write_up for e in examples if e.slow.write_up is not None])
        self._full = np.column_stack([self._always[:, :2], np.zeros(len(examples))])
        self._played = {
            name: [published.play(rule, examples, write_up) for rule in rules]
            for name, rules in published.RULES.items()
        }

    def chosen(self, limit: float, training, test, calibration=None) -> dict[str, Rows]:
        """Take the cheapest setting within the limit, certified if there is a calibration split."""
        found = {}
        for name, settings in self._played.items():
            passed = [each for each in settings if self._losses(each)[training].mean() <= limit]
            if calibration is not None:
                passed = self._certified(settings, limit, training, calibration)
            best = min([self._full, *passed], key=lambda each: each[training, 1].mean())
            found[name] = np.column_stack([best, self._always])[test]
        return found

    def _losses(self, played: np.ndarray) -> np.ndarray:
        return self._always[:, 0] - played[:, 0]

    def _certified(self, settings, limit, training, calibration) -> list[np.ndarray]:
        def risk(played: np.ndarray) -> float:
            losses = self._losses(played)[training]
            return losses.mean() + 2 * losses.std() / np.sqrt(len(losses))

        def passes(played: np.ndarray) -> bool:
            losses = group_means(self._losses(played)[calibration], self._units[calibration])
            return mean_is_below(losses, limit)

        return all_passing(sorted(settings, key=risk), passes)


def at_default(pool: Pool, examples: list[Example], rivals: Rivals, seeds: int) -> dict[str, list]:
    runs, names = defaultdict(list), [each.name for each in place(pool, examples, MATH)]
    for seed in range(seeds):
        _, results = fit_controller(pool, MATH, None, replace(OPTIONS, seed=seed))
        runs["idpr"].append(policy_rows(results.test, results.point))
        splits = np.array([split_of(name, seed) for name in names])
        parts = (splits == each for each in (Split.TRAINING, Split.TEST, Split.CALIBRATION))
        for name, rows in rivals.chosen(DEFAULT_LIMIT, *parts).items():
            runs[name].append(rows)
    return runs


def cross_validated(
    pool: Pool, examples: list[Example], sources: Sequence[str], rivals: Rivals, seeds: int
) -> dict[str, list]:
    runs, objective = defaultdict(list), Objective(max_loss=CLOSE_LIMIT)
    for fold in (f for seed in range(seeds) for f in cross_validate(pool, examples, seed, OPTIONS)):
        selector = PointSelector(fold.tuning, None, prices_of(pool.header), sources)
        runs["idpr"].append(policy_rows(fold.test, selector.select(objective).point))
        held = np.isin([each.unit for each in examples], fold.test.unit)
        for name, rows in rivals.chosen(CLOSE_LIMIT, ~held, held).items():
            runs[name].append(rows)
    return runs


def table(runs: dict[str, list], sources: Sequence[str]) -> str:
    lines = [["Method", "Loss", "Worst source", "Tokens", "Fewer", "Answer only"]]
    lines[0] += ["Runs that save"]
    for name, each in runs.items():
        right, tokens, written, slow_right, slow_tokens, source = np.vstack(each).T
        losses = {sources[int(n)]: (slow_right - right)[source == n].mean() for n in set(source)}
        worst = max(losses, key=losses.__getitem__)
        lines.append(
            [
                name,
                f"{100 * (slow_right - right).mean():.1f}",
                f"{100 * losses[worst]:.1f} ({worst})",
                f"{tokens.mean():,.0f}",
                f"{slow_tokens.sum() / tokens.sum():.2f}×",
                f"{slow_tokens.sum() / (tokens - written).sum():.2f}×",
                f"{sum(rows[:, 1].sum() < rows[:, 4].sum() for rows in each)} of {len(each)}",
            ]
        )
    return markdown(*lines)


def measure(folder: Path, slow: str, seeds: int, fold_seeds: int) -> None:
    pool = recorded_pool(folder, slow)
    examples, sources = maths_examples(pool)
    rivals, (right, tokens, _) = Rivals(examples), always_slow(examples).mean(axis=0)
    draft = np.mean([(e.drafts[0].right, e.drafts[0].reply.tokens) for e in examples], axis=0)
    print(f"\n## {FAST} → {slow}\n\n{len(examples):,} traces.", end=" ")
    print(f"Always-slow: {right:.1%} at {tokens:,.0f} tokens.", end=" ")
    print(f"Draft: {draft[0]:.1%} at {draft[1]:.0f}.")
    if seeds:
        print(f"\nCertified at {DEFAULT_LIMIT}, on the test splits of {seeds} seeds:\n")
        print(table(at_default(pool, examples, rivals, seeds), sources))
    if fold_seeds:
        print(f"\n`--max-loss {CLOSE_LIMIT} --uncertified`, cross-validated:\n")
        print(table(cross_validated(pool, examples, sources, rivals, fold_seeds), sources))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds recordings/")
    parser.add_argument("--slow", nargs="+", default=["r1-distill-qwen-7b", "qwen3-8b"])
    parser.add_argument("--seeds", type=int, default=5, help="of the certified fits")
    parser.add_argument("--fold-seeds", type=int, default=1, help="of the cross-validation")
    arguments = parser.parse_args()
    for slow in arguments.slow:
        measure(arguments.data / "recordings", slow, arguments.seeds, arguments.fold_seeds)


if __name__ == "__main__":
    main()
