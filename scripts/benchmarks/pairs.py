"""Tokens saved on paired replies, through `idpr import` and `idpr fit --max-loss 0.02`."""

import argparse
import contextlib
import io
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from idpr.calibration import last_passing, mean_is_below
from idpr.cli import command
from idpr.pools.store import read_pool, write_pool
from idpr.pools.thinning import thinned
from idpr.tasks import stored_task
from idpr.training.fit_results import FitResults, load_fit_results
from idpr.training.fitting import retest
from idpr.training.held_out import HeldOutResults, MethodResults, Point
from idpr.training.segments import LEAST_ROWS, sacrificed, segments
from scripts.benchmarks.folds import markdown

LIMIT = 0.02
SETS = {
    "tools": ("tools", []),
    "choice": ("choice", ["--stages", "fast,slow"]),
    "choice, with a second draft": ("choice", []),
}
RIVALS = {
    "random": "Random routing",
    "prompt_only": "Prompt-only router",
    "paper": "The paper's recipe",
}


def idpr(*words: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        command()(list(map(str, words)), prog_name="idpr", standalone_mode=False)


def certified_rival(fit: FitResults, name: str) -> MethodResults:
    """Certify a rival's threshold as `fit` does the policy's, and play it on the test split."""
    dice, calibration = np.random.default_rng(fit.seed), fit.calibration
    scores, test_scores = (
        dice.random(len(each)) if name == "random" else each.rivals[name]
        for each in (calibration, fit.test)
    )

    def play(results: HeldOutResults, ranked: np.ndarray, threshold: float) -> MethodResults:
        return results.route(1.0 * (ranked >= threshold), drafts_first=name == "paper")

    def passes(threshold: float) -> bool:
        right = play(calibration, scores, threshold).right
        is_fair = not sacrificed(judged, calibration.losses(right), calibration.unit, LIMIT)
        return is_fair and mean_is_below(calibration.unit_losses(right), LIMIT)

    judged = segments(calibration, fit.sources, LEAST_ROWS)
    threshold = last_passing(np.quantile(scores, np.arange(1, 100) / 100), passes)
    return fit.test.play(Point()) if threshold is None else play(fit.test, test_scores, threshold)


def figures(test: HeldOutResults, played: MethodResults) -> tuple[float, float]:
    saved = 1 - played.generated.sum() / test.play(Point()).generated.sum()
    return saved, test.losses(played.right).mean()


def fitted(pool: Path, seed: int) -> FitResults:
    idpr("fit", pool, "--out", pool / "fit", "--max-loss", LIMIT, "--seed", seed)
    return load_fit_results(pool / "fit")


def measure(pool: Path, seeds: range) -> dict[str, list]:
    runs = defaultdict(list)
    for seed in seeds:
        fit = fitted(pool, seed)
        runs["idpr"].append(figures(fit.test, fit.test.play(fit.point)))
        for name, shown in RIVALS.items():
            runs[shown].append(figures(fit.test, certified_rival(fit, name)))
    return runs


def thin(pool: Path, out: Path) -> float:
    """Keep the traces that `idpr collect` would record, and give their share of the tokens."""
    whole = read_pool(pool)
    task, slow = stored_task(whole.header.task), whole.header.fingerprints[-1].stage
    kept = [thinned(whole.problems[each.id], each, task) for each in whole.outcomes]
    write_pool(out, whole.header, whole.problems.values(), kept)
    recorded, possible = (
        sum(each.stages[slow].reply.tokens for each in outcomes if slow in each.stages)
        for outcomes in (kept, whole.outcomes)
    )
    return recorded / possible


def thinned_row(name: str, pool: Path, seeds: range) -> list[str]:
    """Fit on the thinned pool, and test on the whole traces of the same test problems."""
    share, runs, whole = thin(pool, pool / "thinned"), [], read_pool(pool)
    for seed in seeds:
        fit = fitted(pool / "thinned", seed)
        test = retest(fit, whole, stored_task(whole.header.task)).test
        runs.append(figures(test, test.play(fit.point)))
    return [f"{name}, from {share:.0%} of the slow tokens", cell(runs), *[""] * len(RIVALS)]


def cell(runs: list) -> str:
    saved, lost = np.array(runs).T
    return f"{saved.mean():.1%} ({saved.min():.0%} to {saved.max():.0%}); {100 * lost.mean():+.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds pairs/")
    parser.add_argument("--files", nargs="+", type=Path, default=[], help="other paired replies")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    sets = {each.name: (each, []) for each in arguments.files} or {
        name: (arguments.data / "pairs" / f"{file}.jsonl.gz", flags)
        for name, (file, flags) in SETS.items()
    }
    rows = [["Tokens saved (range); points lost", "idpr", *RIVALS.values()]]
    for name, (file, flags) in sets.items():
        with TemporaryDirectory() as pool:
            idpr("import", file, "--out", pool, *flags)
            runs = measure(Path(pool), range(arguments.seeds))
            rows.append([name, *map(cell, runs.values())])
            if name == "tools":
                rows.append(thinned_row(name, Path(pool), range(arguments.seeds)))
    print(markdown(*rows))


if __name__ == "__main__":
    main()
