"""A run's job summary."""

from tfgate.model.outcomes import Report
from tfgate.review.markdown import to_markdown
from tfgate.review.run_outline import run_outline


def run_markdown(report: Report) -> str:
    """At most 65,000 bytes, so that it also fits a comment."""
    return to_markdown(run_outline(report))
