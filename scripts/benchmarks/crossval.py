"""The paper's Table 1 for a pool, by grouped 5-fold cross-validation."""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

from idpr.pools.store import read_pool
from idpr.profiles import Objective
from idpr.reports.controller import rival_curves, spot
from idpr.reports.controller_sentences import points
from idpr.reports.controller_tables import calls_table, results_table
from idpr.reports.methods import compare, play_methods, rankings
from idpr.reports.plots import plot
from idpr.training.curves import area_gap
from idpr.training.held_out import join
from idpr.training.learning import FitOptions
from idpr.training.objectives import PointSelector
from idpr.training.usage import prices_of
from scripts.benchmarks.folds import cross_validate, markdown, maths_examples

OBJECTIVES = {
    "--max-slow-rate 0.082 --uncertified": Objective(max_slow_rate=0.082),
    "--max-loss 0.02 --uncertified": Objective(max_loss=0.02),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=Path, help="an SVG file for the curves")
    arguments = parser.parse_args()
    pool = read_pool(arguments.pool)
    (examples, sources), stages = (
        maths_examples(pool),
        [each.stage for each in pool.header.fingerprints],
    )
    folds = list(cross_validate(pool, examples, arguments.seed, FitOptions()))
    test, prices = join([fold.test for fold in folds]), prices_of(pool.header)
    kinds = Counter(fold.parts.scorers[0].kind for fold in folds)
    print(f"{len(test):,} rows in {len(set(test.unit)):,} groups; scorers chosen: {dict(kinds)}.")
    for flags, objective in OBJECTIVES.items():
        chosen = (
            PointSelector(fold.tuning, None, prices, sources).select(objective).point
            for fold in folds
        )
        policy = join([fold.test.play(point) for fold, point in zip(folds, chosen, strict=True)])
        figures = compare(play_methods(test, policy, stages), test.unit, slice(None))
        results, calls = (
            results_table(figures, "accuracy", ""),
            calls_table(figures, "accuracy"),
        )
        rows = zip([results.head, *results.rows], [calls.head, *calls.rows], strict=True)
        print(f"\n`{flags}`\n\n{markdown(*(left + right[2:] for left, right in rows))}")
    rivals = rankings(test)
    ours = replace(rivals.pop("oracle"), scores=test.drafts.scores[:, 0, 0])
    rows = [[name, points(area_gap(ours, each, test.unit))] for name, each in rivals.items()]
    head = "Area between the curves, in points of accuracy (95%)"
    print(f"\n{markdown(['The gate against', head], *rows)}")
    if arguments.plot:
        gate = [spot(test.route(ours.top(len(test) * n / 40))) for n in range(41)]
        lines = {
            name: [(each.slow_tokens, each.accuracy) for each in curve]
            for name, curve in ({"policy": gate} | rival_curves(test)).items()
        }
        svg = plot(lines, {}, "Slow tokens a request", "Accuracy")
        arguments.plot.write_text(svg, "utf-8")


if __name__ == "__main__":
    main()
