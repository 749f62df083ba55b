"""A run's job summary."""

from tfgate.model.outcomes import Report
from tfgate.report.markdown import to_markdown
from tfgate.report.run_document import run_document


def run_markdown(report: Report) -> str:
    """At most 65,000 bytes, so that it also fits a comment."""
    return to_markdown(run_document(report))
