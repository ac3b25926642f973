"""A report as one HTML page that fetches nothing."""

from pathlib import Path

import jinja2

from idpr.reports.controller import ControllerReport
from idpr.reports.controller_sentences import opening
from idpr.reports.controller_tables import tables
from idpr.reports.plots import inline, plot

AXES = {"slow_tokens": "Slow tokens a request", "tokens": "All generated tokens a request"}
MARKS = {"policy": "operating point", "always_fast": "always_fast", "always_slow": "always_slow"}


def render_page(report: ControllerReport) -> str:
    plots = {}
    for axis, label in AXES.items():
        lines = {
            name: [(getattr(spot, axis), spot.accuracy) for spot in curve]
            for name, curve in report.curves.items()
        }
        marks = {
            shown: (getattr(report.methods[name], axis), report.methods[name].accuracy)
            for name, shown in MARKS.items()
        }
        plots[label] = inline(plot(lines, marks, label, report.measure.title(), narrow=True))
    text = Path(__file__).with_name("report.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(text)
    return template.render(
        report=report,
        opening=opening(report),
        tables=tables(report),
        plots=plots,
    )
