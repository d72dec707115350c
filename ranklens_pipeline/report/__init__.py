"""Results as figures, HTML and Markdown."""

from ranklens_pipeline.report.findings import Findings, OverviewEntry
from ranklens_pipeline.report.markdown import escape_markdown
from ranklens_pipeline.report.preview import preview_markdown
from ranklens_pipeline.report.writing import (
    check_report_path,
    markdown_summary,
    write_overview,
    write_report,
)

__all__ = [
    "Findings",
    "OverviewEntry",
    "check_report_path",
    "escape_markdown",
    "markdown_summary",
    "preview_markdown",
    "write_overview",
    "write_report",
]
