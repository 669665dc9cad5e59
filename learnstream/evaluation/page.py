"""The HTML report: one file, with no script and nothing to fetch."""

from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from learnstream.evaluation.report import Report
from learnstream.evaluation.report_plots import answer_plots, posttest_plots
from learnstream.evaluation.report_tables import introduction, report_tables


def report_page(report: Report) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    plots = answer_plots(report) + posttest_plots(report)
    return templates.get_template("page.html").render(
        course=report.course,
        introduction=introduction(report),
        tables=report_tables(report),
        pictures=[(plot.title, b64encode(plot.svg).decode()) for plot in plots],
    )
