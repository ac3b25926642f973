"""A fit's summary and a report, as text."""

from rich import box
from rich.console import Console
from rich.table import Table

from idpr.exits.report import COVERAGES, Report
from idpr.exits.stored import Guard, Manifest


def print_fit(manifest: Manifest) -> None:
    console = _console()
    table = _table("blocks", "tuning accuracy")
    for blocks, accuracy in zip(manifest.checkpoints, manifest.tuning_accuracy, strict=True):
        table.add_row(str(blocks), f"{accuracy:.1%}")
    console.print(table)
    for line in (
        f"{len(manifest.labels)} labels, {manifest.training_rows:,} training rows, "
        f"{manifest.model} in {manifest.precision}.",
        f"Gate: {manifest.gate.kind.replace('_', ' ')}, with {manifest.mean_blocks:.1f} of "
        f"{manifest.checkpoints[-1]} blocks on average and {manifest.gate.last} at most.",
        _guard(manifest.guard),
        f"Rejection takes {manifest.reject_rate:.1%} of texts like the file's.",
        *manifest.notes,
    ):
        console.print(line, soft_wrap=True)


def print_report(report: Report) -> None:
    console = _console()
    costs = _table(
        "method", "texts", "accuracy", "harm", "blocks", "median ms", "mean ms", "batch ms"
    )
    risks = _table("errors at coverage", *(f"{share:.0%}" for share in COVERAGES))
    for name, method in report.methods.items():
        times = (method.median_ms, method.mean_ms, method.batch_ms)
        costs.add_row(
            name,
            f"{method.texts:,}",
            f"{method.accuracy:.2%}",
            f"{method.harmful:.2%}",
            f"{method.mean_blocks:.2f}",
            *("" if ms is None else f"{ms:.2f}" for ms in times),
        )
        risks.add_row(name, *(f"{risk:.1%}" for risk in method.risk_at_coverage.values()))
    console.print(costs, risks)
    rejection = report.rejection
    lines = [
        f"{report.model} in {report.precision}"
        + ("." if report.certified else ", which is not the precision that the guard tested."),
        _guard(report.guard),
        f"Against full depth the policy is {report.single_speedup:.1f}× as fast for single "
        f"requests and {report.batch_speedup:.1f}× in batches, tokenising included.",
        f"It rejected {rejection.known_rejected:.1%} of these texts (calibrated to "
        f"{rejection.calibrated_rate:.1%}), which count as errors; with their labels, accuracy "
        f"is {rejection.accuracy_without:.2%}.",
    ]
    if rejection.unknown_rejected is not None:
        lines.append(
            f"Of {rejection.unknown_texts:,} more texts, whose labels it does not know, it "
            f"rejected {rejection.unknown_rejected:.1%}."
        )
    for line in (*lines, *report.notes):
        console.print(line, soft_wrap=True)


def _guard(guard: Guard) -> str:
    if not guard.passed:
        return f"No early exit passed the guard on {guard.texts:,} texts: full depth is used."
    return (
        f"The guard passed: {guard.harmful} harmful exits in {guard.texts:,} texts, so at most "
        f"{guard.bound:.2%} with {guard.confidence:.0%} confidence (limit {guard.limit:.2%})."
    )


def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def _table(first: str, *others: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(first, no_wrap=True)
    for heading in others:
        table.add_column(heading, justify="right")
    return table
