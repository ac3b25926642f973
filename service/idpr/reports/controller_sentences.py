"""The sentences that open a controller's report, which should be enough to decide on."""

from idpr.calibration import Interval
from idpr.reports.controller import ControllerReport
from idpr.reports.table import printable

NAME_CHARS = 200  # of a model or a task


def opening(report: ControllerReport) -> dict[str, str]:
    """Give the sentences in their order, each under the heading that a page shows with it."""
    return {
        "Promise": report.summary,
        "Worst part": _worst_part(report),
        "Saving": _saving(report),
        "Fitted for": _setup(report),
    }


def points(interval: Interval) -> str:
    return f"{100 * interval.mean:+.1f} ({100 * interval.low:+.1f} to {100 * interval.high:+.1f})"


def money(amount: float) -> str:
    """Give two decimals, or as many as it takes not to round a cost to nothing."""
    decimals = 2
    while 0 < amount < 10 ** (1 - decimals) and decimals < 9:
        decimals += 1
    return f"{amount:,.{decimals}f}"


def _worst_part(report: ControllerReport) -> str:
    if not report.segments:
        return "No source or length of question has enough test problems to be judged by itself."
    worst = report.segments[0]
    return (
        f"It is worst on {printable(worst.name)}: a loss of {points(worst.loss)} points on "
        f"{worst.problems:,} test problems."
    )


def _saving(report: ControllerReport) -> str:
    policy, slow = report.methods["policy"], report.methods["always_slow"]
    share = 1 - policy.tokens / slow.tokens if slow.tokens else 0.0
    sentences = [
        f"The policy answers {1 - policy.slow_rate:.1%} of requests with a draft, and generates "
        f"{abs(share):.1%} {'fewer' if share >= 0 else 'more'} tokens than always-slow, drafts "
        "included."
    ]
    if report.bill:
        cost, always = report.bill["policy"].daily_cost, report.bill["always_slow"].daily_cost
        if cost is not None and always is not None:
            sentences.append(f"Its daily bill is {money(cost)}, against {money(always)}.")
    if report.write_up_tokens:
        sentences.append(
            f"An estimated {report.write_up_tokens:,.0f} tokens a request are the replies that "
            "stopped traces go on to write, which a caller can do without."
        )
    return " ".join(sentences)


def _setup(report: ControllerReport) -> str:
    stages = "; ".join(
        f"the {printable(stage)} stage runs {printable(model, NAME_CHARS)}"
        for stage, model in report.models.items()
    )
    sentences = [
        f"The task is {printable(report.task, NAME_CHARS)}; {stages}.",
        "Always-slow sends every request to the last stage.",
    ]
    for kind, threshold in zip(report.scorers, report.thresholds, strict=True):
        sentences.append(f"Scorer: {kind}, with threshold {threshold:.3f}.")
    if "twins" in report.summary:
        sentences.append("Twins are problems so alike that they count as one.")
    return " ".join(sentences)
