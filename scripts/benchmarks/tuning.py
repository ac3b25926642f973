"""Compare a prompted, an SFT and a GRPO draft model for the `local` pool's slow stage.

    python -m scripts.benchmarks.tuning POOL WORK

POOL is only read. Models and drafts are kept in WORK, so running it again resumes.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from idpr.calibration.intervals import paired_interval
from idpr.models.download import fetch
from idpr.models.tuning_record import read_tuning
from idpr.pools.model_sizes import stage_sizes
from idpr.pools.store import OUTCOMES, Pool, read_pool, write_pool
from idpr.records import Attempt, Outcome, Price
from idpr.tasks import MATH
from idpr.training.fit_results import FitResults
from idpr.training.fitting import fit_controller
from idpr.training.held_out import Array, Point
from idpr.training.learning import FitOptions
from idpr.training.operating import operate
from idpr.training.usage import prices_of
from scripts.benchmarks.folds import markdown
from scripts.benchmarks.tuning_drafts import with_drafts

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
METHOD_FLAGS = {"sft": [], "grpo": ["--epochs", "0.1"]}  # GRPO is slow on a CPU
# What is changed in the pool's header, by the title of its tables.
PRICINGS: dict[str, dict[str, Any]] = {
    "By default: tokens are weighed by the size of their model": {},
    "The sizes are unknown, as on servers with no prices": {"parameters": {}},
    "Only generated tokens count, as in the paper": {
        "prices": {"fast": Price(output=1), "slow": Price(output=1)}
    },
}
DRAFTS, CONTROLLERS = ("Prompted", "SFT", "GRPO"), ("deterministic", "sampled-fast")
COLUMNS = [
    "Draft", "Controller", "Draft accuracy", "Released", "Accuracy", "Tokens",
    "Corrective precision", "Certified saving",
]  # fmt: skip

Variant = tuple[str, str]  # the draft and the controller


def tuned_pools(source: Path, work: Path) -> Iterator[tuple[str, Pool]]:
    pool, own = read_pool(source), work / "pool"
    fetch(pool.header.fingerprints[-1].model)  # its files give its size
    if not (own / OUTCOMES).exists():
        header = replace(pool.header, parameters=stage_sizes(pool.header.fingerprints))
        write_pool(own, header, pool.problems.values(), pool.outcomes)
    yield "Prompted", with_drafts(pool, MODEL, work / "prompted-pool")
    model = MODEL
    for method, own_flags in METHOD_FLAGS.items():
        flags = ["--method", method, "--fast-model", model, *own_flags]
        model = str((work / method).resolve())
        if read_tuning(model) is None:
            command = [sys.executable, "-m", "idpr", "tune", str(own), "--out", model, *flags]
            subprocess.run(command, check=True, stdout=sys.stderr)
        yield method.upper(), with_drafts(pool, model, work / f"{method}-pool")


def with_sampled_rows(pool: Pool) -> Pool:
    """Add each sampled draft as an outcome that can only train."""
    extra: list[Outcome] = [
        replace(outcome, stages=outcome.stages | {"fast": Attempt(sample)}, origin="escalated")
        for outcome in pool.outcomes
        for sample in outcome.stages["fast"].samples
    ]
    return replace(pool, outcomes=pool.outcomes + extra)


def certified_figures(results: FitResults, pricing: dict[str, Any]) -> dict[str, Array]:
    """Certify at the pool's limit, and give each test problem's figures."""
    _, results = operate(replace(results, header=replace(results.header, **pricing)))
    table, played = prices_of(results.header), results.test.play(results.point)
    always_slow = results.test.play(Point()).cost(table)
    return {
        "draft": results.test.drafts.right[:, 0],
        "released": 1 - played.slow,
        "right": played.right,
        "tokens": played.generated,
        "fixed": played.fixed,
        "saving": (always_slow - played.cost(table)) / always_slow.mean(),
    }


def row(variant: Variant, figures: dict[str, Array]) -> list[str]:
    mean = {name: float(values.mean()) for name, values in figures.items()}
    precision = mean["fixed"] / (1 - mean["released"])
    shares = [f"{mean[name]:.1%}" for name in ("draft", "released", "right")]
    return [*variant, *shares, f"{mean['tokens']:.1f}", f"{precision:.1%}", f"{mean['saving']:.1%}"]


def leads(first: dict[str, Array], second: dict[str, Array], units: Array) -> list[str]:
    names = ("draft", "released", "right", "saving")
    gaps = [paired_interval(first[name], second[name], units) for name in names]
    return [
        f"{100 * gap.mean:+.1f} ({100 * gap.low:+.1f} to {100 * gap.high:+.1f})" for gap in gaps
    ]


def report(fits: dict[Variant, FitResults]) -> None:
    test = fits["Prompted", "deterministic"].test
    assert all((each.test.words == test.words).all() for each in fits.values())
    always = test.play(Point())
    print(
        f"{len(test)} test problems; always-slow is right on {always.right.mean():.1%} "
        f"in {always.generated.mean():.1f} tokens."
    )
    pairs = [((a, gate), (b, gate)) for b, a in pairwise(DRAFTS) for gate in CONTROLLERS]
    pairs += [((draft, CONTROLLERS[1]), (draft, CONTROLLERS[0])) for draft in DRAFTS]
    for title, pricing in PRICINGS.items():
        figures = {variant: certified_figures(fit, pricing) for variant, fit in fits.items()}
        print(f"\n{title}\n\n{markdown(COLUMNS, *(row(*each) for each in figures.items()))}\n")
        rows = []
        for first, second in pairs:
            gaps = leads(figures[first], figures[second], test.unit)
            rows.append([", ".join(first), ", ".join(second), *gaps])
        heads = ["Lead of", "over", "Draft accuracy", "Released", "Accuracy", "Certified saving"]
        print(markdown(heads, *rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path)
    parser.add_argument("work", type=Path)
    flags = parser.parse_args()
    fits, options = {}, FitOptions(rivals=False)
    for draft, pool in tuned_pools(flags.pool, flags.work):
        for gate, rows in zip(CONTROLLERS, (pool, with_sampled_rows(pool)), strict=True):
            fits[draft, gate] = fit_controller(rows, MATH, options=options)[1]
    report(fits)


if __name__ == "__main__":
    main()
