"""A controller report's tables as rows of text, for the terminal, the page and the docs."""

from collections.abc import Mapping

from idpr.reports.controller import LEAST_ROWS, MOST_SOURCES, ControllerReport, SegmentLoss
from idpr.reports.controller_sentences import money, opening, points
from idpr.reports.methods import MethodFigures
from idpr.reports.table import Table, printable
from idpr.reports.terminal import print_sentences, print_tables

MOST_SMALL_SOURCES = 30  # in a table
BY_SOURCE = ("policy", "paper", "low_logprob", "always_fast", "always_slow")
METHODS = {
    "policy": "is this controller",
    "paper": "learns which drafts to escalate as the IDPR paper does, and never stops a trace",
    "prompt_only": "learns from the request alone, and so routes before any draft",
    "sampled_fast": "learns as this controller does, from sampled drafts too",
    "low_logprob": "escalates the drafts with the lowest mean log-probability",
    "low_margin": "escalates the drafts whose best two tokens were closest",
    "random": "routes at random, before any draft",
    "always_fast": "serves the first draft",
    "always_slow": "runs the whole slow stage, with no draft",
    "oracle": "knows both outcomes, and escalates only the drafts that a trace mends",
}
EVENTS = {
    "unfamiliar": "Unfamiliar questions",
    "slow_cut_off": "Full traces that are cut off",
    "slow_unreadable": "Full traces without a readable answer",
    "stopped_answered": "Traces stopped with an answer",
    "stopped_gave_up": "Traces given up",
}


def print_report(report: ControllerReport, *, brief: bool = False) -> None:
    print_sentences(*opening(report).values(), *report.notes)
    if brief:
        print_tables(_held_out_table(report))
    else:
        print_tables(*tables(report))


def tables(report: ControllerReport) -> list[Table]:
    """Give the tables that have rows, the most telling first."""
    found = [
        _losses_table(report),
        _held_out_table(report),
        _meanings_table(report),
        _bill_table(report),
        calls_table(report.methods, report.measure),
        _sources_table(report),
        _events_table(report),
    ]
    return [table for table in found if table.rows]


def _losses_table(report: ControllerReport) -> Table:
    def row(each: SegmentLoss) -> list[str]:
        return [printable(each.name), f"{each.problems:,}", points(each.loss)]

    others = report.other_sources
    rows = [row(each) for each in (*report.segments, *others[:MOST_SMALL_SOURCES])]
    caption = f"In points of {report.measure} against always-slow; below 0, the policy is better."
    if any(each.problems < LEAST_ROWS for each in others):
        caption += f" Sources with under {LEAST_ROWS} rows come last, as they tell little."
    if len(others) > MOST_SMALL_SOURCES:
        caption += " --json lists more of them."
    return Table("Where it loses", caption, ["Problems of", "Count", "Loss (95%)"], rows)


def _held_out_table(report: ControllerReport) -> Table:
    title = f"On {report.problems:,} held-out problems"
    return results_table(report.methods, report.measure, title)


def _meanings_table(report: ControllerReport) -> Table:
    rows = [
        [name, METHODS.get(name) or f"serves the {name.removeprefix('only_')} stage's draft"]
        for name in report.methods
    ]
    return Table("The methods", "", ["Method", "What it does"], rows, labels=2)


def _bill_table(report: ControllerReport) -> Table:
    head, rows = ["Method", "Slow tokens a second"], []
    for name, bill in report.bill.items():
        rows.append([name, f"{bill.slow_tokens_per_second:,.1f}"])
        if bill.daily_cost is not None:
            rows[-1].append(money(bill.daily_cost) if bill.daily_cost else "–")
    if any(bill.daily_cost is not None for bill in report.bill.values()):
        head.append("Daily bill")
    requests = report.traffic.requests_per_day if report.traffic else 0
    caption = "Evenly spread. With prices, the bill is in their currency."
    return Table(f"At {requests:,.0f} requests a day", caption, head, rows, highlight="policy")


def _sources_table(report: ControllerReport) -> Table:
    rows = []
    for source, methods in report.sources.items():
        label = f"{printable(source)} ({report.source_problems[source]:,})"
        for name in BY_SOURCE:
            if name in methods:
                rows.append([label if name == "policy" else "", name, *_results(methods[name])[:4]])
    head = ["Source (count)", "Method", "Slow rate", report.measure.title(), "Gain", "Slow tokens"]
    caption = f"Each method decides over all sources, of which up to {MOST_SOURCES} are shown."
    return Table("By source", caption, head, rows, labels=2, highlight="policy")


def _events_table(report: ControllerReport) -> Table:
    rows = [[EVENTS[name], f"{share:.1%}"] for name, share in report.events.items() if share]
    return Table("Along the way", "", ["Event", "Requests"], rows)


def results_table(methods: Mapping[str, MethodFigures], measure: str, title: str) -> Table:
    head = ["Method", "Slow rate", measure.title(), "Gain", "Slow tokens", "All tokens", "Utility"]
    caption = (
        "The slow rate is the share of requests that reach the slow stage, and rivals are given "
        "the policy's. Gain is in points over always_fast, tokens are generated ones a request, "
        f"and utility is {measure} less 0.00003 a token."
    )
    rows = [[name, *_results(each)] for name, each in methods.items()]
    return Table(title, caption, head, rows, highlight="policy")


def calls_table(methods: Mapping[str, MethodFigures], measure: str) -> Table:
    rows = [
        [
            name,
            f"{each.fixed:.1%}",
            f"{each.harmed:.1%}",
            "–" if each.corrective_precision is None else f"{each.corrective_precision:.1%}",
            points(each.policy_lead) if each.policy_lead else "–",
        ]
        for name, each in methods.items()
    ]
    head = ["Method", "Fixed", "Harmed", "Corrective precision", "Policy's lead (95%)"]
    caption = (
        "Fixed and harmed are shares of the requests, precision is the share of slow calls that "
        f"fix, and the lead is in points of {measure}, paired."
    )
    return Table("What the slow calls did", caption, head, rows, highlight="policy")


def _results(each: MethodFigures) -> list[str]:
    return [
        f"{each.slow_rate:.1%}",
        f"{each.accuracy:.1%}",
        f"{100 * each.gain:+.1f}",
        f"{each.slow_tokens:,.1f}",
        f"{each.tokens:,.1f}",
        f"{each.utility:.4f}",
    ]
